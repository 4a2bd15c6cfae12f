"""Joins each kind of job to its plan."""

from replen_actors.base.tasks import Plan
from replen_actors.engine.context import Context
from replen_actors.jobs.activities.plan import drain
from replen_actors.jobs.backtest import backtest
from replen_actors.jobs.calculate import calculate
from replen_actors.jobs.python import call_python
from replen_actors.jobs.repair import repairing
from replen_actors.settings.jobs import JobKind


def _replicate(context: Context) -> Plan[None]:
    from replen_actors.jobs.replicate import replicate  # it imports database drivers, which no other job needs

    return replicate(context)


PLANS = {
    JobKind.CALCULATE: calculate,
    JobKind.PYTHON: call_python,
    JobKind.REPLICATE: _replicate,
    JobKind.ACTIVITIES: drain,
    JobKind.BACKTEST: backtest,
}


def plan_of(context: Context) -> Plan[None]:
    """The plan of the run's job. One that writes the store first completes any publication that was cut short."""
    plan = PLANS[context.claim.job.kind]
    if not context.claim.folder.settings.writes_store(context.claim.job):
        return (yield from plan(context))
    context.catalog.store.require_room()
    context.catalog.database.reserve_room()
    context.catalog.recover(context.lease)
    return (yield from repairing(context, plan))
