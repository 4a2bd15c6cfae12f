"""The thin client: find the folder's service and talk to it, with the standard library alone."""

import fcntl
import http.client
import json
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from replen_actors.errors import InputError, ReplenError
from replen_actors.state.statuses import Run


class ServiceFiles:
    def __init__(self, folder: Path) -> None:
        self.home = folder / ".replen"
        self.lock, self.address, self.log = (self.home / f"service.{end}" for end in ("lock", "json", "log"))

    def owner(self) -> int | None:
        """The service's process id. It holds a lock for as long as it lives, however it ends."""
        try:
            with self.lock.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return int(file.read() or 0) or None
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        return None

    def read(self) -> dict[str, Any] | None:
        """Where the service is, if it is up and ready."""
        try:
            found: dict[str, Any] = json.loads(self.address.read_text())
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        return found if found["pid"] == self.owner() else None


class Client:
    def __init__(self, url: str, token: str) -> None:
        self._address = urlsplit(url).netloc
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        found = ServiceFiles(folder).read()
        return cls(found["url"], found["token"]) if found else None

    def start(self, job: str, options: dict[str, Any]) -> Run:
        return self._call("POST", f"jobs/{quote(job, safe='')}/runs", options)

    def get(self, run_id: str | None, wait_sec: float = 0) -> Run:
        return self._call("GET", f"runs/{quote(run_id or 'latest', safe='')}?wait={wait_sec}")

    def cancel(self, run_id: str) -> Run:
        return self._call("POST", f"runs/{quote(run_id, safe='')}/cancel")

    def explain(self, item: str, location: str, variant: str) -> dict[str, Any]:
        query = urlencode({"item": item, "location": location, "variant": variant}, errors="replace")
        explanation: dict[str, Any] = self._send("GET", f"explain?{query}", None)
        return explanation

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Run:
        run: Run = self._send(method, path, body)
        return run

    def _send(self, method: str, path: str, body: dict[str, Any] | None) -> Any:
        connection = http.client.HTTPConnection(self._address, timeout=120)
        try:
            connection.request(method, f"/api/v1/{path}", None if body is None else json.dumps(body), self._headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ServiceGone(f"The service stopped answering ({error}). `replen up` resumes its runs.") from None
        finally:
            connection.close()
        if response.status < 300:
            return json.loads(content)
        is_problem = response.getheader("Content-Type") == "application/problem+json"
        detail = json.loads(content)["detail"] if is_problem else f"The service answered {response.status}."
        raise (InputError if response.status < 500 else ServiceGone)(detail)


class ServiceGone(ReplenError):
    pass
