"""How the planning pipeline reads its input from the store and writes its results there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from replen_actors.base.arrays import is_any, numbers, sort_rows, whole
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Progress, Task
from replen_actors.ingest.drop_shipments import set_drop_shipments_apart
from replen_actors.ingest.sales_history import as_ledger_entries
from replen_actors.planning.guards.evidence import COMPARED_FIGURES
from replen_actors.planning.pipeline import Calculated, ItemInput
from replen_actors.store.files import put_aside, read_aside, read_file, read_rows, selected, write_file
from replen_actors.store.manifest import EVERYTHING, DataFile, Manifest, Selection
from replen_actors.tables.inputs import HISTORIES, LEDGER, TABLES
from replen_actors.tables.schemas import ORDERS

MAX_ROWS_IN_MEMORY = 8_000_000
_NO_ITEM = Selection(stop="\0")


def _selections(table: str, items: Selection) -> list[Selection]:
    """The rows of a table that the calculation of these items needs."""
    if ORDERS[table][0] != "item_no":
        return [EVERYTHING]
    if table in TABLES and TABLES[table].has_general_rows:
        return [_NO_ITEM, replace(items, start=items.start or "\0")]
    return [items]


@dataclass(frozen=True)
class StoredRange:
    """A range of items, and the stored files that hold their input."""

    store: Storage
    items: Selection
    files: tuple[DataFile, ...]
    rows: int = 0
    item_counter_interval: int = 0
    lenders: tuple[DataFile, ...] = ()
    """All input files, if some item is like another. Otherwise a location's like is within the range."""

    def read(self, progress: Progress) -> ItemInput:
        # This imports Numba. The master makes these ranges, and has no use for it.
        from replen_actors.planning.inventory.entries import COLUMNS, daily_totals

        ledger = []
        for file in (each for each in self.files if each.table in HISTORIES):
            columns = (*COLUMNS, "drop_shipment") if file.has_drop_shipments else COLUMNS
            rows = read_file(self.store, file, self.items, columns if file.table == LEDGER.name else None)
            if block := set_drop_shipments_apart(as_ledger_entries(file.table, rows)).select(COLUMNS):
                ledger.append(daily_totals(block) if self.rows > MAX_ROWS_IN_MEMORY else block)
            progress(0)
        tables = {name: self._read_table(name) for name in TABLES if name not in HISTORIES}
        if last_night := [file for file in self.files if file.table == "item_quantities"]:
            parts = (read_file(self.store, file, self.items, COMPARED_FIGURES) for file in last_night)
            tables["item_quantities"] = pa.concat_tables(parts).combine_chunks()
        return ItemInput(ledger, tables, self.item_counter_interval, self._read_items)

    def _read_items(self, codes: Sequence[str]) -> ItemInput:
        items = Selection(among=tuple(codes))
        files = tuple(file for file in self.lenders or self.files if file.table in TABLES and _is_needed(file, items))
        return StoredRange(self.store, items, files, self.rows).read(lambda items_done: None)

    def _read_table(self, table: str) -> pa.Table:
        own = [file for file in self.files if file.table == table]
        parts = [read_rows(self.store, table, own, each) for each in _selections(table, self.items)]
        return pa.concat_tables(parts).combine_chunks() if own else parts[0]


def _is_needed(file: DataFile, items: Selection) -> bool:
    return any(each.may_touch(file.first, file.last) for each in _selections(file.table, items))


def lenders_among(store: Storage, inputs: Mapping[str, Manifest]) -> tuple[DataFile, ...]:
    """What `StoredRange.lenders` must hold."""
    likes = (read_file(store, file, columns=["like_item"]) for file in inputs.get("parameters", Manifest()).files)
    has_likes = any(not is_any(rows["like_item"], "").all() for rows in likes)
    return tuple(file for each in inputs.values() for file in each.files) if has_likes else ()


def files_for(inputs: Mapping[str, Manifest], items: Selection) -> tuple[DataFile, ...]:
    found = (file for name in inputs for each in _selections(name, items) for file in inputs[name].touching(each))
    return tuple(dict.fromkeys(found))


@dataclass(frozen=True)
class StoredOutput:
    """The pipeline's output. A part of a result is a data file."""

    store: Storage
    published: tuple[DataFile, ...] = ()
    recalculated: Selection = EVERYTHING
    """For a run of a few items: the published proposals, and those items."""

    def write(self, table: str, rows: pa.Table) -> DataFile:
        return write_file(self.store, table, rows)

    def put_aside(self, rows: pa.Table) -> str:
        return put_aside(self.store, "proposals", [rows])

    def take_up(self, aside: str) -> pa.Table:
        return read_aside(self.store, aside)

    def other_proposals(self) -> pa.Table:
        rows = read_rows(self.store, "proposals", self.published)
        return _without(rows.filter(is_any(rows["kind"], "purchase")), self.recalculated)


def _without(rows: pa.Table, items: Selection) -> pa.Table:
    codes = whole(rows["item_no"])
    return rows.filter(~selected(items, codes.dictionary).take(numbers(codes)))


@dataclass(frozen=True)
class Calculate:
    """Any task of the pipeline. Its result is declared to hold data files, so that the engine can record it."""

    task: Task

    def run(self, progress: Progress) -> Calculated[DataFile]:
        return self.task.run(progress)


@dataclass(frozen=True)
class Splice:
    """Rewrite a published file: the recalculated items leave, and the new rows in its range come in."""

    store: Storage
    published: DataFile
    recalculated: Selection
    new: tuple[DataFile, ...]
    range: Selection

    def run(self, progress: Progress) -> DataFile | None:
        table = self.published.table
        kept = _without(read_rows(self.store, table, [self.published]).combine_chunks(), self.recalculated)
        rows = pa.concat_tables([kept, read_rows(self.store, table, self.new, self.range)])
        return write_file(self.store, table, sort_rows(rows, ORDERS[table])) if rows else None
