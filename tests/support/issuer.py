"""A stand-in for Entra ID on loopback, with real RSA signatures."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

TENANT, CLIENT, SECRET = str(uuid.UUID(int=1)), str(uuid.UUID(int=0xABC)), "open~sesame"


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Issuer:
    def __init__(self):
        self.key_fetches, self.outage = 0, None
        self.rotate()
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                assert self.path == f"/{TENANT}/discovery/v2.0/keys"
                issuer.key_fetches += 1
                key = jwt.algorithms.RSAAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True)
                self.answer(200, {"keys": [key | {"kid": issuer.kid, "use": "sig"}]})

            def do_POST(self):
                assert self.path == f"/{TENANT}/oauth2/v2.0/token"
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                if (form["grant_type"], form["client_secret"]) != ("client_credentials", SECRET):
                    why = f"AADSTS7000215: Invalid client secret {form['client_secret']}.\r\nTrace ID: 1"
                    return self.answer(401, {"error": "invalid_client", "error_description": why})
                token = issuer.token(appid=form["client_id"], aud=form["scope"].removesuffix("/.default"))
                return self.answer(200, {"access_token": token, "token_type": "Bearer", "expires_in": 3599})

            def answer(self, status, body):
                status, content = issuer.outage or (status, json.dumps(body).encode())
                self.send_response(status)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def rotate(self):
        self.key, self.kid = new_key(), uuid.uuid4().hex

    def claims(self, version=1, **changes):
        """As Entra ID writes them. A change to None leaves the claim out."""
        claims = {"tid": TENANT, "aud": CLIENT, "nbf": int(time.time()), "exp": int(time.time()) + 3599}
        if version == 1:
            claims |= {"ver": "1.0", "iss": f"https://sts.windows.net/{TENANT}/", "appid": CLIENT}
        else:
            claims |= {"ver": "2.0", "iss": f"{self.url}/{TENANT}/v2.0", "azp": CLIENT}
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, version=1, key=None, kid=None, **changes):
        return jwt.encode(
            self.claims(version, **changes), jwt.Key.load(key or self.key, "RS256"), "RS256", {"kid": kid or self.kid}
        )

    def settings(self, entra="", secret=SECRET):
        user = f'[users.erp]\ntenant = "{TENANT}"\nclient_id = "{CLIENT.upper()}"\n'
        return f'[entra]\nauthority = "{self.url}"\n{entra}\n{user}' + (f'client_secret = "{secret}"\n' * bool(secret))
