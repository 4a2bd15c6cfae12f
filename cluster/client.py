"""The thin client: find the folder's service and talk to it, without importing any heavy library."""

import fcntl
import http.client
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from replen_actors.errors import InputError, ReplenError
from replen_actors.explanations.records import Explanation
from replen_actors.state.records import Run

_NO_FILE = (FileNotFoundError, NotADirectoryError, PermissionError)


class ServiceFiles:
    """The files in `.replen` through which commands find a folder's service: its lock, address and log."""

    def __init__(self, folder: Path) -> None:
        self.home = folder / ".replen"
        self.lock, self.address, self.log = (self.home / f"service.{end}" for end in ("lock", "json", "log"))

    def owner(self) -> int | None:
        """The service's process id. It holds a lock for as long as it lives, however it ends."""
        with suppress(*_NO_FILE), self.lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def note_well(self, moment: float) -> None:
        """The lock file's time says when the service last passed its checks. Setting it works on a full disk too."""
        os.utime(self.lock, (moment, moment))

    def was_well_since(self, moment: float) -> bool:
        return moment <= self.lock.stat().st_mtime <= time.time()

    def read(self) -> dict[str, Any] | None:
        """Where the service is, if it is up and ready."""
        with suppress(*_NO_FILE):
            if (found := json.loads(self.address.read_text()))["pid"] == self.owner():
                return found
        return None


class Client:
    """Calls the API of a running service for the `replen` command, as the operator."""

    def __init__(self, url: str, token: str) -> None:
        self._address = urlsplit(url).netloc
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        found = ServiceFiles(folder).read()
        return cls(found["url"], found["token"]) if found else None

    def start(self, job: str, options: dict[str, Any]) -> Run:
        return self._send("POST", f"jobs/{quote(job, safe='')}/runs", options)

    def get(self, run_id: str | None, wait_sec: float = 0) -> Run:
        return self._send("GET", f"runs/{quote(run_id or 'latest', safe='')}?wait={wait_sec}")

    def cancel(self, run_id: str) -> Run:
        return self._send("POST", f"runs/{quote(run_id, safe='')}/cancel")

    def explain(self, item: str, location: str, variant: str) -> Explanation:
        query = urlencode({"item": item, "location": location, "variant": variant}, errors="replace")
        return self._send("GET", f"explain?{query}")

    def _send(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        connection = http.client.HTTPConnection(self._address, timeout=60)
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
    """The service did not answer, or answered with an error of its own."""
