"""The plan of a job that loads the input, calculates and publishes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import partial
from itertools import pairwise

import pyarrow as pa

from replen_actors.base.arrays import whole
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Chunk, Plan, Stage, Task
from replen_actors.engine.context import Context
from replen_actors.errors import InputError
from replen_actors.ingest.checks.unknown_codes import TYPED
from replen_actors.jobs.calculation_tasks import Calculate, Splice, StoredOutput, StoredRange, files_for
from replen_actors.jobs.items import CHUNKS_PER_LINKED_JOB, items_in, refuse_bad_filters
from replen_actors.jobs.load import load
from replen_actors.planning.input_check import InputOverview, check_input
from replen_actors.planning.pipeline import ItemRange, plan_calculation
from replen_actors.planning.rules import Rules
from replen_actors.settings.jobs import CalculateJob
from replen_actors.store.files import read_file, read_rows
from replen_actors.store.index import trading_days_of, workload_of
from replen_actors.store.item_ranges import Share
from replen_actors.store.manifest import Basis, DataFile, Manifest, Selection
from replen_actors.tables.inputs import LEDGER, TABLES

MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 250_000, 2_500_000


@dataclass(frozen=True)
class _OnRay:
    """The pipeline's site in a run: the input is in the store, and linked jobs share the items by their weights."""

    context: Context
    inputs: Mapping[str, Manifest]
    work: Share
    output: StoredOutput

    def stage_by_items(self, name: str, task_for: Callable[[ItemRange], Task]) -> Stage:
        job = self.context.claim.job

        def task(part: Share) -> Calculate:
            files, interval = files_for(self.inputs, part.selection), job.item_counter_interval
            return Calculate(task_for(StoredRange(self.output.store, part.selection, files, part.rows, interval)))

        even = self.work.rows // (len(self.context.linked_jobs) * CHUNKS_PER_LINKED_JOB)
        chunk_rows = job.chunk_rows or min(max(even, MIN_CHUNK_ROWS), MAX_CHUNK_ROWS)
        return self.context.item_stage(name, self.work, chunk_rows, task)

    def stage(self, name: str, tasks: Sequence[Task]) -> Stage:
        return Stage(name, tuple(Chunk(Calculate(task), label="proposals") for task in tasks))


def calculate(context: Context) -> Plan[None]:
    claim, store = context.claim, context.catalog.store
    job, items = context.job_as(CalculateJob), claim.options.items
    published = context.catalog.current() if items else {}
    chosen_date = _chosen_work_date(context, [published[name] for name in job.tables if name in published])
    work_date = chosen_date or claim.folder.settings.today(claim.started_at)
    context.work_date = work_date.isoformat()
    Rules.resolve(claim.folder.settings, work_date, {})  # a bad formula is refused before anything is loaded

    tables = yield from load(context, needs_ledger=True, vet=partial(refuse_bad_filters, context))
    inputs = {name: manifest for name, manifest in tables.items() if name in TABLES}
    overview, date_option = _overview(store, inputs, checks_codes=not items), None if chosen_date else "--work-date"
    rules, warnings = check_input(overview, claim.folder.settings, work_date, date_option)
    context.warnings += warnings
    if bases := published.get("proposals", Manifest()).bases:  # a few items are calculated as the others were
        rules = replace(rules, ignored_until=bases[-1].rules.ignored_until, pooled=bases[-1].rules.pooled)
    work = items_in(store, inputs, items)
    if items and not work.rows:
        context.warnings.append(f"No item in the input matches the filter {items}.")

    done = yield from plan_calculation(_OnRay(context, inputs, work, StoredOutput(store)), rules, job.tables)

    files = [file for parts in done.parts.values() for file in parts]
    if items:
        files = yield from _splice(store, {name: published.get(name, Manifest()) for name in job.tables}, files, items)
    held_by = context.catalog.held_by()
    basis = Basis(context.lease.run_id, items, {name: held_by[name] for name in inputs}, done.rules)
    results: dict[str, Manifest] = {
        name: Manifest(
            (tuple(file for file in files if file.table == name),),
            work_date=work_date,
            bases=basis.on_top_of(published.get(name, Manifest()).bases),
        )
        for name in job.tables
    }
    context.catalog.publish(context.lease, results, context.clock())
    context.summary |= asdict(done.summary)
    context.summary |= {"entries": inputs[LEDGER.name].rows, "store": store.uri, "tables": list(job.tables)}


def _chosen_work_date(context: Context, published: Sequence[Manifest]) -> date | None:
    chosen = context.claim.options.work_date
    if len(dates := {str(manifest.work_date) for manifest in published}) > 1:
        raise InputError(
            f"The result tables are of different work dates ({', '.join(sorted(dates))}), so --items cannot calculate "
            "a part of them. Run all items."
        )
    kept = published[0].work_date if published else chosen
    if chosen and chosen != kept:
        raise InputError(
            f"The other items keep their rows of {kept}, so --items cannot calculate "
            f"{chosen}. Leave out --work-date, or run all items."
        )
    return kept


def _overview(store: Storage, inputs: Mapping[str, Manifest], checks_codes: bool) -> InputOverview:
    """From the files' indexes and a few small tables. A run of a few items must be quick, and checks no codes."""

    def sets_of(*names: str) -> list[tuple[DataFile, ...]]:
        return [files for name in names for files in inputs.get(name, Manifest()).sorted_sets]

    def typed_codes(name: str) -> pa.Table:
        columns = [*TYPED[name], "source", "source_row"]
        parts = [read_file(store, file, columns=columns) for files in sets_of(name) for file in files]
        return pa.concat_tables(parts) if parts else pa.table({})

    days = [trading_days_of(store, files) for files in sets_of(LEDGER.name)]
    tables = {"closed_days": read_rows(store, "closed_days", inputs.get("closed_days", Manifest()).files)}
    if not checks_codes:
        return InputOverview(days, tables, {})
    traded_at = [whole(each["location_code"]).dictionary for each in days]
    known = {
        "items": [workload_of(store, files).items for files in sets_of(LEDGER.name, "items")],
        "locations": traded_at + [workload_of(store, files).items for files in sets_of("locations")],
    }
    return InputOverview(days, tables | {name: typed_codes(name) for name in TYPED}, known)


def _splice(
    store: Storage, published: Mapping[str, Manifest], new: Sequence[DataFile], items: str
) -> Plan[list[DataFile]]:
    """Work the new rows into the published files, so that repeated runs do not add ever more files."""
    recalculated, tasks = Selection(filters=(items,)), []
    untouched: list[DataFile] = []
    for table, manifest in published.items():
        old = sorted(manifest.files, key=lambda file: file.first)
        fresh = Manifest((tuple(file for file in new if file.table == table),))
        if not old:
            untouched += fresh.files
        for file, (start, stop) in zip(old, pairwise(["", *(file.first for file in old[1:]), None]), strict=False):
            own = Selection(start or "", stop)
            if (arriving := fresh.touching(own)) or recalculated.may_touch(file.first, file.last):
                tasks.append(Splice(store, file, recalculated, arriving, own))
            else:
                untouched.append(file)
    written = yield Stage("publishing", tuple(Chunk(task, label=task.published.table) for task in tasks))
    return [*untouched, *filter(None, written)]
