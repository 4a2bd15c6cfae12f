"""Runs as users see them."""

from statistics import median
from typing import Any

import sqlalchemy as sa

from replen_actors.errors import NotFound
from replen_actors.settings.activities import RECALCULATE
from replen_actors.state.database import Database
from replen_actors.state.outbox import notification_warnings
from replen_actors.state.schema import IS_NO_STEP, attempts, queue, runs
from replen_actors.state.statuses import Run
from replen_actors.state.timeline import Span

_NEWEST = sa.select(runs).order_by(runs.c.queued_at.desc())
# With IS NULL, SQLite would take the index on journal_id, and read every run.
_IS_LISTED = IS_NO_STEP & (runs.c.job != RECALCULATE)
"""A journal's steps and the many runs that serve `recalculate` are listed only under their own job."""


def _view(connection: sa.Connection, row: sa.Row, now: float) -> Run:
    seconds = None if row.started_at is None else round((row.ended_at or now) - row.started_at, 3)
    report = {key: value for key, value in row.report.items() if key != "timeline"}
    return {
        "run_id": row.id,
        "job": row.job,
        "status": row.status,
        "work_date": row.options.get("work_date"),
        "seconds": seconds,
        "error": row.error,
        "cause": row.cause,
        "queued_at": row.queued_at,
        "queued_by": row.queued_by,
        "journal_id": row.journal_id,
        "waited_seconds": round(max((row.started_at or row.ended_at or now) - row.start_at, 0), 3),
        "warnings": [],
        "linked_jobs": [],
        "stage": None,
        "summary": {},
        **(_as_one(connection, row, now) if row.kind == "journal" else report),
    }


def _as_one(connection: sa.Connection, journal: sa.Row, now: float) -> Run:
    """What a journal's steps have to say, as if they were one run."""
    query = sa.select(runs).where(runs.c.journal_id == journal.id).order_by(runs.c.queued_at)
    steps = [_view(connection, row, now) for row in connection.execute(query).all()]
    moved = {name: counts for step in steps for name, counts in step["summary"].get("subjobs", {}).items()}
    subjobs = {"subjobs": moved} if moved else {}
    stage = steps[-1]["stage"] if steps else None
    return {
        "steps": [{key: step[key] for key in ("job", "run_id", "status", "seconds", "error")} for step in steps],
        "work_date": next((step["work_date"] for step in steps if step["work_date"]), None),
        "warnings": [warning for step in steps for warning in step["warnings"]],
        "linked_jobs": [linked for step in steps for linked in step["linked_jobs"]],
        "stage": stage and stage | {"name": f"{steps[-1]['job']}: {stage['name']}"},
        "summary": {key: value for step in steps for key, value in step["summary"].items()} | subjobs,
    }


def get_run(database: Database, run_id: str | None, now: float) -> Run:
    """One run with its ended attempts; by default the latest that is listed."""
    chosen = runs.c.id == run_id if run_id else _IS_LISTED
    with database.read() as connection:
        row = connection.execute(_NEWEST.where(chosen).limit(1)).first()
        if row is None:
            raise NotFound(f"There is no run '{run_id}'." if run_id else "Nothing has run yet. Try `replen run`.")
        run = _view(connection, row, now)
        own = attempts.c.run_id.in_([row.id, *(step["run_id"] for step in run.get("steps", []))])
        shown = attempts.c["linked_job", "attempt", "status", "message", "ended_at"]
        log = connection.execute(sa.select(*shown).where(own).order_by(attempts.c.id))
        run["warnings"] = [*run["warnings"], *notification_warnings(connection, row.id)]
        return run | {"attempt_log": [dict(each) for each in log.mappings()]}


def timeline(database: Database, run_id: str) -> dict[str, list[Span]]:
    """The chunks of each linked job that has had one. A journal has those of its steps."""
    query = sa.select(*runs.c["id", "job", "report"]).where((runs.c.id == run_id) | (runs.c.journal_id == run_id))
    lanes: dict[str, list[Span]] = {}
    with database.read() as connection:
        for row in connection.execute(query.order_by(runs.c.queued_at)):
            for name, spans in row.report.get("timeline", {}).items():
                for span in spans:
                    lanes.setdefault(name if row.id == run_id else f"{row.job} {name}", []).append(Span(*span))
    return lanes


def list_runs(
    database: Database, job: str | None, limit: int, now: float, status: str | None = None, before: float | None = None
) -> list[Run]:
    """Newest first. `before` is a `queued_at`."""
    query = _NEWEST.where(runs.c.job == job if job else _IS_LISTED)
    if status:
        query = query.where(runs.c.status == status)
    if before is not None:
        query = query.where(runs.c.queued_at < before)
    return _views(database, query.limit(limit), now)


def unfinished_runs(database: Database, limit: int, now: float) -> list[Run]:
    """Those that have started come first."""
    query = sa.select(runs).where(runs.c.id.in_(sa.select(queue.c.run_id)), _IS_LISTED)
    return _views(database, query.order_by(runs.c.started_at.is_(None), runs.c.start_at).limit(limit), now)


def _views(database: Database, query: sa.Select, now: float) -> list[Run]:
    with database.read() as connection:
        return [_view(connection, row, now) for row in connection.execute(query).all()]


def statistics(database: Database, job: str | None, latest: int | None = None) -> dict[str, dict[str, Any]]:
    """By job: counts by status, the median wait, and the median and slowest duration of finished runs."""
    query = sa.select(*runs.c["job", "status", "start_at", "started_at", "ended_at"])
    if latest:
        query = query.order_by(runs.c.queued_at.desc()).limit(latest)
    by_job: dict[str, list[sa.Row]] = {}
    with database.read() as connection:
        for row in connection.execute(query.where(runs.c.job == job) if job else query):
            by_job.setdefault(row.job, []).append(row)

    def summarise(rows: list[sa.Row]) -> dict[str, Any]:
        statuses = [row.status for row in rows]
        waits = [row.started_at - row.start_at for row in rows if row.started_at]
        durations = [row.ended_at - row.started_at for row in rows if row.status == "finished"]
        return {
            "counts": {status: statuses.count(status) for status in sorted(set(statuses))},
            "median_wait_seconds": round(median(waits), 3) if waits else None,
            "median_seconds": round(median(durations), 3) if durations else None,
            "slowest_seconds": round(max(durations), 3) if durations else None,
        }

    return {name: summarise(rows) for name, rows in sorted(by_job.items())}
