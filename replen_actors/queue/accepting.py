"""Accept the input that stopped a run, by queueing the same run again with `allow_shrink`."""

import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.queue import manager
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.database import Database
from replen_actors.state.schema import IS_NO_STEP, runs
from replen_actors.state.statuses import Cause


def can_accept(database: Database, run_id: str) -> bool:
    with database.read() as connection:
        return _run_to_repeat(connection, run_id) is not None


def accept(database: Database, folder: Folder, run_id: str, now: float, user: str | None) -> str:
    """Returns the id of the new run. However often a run is accepted, there is one new run."""
    key = f"accepts:{run_id}"  # a caller's own key always has a space, so it cannot be this one
    with database.write() as connection:
        if accepted := connection.scalar(sa.select(runs.c.id).where(runs.c.idempotency_key == key)):
            return accepted
        if not (run := _run_to_repeat(connection, run_id)):
            raise InputError("Only a job's latest run can be accepted, and only if doubtful input stopped it.")
        options = RunOptions.model_validate(run.options | {"allow_shrink": True, "start_at": None})
        return manager.add(connection, folder, run.job, options, now, None, key, user)


def _run_to_repeat(connection: sa.Connection, run_id: str) -> sa.Row | None:
    """The stopped run, or for a step its whole journal. After a later run of the job, what it found is out of date."""
    run = connection.execute(sa.select(runs).where(runs.c.id == run_id)).first()
    if run is None or run.cause != Cause.DOUBTFUL_INPUT or run.options.get("allow_shrink"):
        return None
    while run.journal_id:
        run = connection.execute(sa.select(runs).where(runs.c.id == run.journal_id)).one()
    later = sa.select(runs.c.id).where(runs.c.job == run.job, runs.c.number > run.number, IS_NO_STEP)
    return None if connection.execute(later.limit(1)).first() else run
