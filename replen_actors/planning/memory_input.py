"""Input that is held in memory: read by the same reader as a run's, and cut into ranges of items."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import numbers, rank, sort_rows, whole
from replen_actors.base.keys import spans_of
from replen_actors.base.packing import pack, unpack
from replen_actors.base.tasks import Progress
from replen_actors.errors import InputError
from replen_actors.ingest.checks.consistency import codes_in, refuse_lost_zeros
from replen_actors.ingest.checks.ledger_dates import trading_days
from replen_actors.ingest.checks.repeats import find_repeats, repeated_numbers
from replen_actors.ingest.checks.second_exports import Digests, add_digests, day_digests, refuse_doubled_days
from replen_actors.ingest.checks.unknown_codes import KEYS
from replen_actors.ingest.drop_shipments import set_drop_shipments_apart
from replen_actors.ingest.frames import Reader, parts_of
from replen_actors.ingest.sales_history import as_ledger_entries, refuse_both_histories
from replen_actors.planning.inventory.entries import COLUMNS
from replen_actors.planning.night import InputOverview
from replen_actors.planning.pipeline import ItemInput
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import HISTORIES, LEDGER, STOCK_ON_HAND, TABLES, InputTable
from replen_actors.tables.schemas import ORDERS

MIN_CHUNK_ROWS, MAX_CHUNK_ROWS = 250_000, 2_000_000
_FIELDS = [LEDGER.schema.field(name) for name in COLUMNS]


@dataclass
class PackedLedger:
    """A ledger in memory, added batch by batch as it is read, from any number of threads."""

    blocks: list[pa.Table] = field(default_factory=list)
    """Each is grouped by item."""
    trading_days: list[pa.Table] = field(default_factory=list)
    _sizes: list[tuple[str, int]] = field(default_factory=list)
    _entry_nos: list[np.ndarray] = field(default_factory=list)
    _digests: dict[str, list[Digests]] = field(default_factory=dict)

    def add(self, table: str, rows: pa.Table) -> None:
        """`table` is the ledger, or `sales_history` in its place."""
        rows = as_ledger_entries(table, rows)
        self._sizes.append((table, len(rows)))
        self.blocks.append(pack(set_drop_shipments_apart(rows).select(COLUMNS), "item_no"))
        self.trading_days.append(trading_days(rows))
        self._entry_nos.append(numbers(rows["entry_no"].drop_null()))
        self._digests.setdefault(rows["source"][0].as_py(), []).append(day_digests(rows))

    def rows_of(self, table: str) -> int:
        return sum(count for name, count in self._sizes if name == table)

    def without_repeats(self, readers: list[Reader]) -> "PackedLedger":
        """Repeated entries are rare, so only if there are some do the `readers` read the ledger again, as one table."""
        refuse_both_histories({name: self.rows_of(name) for name in HISTORIES})
        refuse_doubled_days({source: add_digests(self._digests[source]) for source in sorted(self._digests)})
        parts = [part for part in self._entry_nos if len(part)]
        spans = sorted((part.min(), part.max()) for part in parts)
        if any(earlier[1] >= later[0] for earlier, later in pairwise(spans)):
            parts = [np.concatenate(parts)]
        if not any(len(repeated_numbers(part)) for part in parts):
            return self
        whole_ledger = PackedLedger()
        whole_ledger.add(LEDGER.name, _read_whole(LEDGER, readers))
        return whole_ledger


@dataclass(frozen=True)
class _PackedRange:
    """A range of items whose entries are grouped by item, but not yet sorted."""

    packed: list[pa.Table]
    tables: dict[str, pa.Table]
    read_items: Callable[[Sequence[str]], ItemInput]

    def read(self, progress: Progress) -> ItemInput:
        unpacked = [unpack(part, _FIELDS, "item_no") for part in self.packed if part]
        return ItemInput(
            [sort_rows(pa.concat_tables(unpacked), LEDGER.order)] if unpacked else [],
            self.tables,
            read_items=self.read_items,
        )


@dataclass(frozen=True)
class MemoryInput:
    """Clean input tables without repeated rows."""

    ledger: PackedLedger
    tables: dict[str, pa.Table]
    """Every other table, sorted."""

    def overview(self) -> InputOverview:
        traded = (*self.ledger.blocks, self.tables[STOCK_ON_HAND.name])
        known = {
            name: [chunk.dictionary for rows in (*traded, self.tables[name]) for chunk in rows[key].chunks]
            for name, key in KEYS.items()
        }
        rows = {name: len(each) for name, each in self.tables.items()}
        rows |= {name: self.ledger.rows_of(name) for name in HISTORIES}
        return InputOverview(self.ledger.trading_days, rows, self.tables, known)

    def refuse_item_codes_without_zeros(self) -> None:
        in_ledger = [pa.array([], pa.string()), *(whole(rows["item_no"]).dictionary for rows in self.ledger.blocks)]
        inputs = {name: rows for name, rows in self.tables.items() if name in TABLES}
        history = max(HISTORIES, key=self.ledger.rows_of)
        refuse_lost_zeros("item", {history: pa.concat_arrays(in_ledger)} | codes_in(inputs, "item_no"))

    def item_ranges(self) -> Iterator[_PackedRange]:
        return (_PackedRange(*each, self.read_items) for each in _cut_by_items(self.ledger.blocks, self.tables))

    def read_items(self, codes: Sequence[str]) -> ItemInput:
        def of_items(rows: pa.Table) -> pa.Table:
            items = whole(rows["item_no"])
            ids = np.flatnonzero(pc.is_in(items.dictionary, pa.array(["", *codes]))).astype(np.int32)
            first, end = (np.searchsorted(numbers(items), ids, side) for side in ("left", "right"))
            span, place = spans_of(end - first)
            return rows.take(first[span] + place)

        own = {name: of_items(rows) for name, rows in self.tables.items() if rows and ORDERS[name][0] == "item_no"}
        return _PackedRange([*map(of_items, self.ledger.blocks)], self.tables | own, self.read_items).read(
            lambda done: None
        )


def read_input(given: Mapping[str, Any], reading: Reading) -> MemoryInput:
    """`given` has, by table, a pandas frame, an Arrow table or a path."""
    readers = {name: parts_of(table, given.get(name), reading) for name, table in TABLES.items()}
    tables = {name: _read_whole(TABLES[name], parts) for name, parts in readers.items() if name not in HISTORIES}
    ledger = PackedLedger()

    def add_part(table: str, read: Reader) -> None:
        for rows in filter(None, read()):
            ledger.add(table, rows)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for name in HISTORIES:
            list(pool.map(partial(add_part, name), readers[name]))
    if not ledger.blocks:
        empty = next((name for name in HISTORIES if given.get(name) is not None), LEDGER.name)
        raise InputError(f"The ledger is empty: {empty} has no rows.")
    found = MemoryInput(ledger.without_repeats(readers[LEDGER.name]), tables)
    if not reading.leading_zeros_matter:
        found.refuse_item_codes_without_zeros()
    return found


def sorted_without_repeats(table: InputTable, rows: pa.Table) -> pa.Table:
    repeats, _ = find_repeats(table, rows := rows.combine_chunks())
    return sort_rows(rows.take(np.delete(np.arange(len(rows)), repeats)) if len(repeats) else rows, table.order)


def _read_whole(table: InputTable, parts: list[Reader]) -> pa.Table:
    batches = [table.schema.empty_table(), *(rows for part in parts for rows in part())]
    return sorted_without_repeats(table, pa.concat_tables(batches))


def _cut_by_items(
    blocks: list[pa.Table], tables: dict[str, pa.Table]
) -> Iterator[tuple[list[pa.Table], dict[str, pa.Table]]]:
    """Cut the ledger's blocks and the other tables at the same items, into ranges of about equal rows."""
    by_item = {name: rows for name, rows in tables.items() if rows and ORDERS[name][0] == "item_no"}
    sorted_tables = [*blocks, *by_item.values()]
    items, lookups = rank([whole(rows["item_no"]).dictionary for rows in sorted_tables] + [pa.array([""])])
    every_item = np.arange(len(items) + 1)

    def rows_before(rows: pa.Table, lookup: np.ndarray, item_ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(numbers(rows["item_no"]), np.searchsorted(lookup, item_ids).astype(np.int32))

    total = sum(map(partial(rows_before, item_ids=every_item), sorted_tables, lookups), every_item * 0)
    size = np.clip(total[-1] // pa.cpu_count() + 1, MIN_CHUNK_ROWS, MAX_CHUNK_ROWS)
    # Item 0 is the blank code. Its rows name no item, and so belong to every range.
    cuts = np.unique([1, *np.searchsorted(total, np.arange(size, total[-1], size)), len(items)])
    edges = [rows_before(rows, lookup, cuts) for rows, lookup in zip(sorted_tables, lookups, strict=False)]
    for chunk in range(len(cuts) - 1):
        parts = [
            rows.slice(at[chunk], at[chunk + 1] - at[chunk]) for rows, at in zip(sorted_tables, edges, strict=True)
        ]
        own = dict(zip(by_item, parts[len(blocks) :], strict=True))
        for (name, rows), at in zip(by_item.items(), edges[len(blocks) :], strict=True):
            if at[0]:
                own[name] = pa.concat_tables([rows.slice(0, at[0]), own[name]]).combine_chunks()
        yield parts[: len(blocks)], tables | own
