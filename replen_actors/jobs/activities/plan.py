"""The plan of a job that drains activities."""

import time
from contextlib import closing
from dataclasses import dataclass, field

import sqlalchemy as sa

from replen_actors.base.tasks import Chunk, Plan, Progress, Stage
from replen_actors.engine.context import Context
from replen_actors.errors import InputError
from replen_actors.jobs.activities import claims
from replen_actors.jobs.activities.schema import UNFINISHED, activities, results
from replen_actors.jobs.activities.worker import Worker
from replen_actors.settings.activities import RECALCULATE
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import ActivitiesJob
from replen_actors.state.database import Database
from replen_actors.state.statuses import Status

_STRETCH_SEC = 1
_POLL_SEC = 0.1


@dataclass(frozen=True)
class Drain:
    """One worker's task. It goes on until no other worker holds a claim, as it may have to take that over."""

    folder: Folder = field(repr=False)
    kind: str
    last_id: int
    run_id: str
    number: int

    def run(self, progress: Progress) -> None:
        kinds = self.folder.settings.activities
        due = activities.c.status.in_((Status.READY, Status.RUNNING)) & (activities.c.kind == self.kind)
        any_due = sa.select(activities.c.id).where(due, activities.c.id <= self.last_id).limit(1)
        with closing(Database.existing(self.folder)) as database:
            worker = Worker(database, str(self.folder.path), self.kind, lambda: progress(0))
            while True:
                claims.take_back(database, kinds, time.time())
                has_more = worker.work(kinds[self.kind], _STRETCH_SEC, self.last_id)
                progress(0)
                if not has_more:
                    with database.read() as connection:
                        if connection.scalar(any_due) is None:
                            return
                    time.sleep(_POLL_SEC)


def drain(context: Context) -> Plan[None]:
    """Serve the activities that were queued before the run started, and sum up how they ended."""
    claim, database, kind = context.claim, context.catalog.database, context.job_as(ActivitiesJob).activity
    if kind == RECALCULATE:
        raise InputError(f"The service serves {kind} as it arrives, so job {claim.job_name} has nothing to drain.")
    ours = (activities.c.kind == kind) & activities.c.status.in_(UNFINISHED)
    # The cut-off is the run's start, so that a master that takes over chooses the same activities.
    waiting = sa.select(sa.func.max(activities.c.id), sa.func.count()).where(
        ours, activities.c.queued_at <= claim.started_at
    )
    with database.read() as connection:
        last_id, number = connection.execute(waiting).one()
    workers = range(min(len(context.linked_jobs), number))
    chunks = tuple(Chunk(Drain(claim.folder, kind, last_id, claim.run_id, n), n, label=kind) for n in workers)
    yield Stage("draining", chunks, ("",) * len(context.linked_jobs))

    since = (results.c.ended_at >= claim.started_at) & (results.c.queued_at <= claim.started_at)
    ended = sa.select(results.c.status, sa.func.count()).where(since, results.c.kind == kind).group_by(results.c.status)
    with database.read() as connection:
        tally = {Status.FINISHED: 0, Status.ERROR: 0} | {status: count for status, count in connection.execute(ended)}
        left = connection.execute(waiting).one()[1]
    context.summary["activities"] = tally
    if tally[Status.ERROR]:
        context.warnings.append(f"{tally['error']:,} of {kind} failed. `replen activities` shows why.")
    if left:
        context.warnings.append(f"{left:,} of {kind} were left behind activities of another kind with the same key.")
    while claims.forget_old(database, claim.folder.settings.keep_days, context.clock()):
        pass
