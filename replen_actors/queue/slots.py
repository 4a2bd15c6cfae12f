"""The queue of linked jobs. Each needs a slot, and slots are limited by CPUs, by sessions and for each user."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import count

import sqlalchemy as sa

from replen_actors.queue.manager import QUEUE_ORDER
from replen_actors.queue.wait_log import Wait, log_waits
from replen_actors.settings.folder import Settings
from replen_actors.state.database import Database
from replen_actors.state.lease import Lease
from replen_actors.state.schema import queue, runs, slots
from replen_actors.state.statuses import Status

logger = logging.getLogger(__name__)
_logged_waits: set[Wait] = set()
SLOTS = (
    sa.select(slots, runs.c.job, queue.c.priority)
    .select_from(slots.join(queue).join(runs))
    .order_by(*QUEUE_ORDER, slots.c.asked_at)
)


@dataclass(frozen=True)
class Request:
    """What a linked job needs before it can start."""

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
    """Queue the `new` requests. Returns the run's linked jobs that may start now, each with its tier."""
    granted: dict[str, str | None] = {}
    with lease.write() as connection:
        for place, request in enumerate(new):
            waiting = {"status": Status.ON_HOLD if request.user else Status.READY, "asked_at": now + place / 1e5}
            connection.execute(slots.insert(), asdict(request) | waiting | {"run_id": lease.run_id})
        line = connection.execute(SLOTS).all()
        tiers = {slot.tier for slot in line}
        # Only this run's slots are granted here. The masters of other runs grant theirs when they next look.
        own = [(slot, obstacle) for slot, obstacle in _line_up(line, cpus, settings) if slot.run_id == lease.run_id]
        for slot in (slot for slot, obstacle in own if not obstacle):
            names = (f"{slot.tier_group}-{number}" for number in count(1))
            tier = granted[slot.linked_job] = slot.tier_group and next(name for name in names if name not in tiers)
            tiers.add(tier)
            update = slots.update().where(_is(lease.run_id, slot.linked_job))
            connection.execute(update, {"status": Status.RUNNING, "tier": tier})
    waits = {(slot.run_id, f"Linked job {slot.linked_job}", obstacle) for slot, obstacle in own if obstacle}
    log_waits(logger, waits, _logged_waits)
    return granted


def _line_up(line: Sequence[sa.Row], cpus: float, settings: Settings) -> Iterator[tuple[sa.Row, str]]:
    """Each slot that is not running, with what it waits for. That is empty if it may start."""
    running = [slot for slot in line if slot.status == Status.RUNNING]
    busy, sessions = sum(slot.cpus for slot in running), sum(slot.launch == "session" for slot in running)
    by_user = Counter(slot.user for slot in running)
    holders = "".join(sorted({f"; run {slot.run_id} has slots" for slot in running}))
    for slot in (slot for slot in line if slot.status != Status.RUNNING):
        if slot.status == Status.ON_HOLD:
            yield slot, f"user {slot.user} to start it"
        elif slot.user and by_user[slot.user] >= settings.max_entries_per_user:
            yield slot, f"room under max_entries_per_user{holders}"
        elif slot.launch == "session" and sessions >= settings.max_sessions:
            yield slot, f"room under max_sessions{holders}"
        else:
            fits = not (slot.cpus and busy) or busy + slot.cpus <= cpus + 1e-9
            busy += slot.cpus  # also if it does not fit, so that smaller ones do not pass it for ever
            sessions += fits and slot.launch == "session"
            by_user[slot.user] += fits
            yield slot, "" if fits else f"a CPU{holders}"


def free(lease: Lease, linked_job: str) -> None:
    with lease.write() as connection:
        connection.execute(slots.delete().where(_is(lease.run_id, linked_job)))


def start(database: Database, run_id: str, user: str | None = None, linked_job: str | None = None) -> None:
    """Let a run's held entries go ahead: those of one user, or one of them. Doing it again changes nothing."""
    if is_held(database, run_id, user, linked_job):
        with database.write() as connection:
            connection.execute(slots.update().where(_held(run_id, user, linked_job)), {"status": Status.READY})


def is_held(database: Database, run_id: str, user: str | None, linked_job: str | None = None) -> bool:
    with database.read() as connection:
        return connection.execute(sa.select(slots).where(_held(run_id, user, linked_job))).first() is not None


def _held(run_id: str, user: str | None, linked_job: str | None) -> sa.ColumnElement[bool]:
    whose = (slots.c.user == user) if linked_job is None else (slots.c.linked_job == linked_job)
    return (slots.c.run_id == run_id) & (slots.c.status == Status.ON_HOLD) & whose


def _is(run_id: str, linked_job: str) -> sa.ColumnElement[bool]:
    return (slots.c.run_id == run_id) & (slots.c.linked_job == linked_job)
