"""The plan of each kind of job."""

from replen_actors.base.tasks import Plan
from replen_actors.engine.context import Context
from replen_actors.jobs.activities.plan import drain
from replen_actors.jobs.calculate import (
    calculate,
)
from replen_actors.jobs.python import call_python


def plan_of(context: Context) -> Plan[None]:
    if context.claim.folder.settings.writes_store(context.claim.job):
        context.catalog.recover(context.lease)
    plans = {"calculate": calculate, "python": call_python, "replicate": _replicate, "activities": drain}
    yield from plans[context.claim.job.kind](context)


def _replicate(context: Context) -> Plan[None]:
    from replen_actors.jobs.replicate import replicate  # with it come the drivers, which no other job needs

    return replicate(context)
