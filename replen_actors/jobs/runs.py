"""Runs as users see them."""

from statistics import median
from typing import Any

import sqlalchemy as sa

from replen_actors.errors import NotFound
from replen_actors.jobs.database import Database
from replen_actors.jobs.schema import attempts, runs
from replen_actors.statuses import Run


def _view(row: sa.Row, now: float) -> Run:
    seconds = None if row.started_at is None else round((row.ended_at or now) - row.started_at, 3)
    return {
        "run_id": row.id,
        "job": row.job,
        "status": row.status,
        "work_date": row.options.get("work_date"),
        "seconds": seconds,
        "error": row.error,
        "cause": row.cause,
        "queued_at": row.queued_at,
        "waited_seconds": round((row.started_at or row.ended_at or now) - row.queued_at, 3),
        "warnings": [],
        "linked_jobs": [],
        "stage": None,
        "summary": {},
        **row.report,
    }


def get_run(database: Database, run_id: str | None, now: float) -> Run:
    """One run with its ended attempts; the latest run by default."""
    query = sa.select(runs).order_by(runs.c.queued_at.desc()).limit(1)
    with database.read() as connection:
        row = connection.execute(query.where(runs.c.id == run_id) if run_id else query).first()
        if row is None:
            raise NotFound(f"There is no run '{run_id}'." if run_id else "Nothing has run yet. Try `replen run`.")
        shown = attempts.c["linked_job", "attempt", "status", "message", "ended_at"]
        log = connection.execute(sa.select(*shown).where(attempts.c.run_id == row.id).order_by(attempts.c.id))
        return _view(row, now) | {"attempt_log": [dict(each) for each in log.mappings()]}


def list_runs(database: Database, job: str | None, limit: int, now: float) -> list[Run]:
    query = sa.select(runs).order_by(runs.c.queued_at.desc()).limit(limit)
    with database.read() as connection:
        return [_view(row, now) for row in connection.execute(query.where(runs.c.job == job) if job else query)]


def statistics(database: Database, job: str | None) -> dict[str, dict[str, Any]]:
    """By job: counts by status, the median wait, and the median and slowest duration of finished runs."""
    query = sa.select(*runs.c["job", "status", "queued_at", "started_at", "ended_at"]).order_by(runs.c.job)
    by_job: dict[str, list[sa.Row]] = {}
    with database.read() as connection:
        for row in connection.execute(query.where(runs.c.job == job) if job else query):
            by_job.setdefault(row.job, []).append(row)

    def summarise(rows: list[sa.Row]) -> dict[str, Any]:
        statuses = [row.status for row in rows]
        waits = [row.started_at - row.queued_at for row in rows if row.started_at]
        durations = [row.ended_at - row.started_at for row in rows if row.status == "finished"]
        return {
            "counts": {status: statuses.count(status) for status in sorted(set(statuses))},
            "median_wait_seconds": round(median(waits), 3) if waits else None,
            "median_seconds": round(median(durations), 3) if durations else None,
            "slowest_seconds": round(max(durations), 3) if durations else None,
        }

    return {name: summarise(rows) for name, rows in by_job.items()}
