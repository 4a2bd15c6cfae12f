"""Put runs on the queue, and cancel, hold or reprioritise them there."""

import logging
import os
import secrets
import socket
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import psutil
import sqlalchemy as sa

from replen_actors.auth.users import user_names
from replen_actors.base.channels import refuse_bad_address
from replen_actors.errors import InputError, NotFound, did_you_mean
from replen_actors.settings.folder import Folder, Settings
from replen_actors.settings.jobs import DistributedJob, Journal, Priority, RunOptions
from replen_actors.settings.queued import as_stored
from replen_actors.state.database import Database
from replen_actors.state.lease import Lease, end_run, update_entry, update_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.records import Report
from replen_actors.state.schema import queue, runs
from replen_actors.state.statuses import Status

logger = logging.getLogger(__name__)
STORE = "store"
"""The name that an entry holds while its run may write to the store."""
START_SEC = 120
"""How long a new master has for its first sign of life."""
_TAKEOVER_GRACE_SEC = 10
"""After a lease expires, its owner has this long to replace the master before another process steps in."""
_HEAD_START_SEC = 1800
"""A step in priority counts for this much waiting, so that no entry is passed over for good."""

QUEUE_ORDER = (
    runs.c.journal_id.is_(None),  # steps go first, as their journal has waited already
    runs.c.started_at.is_(None),  # and so do runs that lost their master
    runs.c.start_at + sa.case({"high": 0, "normal": 1}, value=queue.c.priority, else_=2) * _HEAD_START_SEC,
    runs.c.id,
)
ENTRIES = sa.select(queue, runs).join(runs).order_by(*QUEUE_ORDER)


@dataclass(frozen=True)
class Claim:
    """A run that a master may now carry out, with the settings it was queued with."""

    run_id: str
    lease: int
    folder: Folder
    job_name: str
    options: RunOptions
    started_at: float
    report: Report

    @cached_property
    def job(self) -> DistributedJob:
        job = self.folder.settings.job(self.job_name)
        assert isinstance(job, DistributedJob)  # a journal is never claimed
        group = self.options.group or job.group
        labels = self.folder.settings.groups[group].node_labels if group else {}
        return job.model_copy(update={"node_labels": labels | job.node_labels})

    def lease_in(self, database: Database) -> Lease:
        return Lease(database, self.run_id, self.lease)


def new_run(settings: Settings, job_name: str, now: float) -> dict[str, Any]:
    """A row for the table `runs`, with a new id and as yet no settings or options."""
    run_id = f"{datetime.fromtimestamp(now, settings.time_zone):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    run = {"id": run_id, "job": job_name, "kind": settings.job(job_name).kind, "status": Status.READY}
    return run | {"queued_at": now, "start_at": now, "settings": "", "options": {}, "report": {}}


def new_owner() -> str:
    """A name for this process. The random part tells it from an earlier one with the same id."""
    return f"{os.getpid()}@{socket.gethostname()}/{secrets.token_hex(4)}"


def has_died(owner: str) -> bool:
    """Only a process on this machine can be known to be dead. Others lose their lease with time."""
    pid, _, host = owner.partition("/")[0].partition("@")
    try:
        return host == socket.gethostname() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_abandoned(entry: sa.Row, now: float) -> bool:
    """Whether the process that owns the entry has died, or has let its lease expire."""
    if entry.owner is None:
        return False
    return has_died(entry.owner) or (entry.expires_at is not None and now > entry.expires_at + _TAKEOVER_GRACE_SEC)


def enqueue(
    database: Database,
    folder: Folder,
    job_name: str,
    options: RunOptions,
    now: float,
    owner: str | None = None,
    idempotency_key: str | None = None,
    queued_by: str | None = None,
) -> str:
    """Queue a run and return its id. With no `owner` it is the service's to run."""
    for address in options.notify:
        refuse_bad_address(address, "notify")
    database.require_room()
    with database.write() as connection:
        return add(connection, folder, job_name, options, now, owner, idempotency_key, queued_by)


def add(
    connection: sa.Connection,
    folder: Folder,
    job_name: str,
    options: RunOptions,
    now: float,
    owner: str | None = None,
    idempotency_key: str | None = None,
    queued_by: str | None = None,
    journal_id: str | None = None,
) -> str:
    """Queue a run as `enqueue` does, inside the caller's transaction."""
    settings = folder.settings
    request: dict[str, Any] = {"job": job_name, "options": options.model_dump(mode="json")}
    earlier = sa.select(runs).where(runs.c.idempotency_key == idempotency_key)
    if idempotency_key and (same := connection.execute(earlier).first()):
        if {"job": same.job, "options": same.options} != request:
            raise InputError("That Idempotency-Key was used for a different request.")
        return same.id
    job = settings.job(job_name)
    _refuse_unusable_options(settings, job_name, options)
    _refuse_unknown_users(connection, settings, job_name)
    start_at = options.start_at and options.start_at.replace(tzinfo=options.start_at.tzinfo or settings.time_zone)
    run = new_run(settings, job_name, now)
    run |= request | {"settings": as_stored(folder), "journal_id": journal_id}
    run["start_at"] = max(start_at.timestamp(), now) if start_at else now
    connection.execute(runs.insert(), run | {"idempotency_key": idempotency_key, "queued_by": queued_by})
    run_id = run["id"]
    entry = {
        "run_id": run_id,
        "holds": _holds(settings, job_name, options, is_step=journal_id is not None),
        "priority": options.priority or job.priority,
        "notify": list(options.notify),
        "for_service": owner is None,
        "owner": owner,
        "expires_at": owner and now + START_SEC,
    }
    connection.execute(queue.insert(), entry | {"lease": 0, "leased": False, "cancelled": False, "on_hold": False})
    by = f" by journal run {journal_id}" if journal_id else f" by user {queued_by}" * bool(queued_by)
    logger.info("Job %s was queued%s.", job_name, by, extra={"run_id": run_id})
    return run_id


