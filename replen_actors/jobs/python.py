"""The plan of a job that calls a user's function."""

from replen_actors.base.tasks import Chunk, Plan, Stage
from replen_actors.engine.context import Context
from replen_actors.jobs.items import CHUNKS_PER_LINKED_JOB, items_in
from replen_actors.jobs.load import load
from replen_actors.jobs.user_code import CallFunction
from replen_actors.planning.guards.findings import Verdicts
from replen_actors.planning.guards.table_sizes import shrunk_ledger, shrunk_tables
from replen_actors.queue.manager import STORE
from replen_actors.settings.jobs import PythonJob
from replen_actors.store.item_ranges import Share


def call_python(context: Context) -> Plan[None]:
    """Call the job's function once, or with `linked_jobs` once for each chunk of items."""
    claim, job = context.claim, context.job_as(PythonJob)

    def call(items: tuple[str, ...] | None) -> CallFunction:
        return CallFunction(str(claim.folder.path), job.call, job.arguments(claim.options.args), items)

    if not job.works_on_items:
        yield Stage("running", (Chunk(call(None), 0, label=job.call),), ("",))
        return
    loaded = yield from load(context, needs_ledger=False)
    found = items_in(context, loaded.inputs, also="items")
    if not claim.options.allow_shrink:
        before, now = ({name: each.rows for name, each in tables.items()} for tables in (loaded.before, loaded.inputs))
        shrunk = [*shrunk_ledger(before, now), *shrunk_tables(before, now)]
        Verdicts(context.warnings, accepted=(), may_stop=True, how_to_accept="--allow-shrink").settle(shrunk)
    if loaded.changed:
        context.catalog.publish(context.lease, loaded.changed, context.clock())
    context.lease.let_go(STORE)
    work = Share(found.selection, found.work.by_count(), found.filter)
    even = max(work.rows // (len(context.linked_jobs) * CHUNKS_PER_LINKED_JOB), 1)
    size = job.chunk_rows or min(even, job.item_counter_interval or even)
    yield context.item_stage("running", work, size, lambda part: call(tuple(part.work.items.to_pylist())))
    context.summary["items"] = work.rows
