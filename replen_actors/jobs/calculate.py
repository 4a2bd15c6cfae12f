"""The plan of a job that loads the input, calculates and publishes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import date
from functools import partial
from itertools import pairwise

import pyarrow as pa

from replen_actors.base.arrays import whole
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Chunk, Plan, Stage
from replen_actors.engine.context import Context
from replen_actors.errors import InputError
from replen_actors.ingest.checks.ledger_dates import late_locations, refuse_stale, review_trading
from replen_actors.ingest.checks.unknown_codes import TYPED, unknown_codes
from replen_actors.jobs.calculation_tasks import Calculate, Calculated, Splice, files_for
from replen_actors.jobs.items import CHUNKS_PER_LINKED_JOB, items_in, refuse_bad_filters
from replen_actors.jobs.load import load
from replen_actors.planning.rules import Rules
from replen_actors.store.files import read_file, read_rows
from replen_actors.store.index import trading_days_of, workload_of
from replen_actors.store.item_ranges import Share
from replen_actors.store.manifest import Basis, DataFile, Manifest, Selection
from replen_actors.tables.inputs import LEDGER, TABLES
from replen_actors.tables.results import add_up

MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 250_000, 2_500_000


def calculate(context: Context) -> Plan[None]:
    claim, store = context.claim, context.catalog.store
    job, items = claim.job, claim.options.items
    published = context.catalog.current() if items else {}
    chosen_date = _chosen_work_date(context, [published[name] for name in job.tables if name in published])
    work_date = chosen_date or claim.folder.settings.today(claim.started_at)
    context.work_date = work_date.isoformat()
    Rules.resolve(claim.folder.settings, work_date, {})  # a bad formula is refused before anything is loaded

    tables = yield from load(context, needs_ledger=True, vet=partial(refuse_bad_filters, context))
    inputs = {name: manifest for name, manifest in tables.items() if name in TABLES}
    rules = _rules(context, inputs, work_date, is_today=chosen_date is None)
    if bases := published.get("proposals", Manifest()).bases:  # what was posted since has closed open lines
        rules = replace(rules, ignored_until=bases[-1].rules.ignored_until)
    work = items_in(store, inputs, items)
    if items and not work.rows:
        context.warnings.append(f"No item in the input matches the filter {items}.")
    if not items:
        context.warnings += _unknown_codes(store, inputs, claim.folder.settings.defaults.replenish_from)

    def task(part: Share) -> Calculate:
        files = files_for(inputs, part.selection)
        return Calculate(store, part.selection, part.rows, files, rules, job.tables, job.item_counter_interval)

    even = work.rows // (len(context.linked_jobs) * CHUNKS_PER_LINKED_JOB)
    chunk_rows = job.chunk_rows or min(max(even, MIN_CHUNK_ROWS), MAX_CHUNK_ROWS)
    done: list[Calculated] = yield context.item_stage("calculating", work, chunk_rows, task)

    files = [file for chunk in done for file in chunk.files]
    if items:
        files = yield from _splice(store, {name: published.get(name, Manifest()) for name in job.tables}, files, items)
    held_by = context.catalog.held_by()
    basis = Basis(context.lease.run_id, items, {name: held_by[name] for name in inputs}, rules)
    results: dict[str, Manifest] = {
        name: Manifest(
            (tuple(file for file in files if file.table == name),),
            work_date=work_date,
            bases=basis.on_top_of(published.get(name, Manifest()).bases),
        )
        for name in job.tables
    }
    context.catalog.publish(context.lease, results, context.clock())
    context.summary |= asdict(add_up(chunk.summary for chunk in done))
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


def _rules(context: Context, inputs: Mapping[str, Manifest], work_date: date, is_today: bool) -> Rules:
    store, settings = context.catalog.store, context.claim.folder.settings
    trading = review_trading([trading_days_of(store, run) for run in inputs[LEDGER.name].runs], work_date)
    if is_today:
        refuse_stale(trading, work_date, settings.max_ledger_age_days, "--work-date")
    elif trading.last_posting_day is None:
        context.warnings.append(f"The ledger has no entry up to {work_date}.")
    closed_days = read_rows(store, "closed_days", inputs.get("closed_days", Manifest()).files)
    context.warnings += late_locations(trading, work_date, closed_days)
    return Rules.resolve(settings, work_date, trading.reported_until, None if is_today else trading.latest_day)


def _unknown_codes(store: Storage, inputs: Mapping[str, Manifest], default_warehouse: str | None) -> Iterator[str]:
    def runs(*names: str) -> list[tuple[DataFile, ...]]:
        return [run for name in names for run in inputs.get(name, Manifest()).runs]

    def typed(name: str) -> pa.Table:
        columns = [*TYPED[name], "source", "source_row"]
        parts = [read_file(store, file, columns=columns) for run in runs(name) for file in run]
        return pa.concat_tables(parts) if parts else pa.table({})

    traded_at = [whole(trading_days_of(store, run)["location_code"]).dictionary for run in runs(LEDGER.name)]
    known = {
        "items": [workload_of(store, run).items for run in runs(LEDGER.name, "items")],
        "locations": traded_at + [workload_of(store, run).items for run in runs("locations")],
    }
    return unknown_codes({name: typed(name) for name in TYPED}, known, default_warehouse)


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
