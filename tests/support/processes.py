"""Drive the `replen` command as a user does."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import closing
from datetime import date
from pathlib import Path

import httpx
import psutil

from replen_actors.base.storage import Storage
from replen_actors.settings.folder import Folder as Settings
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog

LONG_AGO = date(1990, 1, 1)
REPLEN = str(Path(sys.executable).with_name("replen"))


def wait_for(condition, timeout_sec=60):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + timeout_sec
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout_sec} s: {condition}"
        time.sleep(0.02)
    return value


class Folder:
    def __init__(self, path, database=None, **env):
        self.path, self.input, self.store = path, path / "input", path / "store"
        self.input.mkdir(parents=True, exist_ok=True)
        home = path.with_name(f"{path.name}-home")
        home.mkdir(exist_ok=True)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "REPLEN_"))}
        # Every process that a command starts inherits REPLEN_DIR, which is how `processes` finds it.
        self.env = inherited | {"HOME": str(home), "REPLEN_DIR": str(path)} | env
        self.service, self._preamble = None, f'database = "{database}"\n' if database else ""
        if database:
            self.settings("")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.service:
            self.replen("down", status=None)
        for process in self.processes():
            process.kill()

    def start(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([REPLEN, *map(str, args)], env=self.env, **pipes | options)

    def replen(self, *args, status=0):
        done = subprocess.run([REPLEN, *map(str, args)], env=self.env, capture_output=True, text=True)
        assert status is None or done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr or status is None, done.stderr
        return done

    def json(self, *args, status=0):
        return json.loads(self.replen(*args, "--json", status=status).stdout)

    def up(self):
        self.service = True  # so that a start that fails half-way is stopped too
        self.service = self.json("up")
        return self.service

    def settings(self, text):
        (draft := self.path / "draft").write_text(self._preamble + text)
        draft.replace(self.path / "replen.toml")  # a service must not see it half-written

    def sign_in(self, name=None, *options):
        """A new user, and an HTTP client with its token."""
        user = self.json("users", "add", name or f"u{uuid.uuid4().hex}", *options)
        client = httpx.Client(base_url=self.service["url"], trust_env=False, timeout=60)
        form = {"grant_type": "client_credentials", **{key: user[key] for key in ("client_id", "client_secret")}}
        client.headers["Authorization"] = f"Bearer {client.post('/oauth/token', data=form).json()['access_token']}"
        return user, client

    def clear(self):
        shutil.rmtree(self.input, ignore_errors=True)
        self.input.mkdir()
        self.settings("")

    def go_back(self):
        """Publish a night of long ago in place of any later one, so that no run after this is a past night."""
        self.clear()
        with closing(Database(Settings.open(self.path).database_url)) as database:
            published = Catalog(database, Storage(str(self.store))).current()
        if any(each.work_date not in (None, LONG_AGO) for each in published.values()):
            entry = f"item_no,location_code,posting_date,entry_type,quantity\nA,B,{LONG_AGO},Purchase,0\n"
            (self.input / "item_ledger_entries.csv").write_text(entry)
            self.replen("run", "--work-date", LONG_AGO, "--allow-shrink")

    def processes(self):
        """The live processes that this folder's commands started."""
        everything = psutil.process_iter(["environ", "status"])
        return [
            process
            for process in everything
            if (process.info["environ"] or {}).get("REPLEN_DIR") == str(self.path)
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]
