"""Whose turn it is: lease the entries that may start, and take leases back from those who lost them."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.queue import journals
from replen_actors.queue.manager import ENTRIES, START_SEC, Claim, entries, is_abandoned
from replen_actors.settings.jobs import DistributedJob, RunOptions
from replen_actors.settings.queued import for_run
from replen_actors.state.database import Database
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import queue, runs, slots

MAX_MASTERS = 20
"""Each is a process, so a flood of different jobs must not start them all at once."""
_OWNER_ENDED = "The process that ran it ended"
_PATIENCE_SEC = 600
"""An entry that has waited this long keeps later ones from anything that it needs."""


def claim(
    database: Database, path: Path, owner: str, is_service: bool, now: float, watched: Container[str] | None = None
) -> list[Claim]:
    """Lease every entry of `owner` whose turn it is, after clearing away those that nobody watches.

    `watched` are the runs that `owner` has masters for. A connection that breaks as a claim commits leaves others.
    """

    def is_mine(entry: sa.Row) -> bool:
        return is_service if entry.for_service else bool(entry.owner == owner)

    with database.write() as connection:
        for entry in connection.execute(ENTRIES).all():
            if entry.owner != owner and is_abandoned(entry, now):
                _take_back(connection, entry, path, _OWNER_ENDED, is_service and entry.for_service, now)
                if entry.for_service and not is_service:
                    _end_journals(connection, entry, now)
            elif entry.owner == owner and _has_master(entry) and watched is not None and entry.id not in watched:
                _take_back(connection, entry, path, "The master did not start", True, now)
        claims: list[Claim] = []
        has_moved = True
        while has_moved:  # a journal that moves on queues a step, or frees what it held
            current = connection.execute(ENTRIES).all()
            waiting_for = {entry.journal_id for entry in current}
            has_moved = any(
                journals.advance(connection, entry, path, entry.id in waiting_for, now)
                for entry in current
                if entry.kind == "journal" and entry.leased and is_mine(entry)
            )
            if not has_moved:
                granted = [_grant(connection, entry, path, owner, now) for entry in _next(current, is_mine, now)]
                claims += filter(None, granted)
                has_moved = None in granted
        for entry in filter(is_mine, connection.execute(ENTRIES).all()):
            if not _has_master(entry):
                _keep_waiting(connection, entry, now)
        return claims


def _end_journals(connection: sa.Connection, step: sa.Row, now: float) -> None:
    """Or the service, once it is up again, would run their later steps over a command's newer results."""
    if journal := connection.execute(ENTRIES.where(runs.c.id == step.journal_id)).first():
        end_run(connection, journal.id, _cut_short(journal, _OWNER_ENDED), now)
        _end_journals(connection, journal, now)


def _has_master(entry: sa.Row) -> bool:
    return bool(entry.leased and entry.kind != "journal")


def _next(current: Sequence[sa.Row], is_mine: Callable[[sa.Row], bool], now: float) -> Iterator[sa.Row]:
    # A command does not wait behind a service that is down: only behind the service's masters.
    current = [e for e in current if is_mine(e) or not e.for_service or _has_master(e)]
    taken = Counter(name for entry in current if entry.leased for name in entry.holds)
    masters = sum(map(_has_master, current))
    for entry in current:
        if masters >= MAX_MASTERS:
            return
        if entry.leased or entry.on_hold or entry.start_at > now:
            continue
        if (own := f"job {entry.job}") in entry.holds and taken[own]:
            continue  # however long it has waited, or one slow job would stop all that share anything with it
        fits = all(taken[name] < limit for name, limit in entry.holds.items())
        if fits or now > entry.start_at + _PATIENCE_SEC:
            taken.update(entry.holds.keys())
        if fits and is_mine(entry):
            masters += entry.kind != "journal"
            yield entry


def _keep_waiting(connection: sa.Connection, entry: sa.Row, now: float) -> None:
    if entry.status == "ready":
        connection.execute(runs.update().where(runs.c.id == entry.id), {"status": "waiting"})
    if entry.expires_at and entry.expires_at < now + START_SEC / 2:
        connection.execute(queue.update().where(queue.c.run_id == entry.id), {"expires_at": now + START_SEC})


def _grant(connection: sa.Connection, entry: sa.Row, path: Path, owner: str, now: float) -> Claim | None:
    """A journal needs no master, and so gives no claim."""
    lease, started_at = entry.lease + 1, entry.started_at or now
    watched = {} if entry.kind == "journal" else {"owner": owner, "expires_at": now + START_SEC}
    connection.execute(queue.update().where(queue.c.run_id == entry.id), {"lease": lease, "leased": True, **watched})
    connection.execute(runs.update().where(runs.c.id == entry.id), {"status": "running", "started_at": started_at})
    if entry.kind == "journal":
        return None
    try:
        folder = for_run(path, entry.settings, entry.job)
    except InputError as error:
        end_run(connection, entry.id, Outcome("error", str(error), "bad_input"), now)
        return None
    return Claim(entry.id, lease, folder, entry.job, RunOptions.model_validate(entry.options), started_at, entry.report)


def end_abandoned(database: Database, now: float) -> None:
    """End the runs of commands that were killed, so that they are not shown as running."""
    if any(not entry.for_service and is_abandoned(entry, now) for entry in entries(database)):
        with database.write() as connection:
            for entry in connection.execute(ENTRIES.where(~queue.c.for_service)).all():
                if is_abandoned(entry, now):
                    end_run(connection, entry.id, _cut_short(entry, _OWNER_ENDED), now)


def revoke(database: Database, lost: Claim, why: str, now: float) -> None:
    """Take the lease from a master that died or fell silent. The run waits for a new one."""
    held = (queue.c.run_id == lost.run_id) & (queue.c.lease == lost.lease) & queue.c.leased
    with database.write() as connection:
        if entry := connection.execute(ENTRIES.where(held)).first():
            _take_back(connection, entry, lost.folder.path, why, True, now)


def _cut_short(entry: sa.Row, why: str) -> Outcome:
    if entry.cancelled:
        return Outcome("cancelled")
    return Outcome("error", f"{why}. The next run carries on from the finished chunks.", "interrupted")


def _take_back(connection: sa.Connection, entry: sa.Row, path: Path, why: str, resume: bool, now: float) -> None:
    try:
        may_resume = resume and not entry.cancelled
        job = for_run(path, entry.settings, entry.job).settings.job(entry.job) if may_resume else None
    except InputError:
        job = None
    if job and 0 < job.timeout_min * 60 < now - (entry.started_at or now):
        return end_run(connection, entry.id, Outcome.timed_out(job.timeout_min, "interrupted"), now)
    if not isinstance(job, DistributedJob) or entry.lease >= job.max_attempts:
        return end_run(connection, entry.id, _cut_short(entry, why), now)
    watched = {"owner": None, "expires_at": None} if entry.for_service else {"expires_at": now + START_SEC}
    connection.execute(queue.update().where(queue.c.run_id == entry.id), {"leased": False, **watched})
    connection.execute(slots.delete().where(slots.c.run_id == entry.id))
    report = entry.report | {"takeovers": [*entry.report.get("takeovers", []), why]}
    connection.execute(runs.update().where(runs.c.id == entry.id), {"status": "waiting", "report": report})
    return None
