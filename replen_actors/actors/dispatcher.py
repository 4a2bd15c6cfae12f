"""Gives each queue entry that may start to a master, and replaces masters that fail."""

import secrets
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from replen_actors.actors.master import Master
from replen_actors.actors.process import this_node
from replen_actors.errors import StartOver, describe
from replen_actors.queue import leasing, manager
from replen_actors.state.database import Database

POLL_SEC = 0.2
_OVERRUN_SEC = 30
"""How long past the run's timeout, or a cancel, a master may stay stuck in one step before it is ended."""


@dataclass
class _Running:
    """A run that this dispatcher has given to a master."""

    claim: manager.Claim
    master: Any
    call: Future[None]
    cancelled_at: float | None = None

    def trouble(self, entry: Any, now: float) -> str | None:
        """Why the master must be replaced, if it must."""
        if self.call.done():
            error = self.call.exception()
            if isinstance(error, ray.exceptions.RayTaskError):
                cause = describe(error.cause)
                return cause if isinstance(error.cause, StartOver) else f"The master failed ({cause})"
            return "The master died" if error else None
        job = self.claim.job
        if entry and entry.lease == self.claim.lease:
            if job.heartbeat_timeout_sec and entry.expires_at and now > entry.expires_at:
                return "The master fell silent"
            if entry.cancelled:
                self.cancelled_at = self.cancelled_at or now
        if self.cancelled_at and now > self.cancelled_at + _OVERRUN_SEC:
            return "The master did not stop"
        if 0 < job.timeout_min * 60 < now - self.claim.started_at - _OVERRUN_SEC:
            return "The master was stuck past the run's timeout"
        return None


class Dispatcher:
    """Leases queue entries and watches their masters. Its owner calls `step` again and again.

    The service has one for its entries, and a command that runs without the service has one for its own. A master is
    always killed before its lease is taken back.
    """

    def __init__(
        self, path: Path, database_url: str, database: Database, owner: str, is_service: bool, url: str | None = None
    ) -> None:
        """`url` is that of the API, if it is up."""
        self._path, self._url, self._database = path, database_url, database
        self._owner, self._is_service, self._service_url = owner, is_service, url
        self._running: list[_Running] = []
        self.idle_masters = [self._new_master()]
        self.wake = threading.Event()
        self.run_ended = threading.Condition()

    def wait(self) -> None:
        self.wake.wait(POLL_SEC)
        self.wake.clear()

    def step(self) -> None:
        now = time.time()
        entries = {entry.run_id: entry for entry in manager.entries(self._database)}
        for running in list(self._running):
            if why := running.trouble(entries.get(running.claim.run_id), now):
                ray.kill(running.master)  # first, as a frozen master may be holding the database's lock
                leasing.revoke(self._database, running.claim, why, now)
                self._running.remove(running)
            elif running.call.done():
                self._running.remove(running)
                self.idle_masters = [*self.idle_masters[-1:], running.master]
        watched = {running.claim.run_id for running in self._running}
        if entries.keys() - watched:
            for claim in leasing.claim(self._database, self._path, self._owner, self._is_service, now, watched):
                master = self.idle_masters.pop() if self.idle_masters else self._new_master()
                call = master.run.options(name=claim.job_name).remote(claim, self._is_service).future()
                call.add_done_callback(self._announce)
                self._running.append(_Running(claim, master, call))
            if len(manager.entries(self._database)) < len(entries):  # as when a journal ends
                self._announce()

    def _announce(self, _: Future[None] | None = None) -> None:
        self.wake.set()
        with self.run_ended:
            self.run_ended.notify_all()

    def _new_master(self) -> Any:
        named = Master.options(name=f"master {secrets.token_hex(3)}", label_selector=this_node())  # type: ignore[attr-defined]
        return named.remote(self._url, self._service_url)
