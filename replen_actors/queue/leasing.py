"""Lease the entries that may start, in queue order, and take leases back from masters and processes that are gone."""

import logging
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.queue import journals
from replen_actors.queue.manager import ENTRIES, START_SEC, Claim, entries, is_abandoned
from replen_actors.queue.wait_log import Wait, log_waits
from replen_actors.settings.jobs import DistributedJob, RunOptions
from replen_actors.settings.queued import for_run
from replen_actors.state.database import Database
from replen_actors.state.lease import end_run, update_entry, update_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import queue, runs, slots
from replen_actors.state.statuses import Cause, Status

logger = logging.getLogger(__name__)
MAX_MASTERS = 20
"""Each master is a process, so a flood of different jobs must not start them all at once."""
_OWNER_ENDED = "The process that ran it ended"
_PATIENCE_SEC = 600
"""An entry that has waited this long reserves what it needs, so that later entries cannot starve it."""
_logged_waits: set[Wait] = set()


def claim(
    database: Database, path: Path, owner: str, is_service: bool, now: float, watched: Container[str] | None = None
) -> list[Claim]:
    """Lease every entry of `owner` that may start now, after taking back the entries that were abandoned.

    Each dispatcher calls this at every poll. `watched` are the runs that it has masters for. It can own other leases
    without knowing, if its connection broke just as a claim was committed. Those are taken back too.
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
                line = list(_line_up(current, is_mine, now))
                granted = [_grant(connection, entry, path, owner, now) for entry, obstacle in line if not obstacle]
                claims += filter(None, granted)
                has_moved = None in granted
        for entry in filter(is_mine, connection.execute(ENTRIES).all()):
            if not _has_master(entry):
                _keep_waiting(connection, entry, now)
    log_waits(logger, {(entry.id, "The run", obstacle) for entry, obstacle in line if obstacle}, _logged_waits)
    return claims


def _end_journals(connection: sa.Connection, step: sa.Row, now: float) -> None:
    """End the journals of an abandoned step. The service would else resume them, and overwrite newer results."""
    if journal := connection.execute(ENTRIES.where(runs.c.id == step.journal_id)).first():
        end_run(connection, journal.id, _cut_short(journal, _OWNER_ENDED), now)
        _end_journals(connection, journal, now)


def _has_master(entry: sa.Row) -> bool:
    return bool(entry.leased and entry.kind != "journal")


def _line_up(current: Sequence[sa.Row], is_mine: Callable[[sa.Row], bool], now: float) -> Iterator[tuple[sa.Row, str]]:
    """Each of this owner's entries that is not leased, with what it waits for. That is empty if it may start."""
    # A command does not wait behind a service that is down: only behind the service's masters.
    current = [e for e in current if is_mine(e) or not e.for_service or _has_master(e)]
    holders = defaultdict(list)
    for name, run_id in ((name, entry.id) for entry in current if entry.leased for name in entry.holds):
        holders[name].append(f"held by run {run_id}")
    masters = sum(map(_has_master, current))
    for entry in (entry for entry in current if not entry.leased):
        if entry.on_hold or entry.start_at > now:
            obstacle = "its release from hold" if entry.on_hold else "its start time"
        elif masters >= MAX_MASTERS:
            obstacle = f"one of the {MAX_MASTERS} masters"
        else:
            full = {name: holders[name][:limit] for name, limit in entry.holds.items() if len(holders[name]) >= limit}
            obstacle = "; ".join(f"{name}, {' and '.join(by)}" for name, by in full.items())
            # An entry behind its own job reserves nothing, or one slow job would stop all that share anything with it.
            if not full or (now > entry.start_at + _PATIENCE_SEC and f"job {entry.job}" not in full):
                for name in entry.holds:
                    holders[name].append(f"{'reserved for' if full else 'held by'} run {entry.id}")
        if is_mine(entry):
            masters += not obstacle and entry.kind != "journal"
            yield entry, obstacle


def _keep_waiting(connection: sa.Connection, entry: sa.Row, now: float) -> None:
    if entry.status == Status.READY:
        update_run(connection, entry.id, status=Status.WAITING)
    if entry.expires_at and entry.expires_at < now + START_SEC / 2:
        update_entry(connection, entry.id, expires_at=now + START_SEC)


def _grant(connection: sa.Connection, entry: sa.Row, path: Path, owner: str, now: float) -> Claim | None:
    """Lease the entry. There is no claim for a journal, which needs no master, or if the settings cannot be read."""
    lease, started_at = entry.lease + 1, entry.started_at or now
    watched = {} if entry.kind == "journal" else {"owner": owner, "expires_at": now + START_SEC}
    update_entry(connection, entry.id, lease=lease, leased=True, **watched)
    update_run(connection, entry.id, status=Status.RUNNING, started_at=started_at)
    logger.info(
        "Lease %d is granted, %.1f s after the run was due.", lease, now - entry.start_at, extra={"run_id": entry.id}
    )
    if entry.kind == "journal":
        return None
    try:
        folder = for_run(path, entry.settings, entry.job)
    except InputError as error:
        end_run(connection, entry.id, Outcome(Status.ERROR, str(error), Cause.BAD_INPUT), now)
        return None
    return Claim(entry.id, lease, folder, entry.job, RunOptions.model_validate(entry.options), started_at, entry.report)


def end_abandoned(database: Database, now: float) -> None:
    """End the runs of commands that were killed, so that they are not shown as running."""
    if database.is_read_only:
        return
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
        return Outcome(Status.CANCELLED)
    return Outcome(Status.ERROR, f"{why}. The next run carries on from the finished chunks.", Cause.INTERRUPTED)


def _take_back(connection: sa.Connection, entry: sa.Row, path: Path, why: str, resume: bool, now: float) -> None:
    """Put the run back in the queue for a new master, or end it if it may not be resumed."""
    try:
        may_resume = resume and not entry.cancelled
        job = for_run(path, entry.settings, entry.job).settings.job(entry.job) if may_resume else None
    except InputError:
        job = None
    if job and 0 < job.timeout_min * 60 < now - (entry.started_at or now):
        return end_run(connection, entry.id, Outcome.timed_out(job.timeout_min, Cause.INTERRUPTED), now)
    if not isinstance(job, DistributedJob) or entry.lease >= job.max_attempts:
        return end_run(connection, entry.id, _cut_short(entry, why), now)
    watched = {"owner": None, "expires_at": None} if entry.for_service else {"expires_at": now + START_SEC}
    update_entry(connection, entry.id, leased=False, **watched)
    connection.execute(slots.delete().where(slots.c.run_id == entry.id))
    report = entry.report | {"takeovers": [*entry.report.get("takeovers", []), why]}
    update_run(connection, entry.id, status=Status.WAITING, report=report)
    logger.warning("%s, so a new master takes the run over.", why, extra={"run_id": entry.id})
