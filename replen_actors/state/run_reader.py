"""Turn the state database's rows into a `Run`.

`replen status` would take ten times as long if it imported SQLAlchemy. So the SQL here is plain text that both SQLite
and PostgreSQL understand, and the caller supplies the function that executes it.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, cast

from replen_actors.errors import NotFound
from replen_actors.state.records import Attempt, Diagnostics, JournalStep, Report, Run
from replen_actors.state.statuses import Cause, Status

Query = Callable[[str, str | None], list[dict[str, Any]]]
"""Executes SQL with the given run id for `:run`, and returns the rows."""

# With IS NULL, SQLite would take the index on journal_id, and read every run.
IS_LISTED = "coalesce(journal_id, '') = '' AND job <> 'recalculate'"
"""A journal's steps and the many runs that serve `recalculate` are listed only under their own job."""
FAMILY = """WITH RECURSIVE family(id) AS (
    SELECT id FROM runs WHERE id = :run UNION ALL SELECT runs.id FROM runs JOIN family ON journal_id = family.id
) SELECT id FROM family"""
"""The ids of a run and, if it is a journal, of its steps at any depth."""
_ATTEMPTS = """SELECT linked_job, attempt, status, message, ended_at FROM attempts
    WHERE run_id IN (SELECT id FROM runs WHERE id = :run OR journal_id = :run) ORDER BY id"""


def read_run(query: Query, run_id: str | None, now: float) -> Run:
    """One run with its ended attempts. Without a `run_id` it is the latest that is listed."""
    rows = query(
        f"SELECT * FROM runs WHERE {'id = :run' if run_id else IS_LISTED} ORDER BY number DESC LIMIT 1", run_id
    )
    if not rows:
        raise NotFound(f"There is no run '{run_id}'." if run_id else "Nothing has run yet. Try `replen run`.")
    run = run_of(query, rows[0], now)
    run["warnings"] += notification_warnings(query, run["run_id"])
    run["attempt_log"] = cast(list[Attempt], query(_ATTEMPTS, run["run_id"]))
    return run


def run_of(query: Query, row: Mapping[Any, Any], now: float) -> Run:
    """The run in this row of the table `runs`, without its attempts."""
    report: Report = _decoded(row["report"])
    started_at, until = row["started_at"], row["ended_at"] or now
    run: Run = {
        "run_id": row["id"],
        "job": row["job"],
        "status": Status(row["status"]),
        "work_date": report.get("work_date", _decoded(row["options"]).get("work_date")),
        "seconds": None if started_at is None else round(until - started_at, 3),
        "error": row["error"],
        "cause": row["cause"] and Cause(row["cause"]),
        "queued_at": row["queued_at"],
        "queued_by": row["queued_by"],
        "journal_id": row["journal_id"],
        "waited_seconds": round(max((started_at or until) - row["start_at"], 0), 3),
        "warnings": report.get("warnings", []),
        "linked_jobs": report.get("linked_jobs", []),
        "stage": report.get("stage"),
        "summary": report.get("summary", {}),
        **cast(Diagnostics, {key: value for key, value in report.items() if key in Diagnostics.__annotations__}),
    }
    if row["kind"] == "journal":
        steps = query("SELECT * FROM runs WHERE journal_id = :run ORDER BY number", row["id"])
        _add_steps(run, [run_of(query, step, now) for step in steps])
    return run


def _decoded(column: Any) -> Any:
    return json.loads(column) if isinstance(column, str) else column  # SQLite gives JSON as text


def _add_steps(journal: Run, steps: list[Run]) -> None:
    """Show what a journal's steps report as if they were one run."""
    shown = ("job", "run_id", "status", "seconds", "error")
    journal["steps"] = [cast(JournalStep, {key: step.get(key) for key in shown}) for step in steps]
    journal["work_date"] = next((step["work_date"] for step in steps if step["work_date"]), None)
    for step in steps:
        journal["warnings"] += step["warnings"]
        journal["linked_jobs"] += step["linked_jobs"]
        journal["summary"] |= step["summary"]
        journal["stage"] = (stage := step["stage"]) and {**stage, "name": f"{step['job']}: {stage['name']}"}
    if subjobs := {name: counts for step in steps for name, counts in step["summary"].get("subjobs", {}).items()}:
        journal["summary"]["subjobs"] = subjobs


def notification_warnings(query: Query, run_id: str) -> list[str]:
    """A warning for each notification of the run, or of its steps, whose last attempt failed."""
    failed = query(f"SELECT * FROM notifications WHERE run_id IN ({FAMILY}) AND error IS NOT NULL ORDER BY id", run_id)
    return [
        f"{row['error']} "
        + ("It will be tried again." if row["due_at"] else f"Given up after {row['attempts']} attempts.")
        for row in failed
    ]
