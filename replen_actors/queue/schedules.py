"""Queue the runs whose time has come. A run and its schedule's next time are written in one transaction."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from replen_actors.errors import describe
from replen_actors.queue import manager
from replen_actors.queue.timetable import next_time
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.settings.schedules import Schedule
from replen_actors.state import outbox
from replen_actors.state.database import Database, DatabaseDown
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import runs, schedules
from replen_actors.state.statuses import Status

logger = logging.getLogger(__name__)
_TIMING = ("cron", "every_min", "formula", "at", "start")
"""A change to one of these makes a new schedule, which counts its runs afresh."""
_LATE_START_SEC = 86_400
"""A single `start` that is first seen this soon after its time still runs: the service may have been down."""
_CLOCK_SLIP_SEC = 86_400
"""A clock that is set back by less than this repeats no run. One that goes back further was wrong, and so is all
that was planned by it."""
_GRACE_SEC = 60
"""A schedule that has left the settings is kept until it misses a time by this much, as `replen.toml` may be empty
for a moment while it is saved."""


@dataclass(frozen=True)
class _State:
    """A row of the table `schedules`."""

    job: str
    plan: dict[str, Any]
    anchor: float
    next_at: float | None = None
    runs_queued: int = 0
    last_run_id: str | None = None
    overrun_id: str | None = None


def _scheduled(folder: Folder) -> dict[str, Schedule]:
    return {name: job.schedule for name, job in folder.settings.jobs.items() if job.schedule}


def _stored(connection: sa.Connection) -> dict[str, _State]:
    return {row["job"]: _State(**row) for row in connection.execute(sa.select(schedules)).mappings()}


def _after(state: _State, folder: Folder, after: float) -> _State:
    schedule = _scheduled(folder)[state.job]
    if schedule.end_after and state.runs_queued >= schedule.end_after:
        return replace(state, next_at=None)
    return replace(state, next_at=next_time(schedule, folder.settings.time_zone, state.anchor, after))


def _current(job: str, stored: _State | None, folder: Folder, now: float) -> _State:
    """The stored state, brought in line with the settings. An edited schedule does not catch up on past times."""
    schedule = _scheduled(folder)[job]
    plan = schedule.model_dump(mode="json") | {"zone": str(folder.settings.time_zone)}
    if stored and stored.plan == plan:
        if schedule.repeats and _was_planned_in_the_future(stored, folder, now):
            return _after(replace(stored, anchor=min(stored.anchor, now)), folder, now)
        return stored
    if stored and all(stored.plan[key] == plan[key] for key in _TIMING):
        return _after(replace(stored, plan=plan), folder, now)
    fresh = replace(stored or _State(job, plan, now), plan=plan, anchor=now, runs_queued=0)
    return _after(fresh, folder, now if schedule.repeats or stored else now - _LATE_START_SEC)


def _was_planned_in_the_future(state: _State, folder: Folder, now: float) -> bool:
    """Whether the clock was far ahead when the next time was chosen, so that waiting for it would skip runs."""
    soon, planned = now + _CLOCK_SLIP_SEC, state.next_at or math.inf
    return planned > soon and (state.anchor > soon or planned > (_after(state, folder, soon).next_at or math.inf))


def _is_due(state: _State, now: float) -> bool:
    return state.next_at is not None and state.next_at <= now


def queue_due(database: Database, folder: Folder, now: float) -> bool:
    """Queue a run for each schedule that is due, and return whether any was. The service calls this every second."""
    scheduled = _scheduled(folder)
    with database.read() as connection:
        stored = _stored(connection)
    if removed := [job for job, state in stored.items() if job not in scheduled and _is_due(state, now - _GRACE_SEC)]:
        with database.write() as connection:
            connection.execute(schedules.delete().where(schedules.c.job.in_(removed)))
    queued = False
    for job in scheduled:
        state = _current(job, stored.get(job), folder, now)
        if state != stored.get(job) or _is_due(state, now):
            try:
                queued |= _advance(database, folder, job, now)
            except DatabaseDown:
                raise
            except Exception as error:
                _advance(database, folder, job, now, refusal=describe(error))
    return queued


def _advance(database: Database, folder: Folder, job: str, now: float, refusal: str | None = None) -> bool:
    with database.write() as connection:
        state = before = _current(job, _stored(connection).get(job), folder, now)
        if _is_due(state, now):
            state = _after(_fire(connection, folder, state, now, refusal), folder, now)
        connection.execute(schedules.delete().where(schedules.c.job == job))
        connection.execute(schedules.insert(), asdict(state))
    return state.runs_queued > before.runs_queued


def _fire(connection: sa.Connection, folder: Folder, state: _State, now: float, refusal: str | None) -> _State:
    """Queue a run, unless the last one has yet to start. The queue keeps it behind one that is still going."""
    entries = connection.execute(manager.ENTRIES.where(runs.c.job == state.job)).all()
    going = [entry.id for entry in entries if entry.started_at is not None]
    waiting = [entry.id for entry in entries if entry.started_at is None and entry.id == state.last_run_id]
    if (late := going + waiting) and late[0] != state.overrun_id:
        outbox.add(connection, late[0], "overrun", now)
        state = replace(state, overrun_id=late[0])
    if waiting:
        logger.warning("The run has not started, so its schedule drops the next one.", extra={"run_id": waiting[0]})
        return state
    if refusal is None:
        run_id = manager.add(connection, folder, state.job, RunOptions(), now)
        logger.info("The run comes from its schedule.", extra={"run_id": run_id})
    else:  # a run that could not be queued shows in the history, and notifies, like any other that failed
        connection.execute(runs.insert(), run := manager.new_run(folder.settings, state.job, now))
        run_id = run["id"]
        end_run(connection, run_id, Outcome(Status.ERROR, f"Its schedule could not queue it: {refusal}"), now)
    return replace(state, runs_queued=state.runs_queued + 1, last_run_id=run_id)


def upcoming(database: Database | None, folder: Folder, now: float, times: int = 3) -> list[dict[str, Any]]:
    """Each schedule with its next times. A first time in the past was missed, and runs once the service is up."""
    stored: dict[str, _State] = {}
    if database:
        with database.read() as connection:
            stored = _stored(connection)
    found = []
    for job, schedule in _scheduled(folder).items():
        state = ahead = _current(job, stored.get(job), folder, now)
        planned: list[str] = []
        while ahead.next_at is not None and len(planned) < times:
            moment = datetime.fromtimestamp(ahead.next_at).astimezone(folder.settings.time_zone)
            planned.append(moment.isoformat(timespec="seconds"))
            ahead = _after(replace(ahead, runs_queued=ahead.runs_queued + 1), folder, max(ahead.next_at, now))
        runs_left = len(planned) if ahead.next_at is None else None
        if schedule.end_after and ahead.next_at is not None:
            runs_left = schedule.end_after - state.runs_queued
        written = schedule.model_dump(mode="json", exclude_none=True)
        shown = {"job": job, "schedule": written, "next": planned, "overdue": _is_due(state, now)}
        found.append(shown | {"runs_left": runs_left, "last_run_id": state.last_run_id})
    return found
