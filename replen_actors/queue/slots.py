"""Linked jobs take turns too: for CPUs, for sessions, and for the few entries that a user may run at once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import count

import sqlalchemy as sa

from replen_actors.queue.manager import TURN
from replen_actors.settings.folder import Settings
from replen_actors.state.database import Database
from replen_actors.state.lease import Lease
from replen_actors.state.schema import queue, runs, slots

SLOTS = (
    sa.select(slots, runs.c.job, queue.c.priority)
    .select_from(slots.join(queue).join(runs))
    .order_by(*TURN, slots.c.asked_at)
)


@dataclass(frozen=True)
class Request:
    linked_job: str
    cpus: float
    launch: str
    user: str | None
    """With a user it is a queue entry of its own, held until that user starts it."""
    tier_group: str | None
    """Tiers in one group can stand in for each other."""


def entry_id(run_id: str, linked_job: str) -> str:
    return f"{run_id}.{linked_job}"


def take(lease: Lease, new: Sequence[Request], cpus: float, settings: Settings, now: float) -> dict[str, str | None]:
    """Join the line with the `new` requests. Returns the run's linked jobs whose turn has come, each with its tier."""
    granted: dict[str, str | None] = {}
    with lease.write() as connection:
        for place, request in enumerate(new):
            waiting = {"status": "on_hold" if request.user else "ready", "asked_at": now + place / 1e5}
            connection.execute(slots.insert(), asdict(request) | waiting | {"run_id": lease.run_id})
        line = connection.execute(SLOTS).all()
        tiers = {slot.tier for slot in line}
        for slot in _next(line, cpus, settings):
            if slot.run_id == lease.run_id:  # the others' masters find room when they next look
                names = (f"{slot.tier_group}-{number}" for number in count(1))
                tier = granted[slot.linked_job] = slot.tier_group and next(name for name in names if name not in tiers)
                tiers.add(tier)
                own = slots.update().where(_is(lease.run_id, slot.linked_job))
                connection.execute(own, {"status": "running", "tier": tier})
    return granted


def _next(line: Sequence[sa.Row], cpus: float, settings: Settings) -> Iterator[sa.Row]:
    running = [slot for slot in line if slot.status == "running"]
    busy, sessions = sum(slot.cpus for slot in running), sum(slot.launch == "session" for slot in running)
    by_user = Counter(slot.user for slot in running)
    for slot in (slot for slot in line if slot.status == "ready"):
        if (slot.user and by_user[slot.user] >= settings.max_entries_per_user) or (
            slot.launch == "session" and sessions >= settings.max_sessions
        ):
            continue
        fits = not (slot.cpus and busy) or busy + slot.cpus <= cpus + 1e-9
        busy += slot.cpus  # also if it does not fit, so that smaller ones do not pass it for ever
        if fits:
            sessions += slot.launch == "session"
            by_user[slot.user] += 1
            yield slot


def free(lease: Lease, linked_job: str) -> None:
    with lease.write() as connection:
        connection.execute(slots.delete().where(_is(lease.run_id, linked_job)))


def start(database: Database, run_id: str, user: str | None = None, linked_job: str | None = None) -> None:
    """Let a run's held entries go ahead: those of one user, or one of them. Doing it again changes nothing."""
    if is_held(database, run_id, user, linked_job):
        with database.write() as connection:
            connection.execute(slots.update().where(_held(run_id, user, linked_job)), {"status": "ready"})


def is_held(database: Database, run_id: str, user: str | None, linked_job: str | None = None) -> bool:
    with database.read() as connection:
        return connection.execute(sa.select(slots).where(_held(run_id, user, linked_job))).first() is not None


def _held(run_id: str, user: str | None, linked_job: str | None) -> sa.ColumnElement[bool]:
    whose = (slots.c.user == user) if linked_job is None else (slots.c.linked_job == linked_job)
    return (slots.c.run_id == run_id) & (slots.c.status == "on_hold") & whose


def _is(run_id: str, linked_job: str) -> sa.ColumnElement[bool]:
    return (slots.c.run_id == run_id) & (slots.c.linked_job == linked_job)
