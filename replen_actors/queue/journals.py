"""A journal runs its jobs in order. It has no master: all its state is in the queue, so no crash can lose its place."""

from pathlib import Path

import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.queue.manager import add, stop
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import Journal, RunOptions
from replen_actors.settings.queued import for_run
from replen_actors.state.lease import end_run, update_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.records import JournalStep, Report
from replen_actors.state.schema import runs
from replen_actors.state.statuses import Cause, Status


def advance(connection: sa.Connection, entry: sa.Row, path: Path, has_step: bool, now: float) -> bool:
    """Queue a running journal's next step, or end the journal. Returns whether it did either."""
    report: Report = entry.report
    times_out_at = report.get("times_out_at")
    is_late = bool(times_out_at and now > times_out_at and not entry.cancelled)
    if has_step and not (is_late and stop(connection, report["steps"][-1]["run_id"], now)):
        return False
    steps = [_as_it_ended(connection, step) for step in report.get("steps", [])]
    try:
        folder = for_run(path, entry.settings, entry.job)
        job = folder.settings.job(entry.job)
        assert isinstance(job, Journal)
        times_out_at = entry.started_at + job.timeout_min * 60 if job.timeout_min else None
        if not (outcome := _outcome(job, steps, entry.cancelled, is_late)):
            steps.append(_queue_step(connection, entry, folder, job.jobs[len(steps)], now))
    except InputError as error:
        outcome = Outcome(Status.ERROR, str(error), Cause.BAD_INPUT)
    update_run(connection, entry.id, report=Report(steps=steps, times_out_at=times_out_at))
    if outcome:
        end_run(connection, entry.id, outcome, now)
    return True


def _as_it_ended(connection: sa.Connection, step: JournalStep) -> JournalStep:
    run = connection.execute(sa.select(*runs.c["status", "error", "cause"]).where(runs.c.id == step["run_id"])).one()
    return {**step, "status": run.status, "error": run.error, "cause": run.cause}


def _outcome(job: Journal, steps: list[JournalStep], is_cancelled: bool, is_late: bool) -> Outcome | None:
    """How the journal ends after these steps, or None if it goes on."""
    failed = [step for step in steps if step["status"] != Status.FINISHED]
    all_ran = len(steps) == len(job.jobs)
    if all_ran and not failed:
        return Outcome(Status.FINISHED)
    if is_late:
        return Outcome.timed_out(job.timeout_min)
    if is_cancelled or (failed and failed[0]["status"] == Status.CANCELLED and not job.continue_on_error):
        return Outcome(Status.CANCELLED)
    if all_ran or (failed and not job.continue_on_error):
        why = "\n".join(f"Step {step['job']}: {step['error'] or step['status']}" for step in failed)
        return Outcome(
            Status.TIMED_OUT if failed[0]["status"] == Status.TIMED_OUT else Status.ERROR, why, failed[0]["cause"]
        )
    return None


def _queue_step(connection: sa.Connection, entry: sa.Row, folder: Folder, name: str, now: float) -> JournalStep:
    settings, options = folder.settings, RunOptions.model_validate(entry.options)
    shared = {"start_at": None, "priority": entry.priority, "group": options.group or settings.job(entry.job).group}
    options = settings.usable(name, options).model_copy(update=shared)
    run_id = add(connection, folder, name, options, now, entry.owner, journal_id=entry.id)
    return {"job": name, "run_id": run_id, "status": Status.READY}