def _holds(settings: Settings, name: str, options: RunOptions, is_step: bool) -> dict[str, int]:
    """The names that the entry holds while it runs, each with how many entries may hold it at once.

    A journal takes its steps' categories and groups together with its own, so that two journals cannot deadlock.
    """
    job = settings.job(name)
    own = {} if isinstance(job, Journal) else {f"job {name}": 1} | ({STORE: 1} if settings.writes_store(job) else {})
    family = {} if is_step else settings.family(name)
    chosen = options.group or job.group
    groups = {group for each in family.values() if (group := chosen or each.group)}
    return (
        own
        | {f"job {each_name}": 1 for each_name, each in family.items() if isinstance(each, Journal)}
        | {f"category {each.category.upper()}": 1 for each in family.values() if each.category}
        | {f"group {group}": limit for group in groups if (limit := settings.groups[group].concurrency)}
    )


def _refuse_unusable_options(settings: Settings, name: str, options: RunOptions) -> None:
    family = settings.family(name).values()
    if options.group and options.group not in settings.groups:
        raise InputError(f"group: '{options.group}' is not defined. {did_you_mean(options.group, settings.groups)}")
    declared = {argument for job in family for argument in job.named("args")}
    for argument in options.args.keys() - declared:
        raise InputError(f"args: job {name} declares no argument '{argument}'. {did_you_mean(argument, declared)}")
    for job in family:
        job.arguments(options.args)
    usable = settings.usable(name, options)
    if options.items and not usable.items:
        raise InputError(f"items: job {name} has no linked_jobs to share items among.")
    if options.reconcile and not usable.reconcile:
        raise InputError(f"reconcile: job {name} has no subjobs.")
    if options.dry_run and not all(job.can_dry_run for job in family):
        raise InputError(f"dry_run: only subjobs can be tried without changing anything, and job {name} does more.")
    if options.workers and not usable.workers:
        raise InputError(f"workers: job {name} lists its linked jobs, or has no linked_jobs.")


def _refuse_unknown_users(connection: sa.Connection, settings: Settings, name: str) -> None:
    named = {user for job in settings.family(name).values() for user in job.users}
    known = user_names(connection, settings) if named else set()
    for user in named - known:
        raise InputError(f"Job {name} names the user '{user}', who is not known. Try `replen users add {user}`.")


def entries(database: Database) -> list[sa.Row]:
    with database.read() as connection:
        return list(connection.execute(sa.select(queue)))


def cancel(database: Database, run_id: str, now: float) -> None:
    with database.write() as connection:
        stop(connection, run_id, now)


def stop(connection: sa.Connection, run_id: str, now: float) -> bool:
    """Ask the run's master to stop. A run that has none ends here. Returns whether it is over."""
    entry = connection.execute(ENTRIES.where(runs.c.id == run_id)).first()
    if entry is None:
        return True
    if not entry.cancelled:
        logger.info("The run is asked to stop.", extra={"run_id": run_id})
    if entry.kind == "journal":
        steps = connection.execute(ENTRIES.where(runs.c.journal_id == run_id)).all()
        is_over = all(stop(connection, step.id, now) for step in steps)
    else:
        is_over = not entry.leased or is_abandoned(entry, now)
    if is_over:
        end_run(connection, run_id, Outcome(Status.CANCELLED), now)
    else:
        update_entry(connection, run_id, cancelled=True)
    return is_over


def set_hold(database: Database, run_id: str, on_hold: bool) -> None:
    with database.write() as connection:
        entry = _entry(connection, run_id)
        if on_hold and entry.leased:
            raise InputError(f"Run {run_id} has started, so it cannot be held. `replen cancel` stops it.")
        if on_hold != entry.on_hold:
            update_entry(connection, run_id, on_hold=on_hold)
            update_run(connection, run_id, status=Status.ON_HOLD if on_hold else Status.READY)


def set_priority(database: Database, run_id: str, priority: Priority) -> None:
    with database.write() as connection:
        update_entry(connection, _entry(connection, run_id).id, priority=priority)


def _entry(connection: sa.Connection, run_id: str) -> sa.Row:
    if entry := connection.execute(ENTRIES.where(runs.c.id == run_id)).first():
        return entry
    raise NotFound(f"There is no run '{run_id}' in the queue. `replen queue list` shows what is.")
