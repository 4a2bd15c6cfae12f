"""The chunks of a calculation: read an item range, calculate it, write its result files."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from replen_actors.base.arrays import numbers, sort_rows, whole
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Progress
from replen_actors.ingest.drop_shipments import set_drop_shipments_apart
from replen_actors.planning.rules import Rules
from replen_actors.store.files import read_file, read_rows, selected, write_file
from replen_actors.store.manifest import EVERYTHING, DataFile, Manifest, Selection
from replen_actors.tables.inputs import LEDGER, PARAMETERS, TABLES
from replen_actors.tables.results import Summary
from replen_actors.tables.schemas import ORDERS

MAX_ROWS_IN_MEMORY = 8_000_000
_NO_ITEM = Selection(stop="\0")


def _selections(table: str, items: Selection) -> list[Selection]:
    """The rows of a table that the calculation of these items needs."""
    if TABLES[table].order[0] != "item_no":
        return [EVERYTHING]
    if table == PARAMETERS.name:
        return [_NO_ITEM, Selection(items.start or "\0", items.stop, items.filters)]
    return [items]


def files_for(inputs: Mapping[str, Manifest], items: Selection) -> tuple[DataFile, ...]:
    found = (file for name in inputs for each in _selections(name, items) for file in inputs[name].touching(each))
    return tuple(dict.fromkeys(found))


def read_entries(store: Storage, file: DataFile, items: Selection) -> pa.Table:
    """These items' rows in one file of the ledger, as the calculation takes them."""
    from replen_actors.planning.inventory.entries import COLUMNS  # and with it Numba, which the master has no use for

    columns = (*COLUMNS, "drop_shipment") if file.has_drop_shipments else COLUMNS
    rows = read_file(store, file, items, columns)
    return set_drop_shipments_apart(rows).select(COLUMNS)


def read_others(store: Storage, files: tuple[DataFile, ...], items: Selection) -> dict[str, pa.Table]:
    """Every input table but the ledger, with the rows that concern these items."""

    def read(table: str) -> pa.Table:
        own = [file for file in files if file.table == table]
        parts = [read_rows(store, table, own, each) for each in _selections(table, items)]
        return pa.concat_tables(parts).combine_chunks() if own else parts[0]

    return {name: read(name) for name in TABLES if name != LEDGER.name}


@dataclass(frozen=True)
class Calculated:
    files: tuple[DataFile, ...]
    summary: Summary


@dataclass(frozen=True)
class Calculate:
    store: Storage
    items: Selection
    rows: int
    files: tuple[DataFile, ...]
    rules: Rules
    tables: tuple[str, ...]
    item_counter_interval: int

    def run(self, progress: Progress) -> Calculated:
        # Imported here because the master makes these tasks, and has no use for Numba.
        from replen_actors.planning.inventory.entries import daily_totals
        from replen_actors.planning.workings import calculate_chunk

        ledger = []
        for file in (each for each in self.files if each.table == LEDGER.name):
            if block := read_entries(self.store, file, self.items):
                ledger.append(daily_totals(block) if self.rows > MAX_ROWS_IN_MEMORY else block)
            progress(0)
        others = read_others(self.store, self.files, self.items)
        results, summary = calculate_chunk(
            ledger, others, self.rules, self.tables, self.item_counter_interval, progress
        )
        files = tuple(write_file(self.store, name, results[name]) for name in self.tables if results[name])
        return Calculated(files, summary)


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
        old = read_rows(self.store, table, [self.published]).combine_chunks()
        items = whole(old["item_no"])
        kept = old.filter(~selected(self.recalculated, items.dictionary).take(numbers(items)))
        rows = pa.concat_tables([kept, read_rows(self.store, table, self.new, self.range)])
        return write_file(self.store, table, sort_rows(rows, ORDERS[table])) if rows else None
