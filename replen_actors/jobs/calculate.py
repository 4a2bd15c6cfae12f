"""The plan of a job that loads the input, calculates and publishes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from itertools import pairwise

from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Chunk, Plan, Stage, Task
from replen_actors.engine.context import Context
from replen_actors.errors import InputError
from replen_actors.jobs.calculation_tasks import Calculate, Splice, StoredOutput, StoredRange, files_for, lenders_among
from replen_actors.jobs.items import CHUNKS_PER_LINKED_JOB, all_items, items_in
from replen_actors.jobs.last_good_night import Baseline, baseline_of, overview_of
from replen_actors.jobs.load import load
from replen_actors.planning.guards.evidence import LINE_TABLES
from replen_actors.planning.night import Night, plan_night
from replen_actors.planning.pipeline import ItemRange
from replen_actors.planning.rules import Rules
from replen_actors.settings.jobs import CalculateJob
from replen_actors.store.item_ranges import Share
from replen_actors.store.manifest import Basis, DataFile, Manifest, Selection
from replen_actors.tables.inputs import HISTORIES, STOCK_ON_HAND

MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 250_000, 2_500_000


@dataclass(frozen=True)
class OnRay:
    """The pipeline's site in a run: the input is in the store, and linked jobs share the items by their weights."""

    context: Context
    inputs: Mapping[str, Manifest]
    work: Share
    output: StoredOutput
    least_rows: int = MIN_CHUNK_ROWS

    def stage_by_items(self, name: str, task_for: Callable[[ItemRange], Task]) -> Stage:
        job, lenders = self.context.claim.job, lenders_among(self.output.store, self.inputs)

        def task(part: Share) -> Calculate:
            files, interval = files_for(self.inputs, part.selection), job.item_counter_interval
            return Calculate(
                task_for(StoredRange(self.output.store, part.selection, files, part.rows, interval, lenders))
            )

        even = self.work.rows // (len(self.context.linked_jobs) * CHUNKS_PER_LINKED_JOB)
        chunk_rows = job.chunk_rows or min(max(even, self.least_rows), MAX_CHUNK_ROWS)
        return self.context.item_stage(name, self.work, chunk_rows, task)

    def stage(self, name: str, tasks: Sequence[Task]) -> Stage:
        return Stage(name, tuple(Chunk(Calculate(task), label="proposals") for task in tasks))


def calculate(context: Context) -> Plan[None]:
    """The new input and the results are published together, so a run that is stopped leaves both as they were."""
    claim, catalog, store = context.claim, context.catalog, context.catalog.store
    job, items, settings = context.job_as(CalculateJob), claim.options.items, claim.folder.settings
    current = catalog.current()
    kept: dict[str, Manifest] = {name: current.get(name, Manifest()) if items else Manifest() for name in job.tables}
    chosen_date = _chosen_work_date(context, [each for each in kept.values() if each.work_date])
    work_date = chosen_date or settings.today(claim.started_at)
    context.work_date = work_date.isoformat()
    Rules.resolve(settings, work_date, {})  # a bad formula is refused before anything is loaded

    loaded = yield from load(context, needs_ledger=True)
    inputs, baseline = loaded.inputs, baseline_of(catalog, current, context.damaged)
    work = items_in(context, inputs)
    if items and not work.rows:
        context.warnings.append(f"No item in the input matches the filter {items}.")
    stored_rows = {name: each.rows for name, each in current.items()}
    overview = replace(
        overview_of(store, inputs, checks_codes=not items), doubts=loaded.doubts, stored_rows=stored_rows
    )
    last = baseline.night if baseline else None
    night = Night(settings, work_date, not chosen_date, claim.options.allow_shrink, job.tables, not items, last)
    output = StoredOutput(
        store, tuple(kept.get("proposals", Manifest()).files), Selection(filters=(items,) if items else ())
    )
    site = OnRay(context, inputs | _figures_to_compare(baseline, inputs), work, output)
    passed = yield from plan_night(
        site,
        overview,
        night,
        context.warnings,
        lambda: replace(site, work=all_items(context, inputs) if items else work),
    )

    files = [file for parts in passed.results.parts.values() for file in parts]
    if items:
        files = yield from _splice(store, kept, files, items)
    held_by = catalog.held_by() | dict.fromkeys(loaded.changed, catalog.next_number())
    basis = Basis(
        context.lease.run_id, items, {name: held_by[name] for name in inputs}, passed.results.rules, passed.accepted
    )
    results: dict[str, Manifest] = {
        name: Manifest(
            (tuple(file for file in files if file.table == name),),
            work_date=work_date,
            bases=basis.on_top_of(kept[name].bases),
        )
        for name in job.tables
    }
    catalog.publish(context.lease, loaded.changed | results, context.clock(), passed.is_current)
    entries = sum(inputs[name].rows for name in HISTORIES if name in inputs)
    context.summary |= asdict(passed.results.summary)
    context.summary |= {"entries": entries, "store": store.uri, "tables": list(job.tables)}


def _figures_to_compare(baseline: Baseline | None, inputs: Mapping[str, Manifest]) -> dict[str, Manifest]:
    """The last good night's figures are read only if something that they were calculated from has gone or changed."""
    if not baseline or not baseline.figures:
        return {}
    for name in (*HISTORIES, STOCK_ON_HAND.name, *LINE_TABLES.values()):
        then, now = (tables.get(name, Manifest()).sources for tables in (baseline.inputs, inputs))
        if any(now.get(source) != each for source, each in then.items()):
            return {"item_quantities": baseline.figures}
    return {}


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
