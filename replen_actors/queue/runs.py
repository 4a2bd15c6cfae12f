"""Look up runs, their timelines and their statistics, for the API, the console and the commands."""

from collections import Counter
from statistics import median
from typing import Any

import sqlalchemy as sa

from replen_actors.state.database import Database, query_on
from replen_actors.state.records import Run
from replen_actors.state.run_reader import IS_LISTED, read_run, run_of
from replen_actors.state.schema import queue, runs
from replen_actors.state.statuses import Status
from replen_actors.state.timeline import Span

_NEWEST = sa.select(runs).order_by(runs.c.number.desc())
_IS_LISTED = sa.text(IS_LISTED)


def get_run(database: Database, run_id: str | None, now: float) -> Run:
    """One run with its ended attempts. Without a `run_id` it is the latest that is listed."""
    with database.read() as connection:
        return read_run(query_on(connection), run_id, now)


def timeline(database: Database, run_id: str) -> dict[str, list[Span]]:
    """The chunks of each linked job that has had one. A journal has those of its steps."""
    query = sa.select(*runs.c["id", "job", "report"]).where((runs.c.id == run_id) | (runs.c.journal_id == run_id))
    lanes: dict[str, list[Span]] = {}
    with database.read() as connection:
        for row in connection.execute(query.order_by(runs.c.number)):
            for name, spans in row.report.get("timeline", {}).items():
                for span in spans:
                    lanes.setdefault(name if row.id == run_id else f"{row.job} {name}", []).append(Span(*span))
    return lanes


def list_runs(
    database: Database,
    job: str | None,
    limit: int,
    now: float,
    status: Status | None = None,
    before: str | None = None,
) -> list[Run]:
    """The runs, newest first. `before` keeps those that were queued before the run with that id."""
    query = _NEWEST.where(runs.c.job == job if job else _IS_LISTED)
    if status:
        query = query.where(runs.c.status == status)
    if before:
        query = query.where(runs.c.number < sa.select(runs.c.number).where(runs.c.id == before).scalar_subquery())
    return _read(database, query.limit(limit), now)


def unfinished_runs(database: Database, limit: int, now: float) -> list[Run]:
    """The runs in the queue. Those that have started come first."""
    query = sa.select(runs).where(runs.c.id.in_(sa.select(queue.c.run_id)), _IS_LISTED)
    return _read(database, query.order_by(runs.c.started_at.is_(None), runs.c.start_at).limit(limit), now)


def _read(database: Database, query: sa.Select, now: float) -> list[Run]:
    with database.read() as connection:
        return [run_of(query_on(connection), row, now) for row in connection.execute(query).mappings().all()]


def statistics(database: Database, job: str | None, latest: int | None = None) -> dict[str, dict[str, Any]]:
    """By job: counts by status, the median wait, and the median and slowest duration of finished runs."""
    query = sa.select(*runs.c["job", "status", "start_at", "started_at", "ended_at"])
    if latest:
        query = query.order_by(runs.c.number.desc()).limit(latest)
    by_job: dict[str, list[sa.Row]] = {}
    with database.read() as connection:
        for row in connection.execute(query.where(runs.c.job == job) if job else query):
            by_job.setdefault(row.job, []).append(row)

    def summarise(rows: list[sa.Row]) -> dict[str, Any]:
        waits = [row.started_at - row.start_at for row in rows if row.started_at]
        durations = [row.ended_at - row.started_at for row in rows if row.status == Status.FINISHED]
        return {
            "counts": dict(sorted(Counter(row.status for row in rows).items())),
            "median_wait_seconds": round(median(waits), 3) if waits else None,
            "median_seconds": round(median(durations), 3) if durations else None,
            "slowest_seconds": round(max(durations), 3) if durations else None,
        }

    return {name: summarise(rows) for name, rows in sorted(by_job.items())}
