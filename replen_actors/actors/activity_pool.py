"""Starts, feeds and replaces the service's activity workers."""

import logging
import secrets
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import ray

from replen_actors.actors.activity_worker import ActivityWorker
from replen_actors.actors.process import this_node
from replen_actors.errors import InputError
from replen_actors.jobs.activities import claims, recalculate, views
from replen_actors.settings.activities import RECALCULATE, Activity
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database

logger = logging.getLogger(__name__)
_PAUSE_SEC = 1
"""The wait after a worker could not start, or could not load its handler."""
_FORGET_SEC = 60


@dataclass
class _Member:
    """One worker's actor."""

    actor: Any
    call: Future[Any] | None
    """The call in progress, or None if it is idle. The first call asks for its name, and later ones are `work`."""
    name: str | None = None


@dataclass
class _Team:
    """The workers of one kind of activity."""

    members: list[_Member] = field(default_factory=list)
    not_before: float = 0

    def dismiss(self, member: _Member) -> None:
        ray.kill(member.actor)
        self.members.remove(member)


class ActivityPool:
    """Keeps each kind of activity supplied with workers, and queues the runs that serve `recalculate`.

    The service has one. Workers claim activities from the database themselves; the pool only wakes idle ones.
    """

    def __init__(self, database: Database, wake_dispatcher: threading.Event) -> None:
        self.wake = threading.Event()
        self._database, self._wake_dispatcher = database, wake_dispatcher
        self._teams: dict[str, _Team] = {}
        self._troubles = views.held_up(database)
        self._forget_at = 0.0

    def step(self, folder: Folder) -> None:
        """The service calls this every 0.2 s, and when `wake` is set."""
        now, kinds = time.time(), folder.settings.activities
        served = {kind: each for kind, each in kinds.items() if each.call and each.drain == "always"}
        for kind in served.keys() | self._teams.keys():
            team = self._teams.setdefault(kind, _Team())
            self._collect(kind, team, now)
            self._staff(folder, kind, team, served[kind].workers if kind in served else 0, now)
        claims.take_back(self._database, kinds, now, self._kill)
        ready = views.ready(self._database, {RECALCULATE: 1} | {kind: each.workers for kind, each in served.items()})
        for kind, activity in served.items():
            self._hand_out(kind, activity, ready[kind], now)
        is_free = recalculate.is_settled(self._database, kinds[RECALCULATE].max_attempts, now)
        if is_free and ready[RECALCULATE]:
            self._recalculate(folder, now)
        if now >= self._forget_at and not claims.forget_old(self._database, folder.settings.keep_days, now):
            self._forget_at = now + _FORGET_SEC

    def _recalculate(self, folder: Folder, now: float) -> None:
        try:
            recalculate.start(self._database, folder, now)
        except InputError as error:
            return self._note(RECALCULATE, str(error))
        self._wake_dispatcher.set()
        return self._note(RECALCULATE, None)

    def _collect(self, kind: str, team: _Team, now: float) -> None:
        """Take the answers of calls that have ended, and drop the workers that have died."""
        for member in list(team.members):
            if member.call is None or not member.call.done():
                continue
            call, member.call = member.call, None
            if call.exception():
                team.dismiss(member)
                if member.name is None:
                    team.not_before = now + _PAUSE_SEC
                    self._note(kind, f"A worker did not start: {str(call.exception()).strip().splitlines()[-1]}")
            elif member.name is None:
                member.name = call.result()
            else:
                team.not_before = now + _PAUSE_SEC if call.result() else 0
                self._note(kind, call.result())

    def _note(self, kind: str, trouble: str | None) -> None:
        """Record why no activity of the kind can start, or with None that they can again."""
        if self._troubles.get(kind, "") != (trouble or ""):
            logger.warning("Activities of %s: %s", kind, trouble or "no longer held up")
            claims.note_trouble(self._database, kind, trouble)
            self._troubles[kind] = trouble or ""

    def _staff(self, folder: Folder, kind: str, team: _Team, size: int, now: float) -> None:
        """Start or end workers until there are `size`. A busy worker is not ended."""
        for member in [member for member in team.members if member.call is None or member.name is None]:
            if len(team.members) > size:
                team.dismiss(member)
        if not size:
            self._note(kind, None)
        while len(team.members) < size and now >= team.not_before:
            place = {"label_selector": this_node()} if folder.database_url.startswith("sqlite") else {}
            named = ActivityWorker.options(name=f"activities {kind} {secrets.token_hex(3)}", **place)  # type: ignore[attr-defined]
            actor = named.remote(folder.database_url, str(folder.path), kind)
            team.members.append(_Member(actor, self._watched(actor.name.remote())))

    def _hand_out(self, kind: str, activity: Activity, ready: int, now: float) -> None:
        team = self._teams[kind]
        idle = [member for member in team.members if member.call is None] if now >= team.not_before else []
        for member in idle[:ready]:
            member.call = self._watched(member.actor.work.options(name=kind).remote(activity))

    def _watched(self, reference: Any) -> Future[Any]:
        call: Future[Any] = reference.future()
        call.add_done_callback(lambda _: self.wake.set())
        return call

    def _kill(self, name: str) -> None:
        for team in self._teams.values():
            for member in team.members:
                if member.name == name:
                    ray.kill(member.actor)
