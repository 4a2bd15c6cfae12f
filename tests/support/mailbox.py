"""An HTTP server on loopback that takes Apprise's json:// notifications."""

import json
import threading
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Mailbox:
    """`answer(path, message)` gives the status. Messages that it accepts are kept with their path."""

    def __init__(self):
        self.messages, self.tries, self.answer = [], 0, lambda path, message: 200
        mailbox = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                mailbox.tries += 1
                if (status := mailbox.answer(self.path, message)) == 200:
                    files = {each["filename"]: b64decode(each["base64"]) for each in message["attachments"]}
                    mailbox.messages.append(message | {"path": self.path, "files": files})
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def paths(self):
        return sorted(message["path"] for message in self.messages)
