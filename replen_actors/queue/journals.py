"""A journal runs its jobs in order. It has no master: all its state is in the queue, so no crash can lose its place."""

from pathlib import Path

import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.queue.manager import add, stop
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import Journal, RunOptions
from replen_actors.settings.queued import for_run
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import runs


def advance(connection: sa.Connection, entry: sa.Row, path: Path, has_step: bool, now: float) -> bool:
    """Queue a running journal's next step, or end the journal. Returns whether it did either."""
    times_out_at = entry.report.get("times_out_at")
    is_late = bool(times_out_at and now > times_out_at and not entry.cancelled)
    if has_step and not (is_late and stop(connection, entry.report["steps"][-1]["run_id"], now)):
        return False
    steps = [_as_it_ended(connection, step) for step in entry.report.get("steps", [])]
    try:
        folder = for_run(path, entry.settings, entry.job)
        job = folder.settings.job(entry.job)
        assert isinstance(job, Journal)
        times_out_at = entry.started_at + job.timeout_min * 60 if job.timeout_min else None
        if not (outcome := _outcome(job, steps, entry.cancelled, is_late)):
            steps.append(_queue_step(connection, entry, folder, job.jobs[len(steps)], now))
    except InputError as error:
        outcome = Outcome("error", str(error), "bad_input")
    report = {"steps": steps, "times_out_at": times_out_at}
    connection.execute(runs.update().where(runs.c.id == entry.id), {"report": report})
    if outcome:
        end_run(connection, entry.id, outcome, now)
    return True


def _as_it_ended(connection: sa.Connection, step: dict[str, str]) -> dict[str, str]:
    query = sa.select(*runs.c["status", "error", "cause"]).where(runs.c.id == step["run_id"])
    return step | dict(connection.execute(query).mappings().one())


def _outcome(job: Journal, steps: list[dict[str, str]], is_cancelled: bool, is_late: bool) -> Outcome | None:
    failed = [step for step in steps if step["status"] != "finished"]
    is_through = len(steps) == len(job.jobs)
    if is_through and not failed:
        return Outcome("finished")
    if is_late:
        return Outcome.timed_out(job.timeout_min)
    if is_cancelled or (failed and failed[0]["status"] == "cancelled" and not job.continue_on_error):
        return Outcome("cancelled")
    if is_through or (failed and not job.continue_on_error):
        why = "\n".join(f"Step {step['job']}: {step['error'] or step['status']}" for step in failed)
        return Outcome("timed_out" if failed[0]["status"] == "timed_out" else "error", why, failed[0]["cause"])
    return None


def _queue_step(connection: sa.Connection, entry: sa.Row, folder: Folder, name: str, now: float) -> dict[str, str]:
    settings, options = folder.settings, RunOptions.model_validate(entry.options)
    shared = {"start_at": None, "priority": entry.priority, "group": options.group or settings.job(entry.job).group}
    options = settings.usable(name, options).model_copy(update=shared)
    run_id = add(connection, folder, name, options, now, entry.owner, journal_id=entry.id)
    return {"job": name, "run_id": run_id, "status": "ready"}
