"""The proposals report: published proposals, filtered, summed and sorted."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, flags, is_any, numbers, ranked, whole
from replen_actors.base.keys import ids_among
from replen_actors.planning.vendor_minimums import NOTES
from replen_actors.reports.publication_reader import PublicationReader, check_filters, matching, with_descriptions
from replen_actors.reports.ranking import batches, page_span, pick, smallest
from replen_actors.store.files import read_file
from replen_actors.store.manifest import DataFile, Selection
from replen_actors.tables.results import FOR_A_PERSON, ReasonCode
from replen_actors.tables.schemas import schema_of

Kind = Literal["", "purchase", "transfer"]
Only = Literal["", "attention", "short", "by_hand", "vendor_minimum"]
Column = Literal[
    "item_no",
    "description",
    "variant_code",
    "location_code",
    "kind",
    "source",
    "quantity",
    "need",
    "safety_stock",
    "pulled_forward",
    "cost",
    "due_date",
    "reason",
]
RELATED_TABLES = ("items",)
_SCHEMA = schema_of("proposals")


@dataclass(frozen=True)
class ProposalQuery:
    """Which proposals to show, and in what order. `items`, `locations` and `sources` are filter strings."""

    items: str = ""
    locations: str = ""
    kind: Kind = ""
    sources: str = ""
    only: Only = ""
    """`short` rows get less than they need, `by_hand` rows need a planner, and `attention` selects both.

    `vendor_minimum` rows wait for such a minimum, were raised to reach it, or go out under it.
    """
    sort: Column = "item_no"
    descending: bool = False


@dataclass(frozen=True)
class Totals:
    """Sums over all the rows that match, not only one page."""

    lines: int
    to_order: int
    """How many lines have a quantity other than 0."""
    quantity: Decimal
    cost: Decimal
    without_cost: int


class Proposals:
    """The proposals that match a query. Rows that sort equally stay in SKU order, and empty values come last."""

    def __init__(self, published: PublicationReader, query: ProposalQuery) -> None:
        check_filters(items=query.items, locations=query.locations, sources=query.sources)
        self._published, self._query = published, query
        self._parts = [part for part in published.each_file(self._read, query.items) if part]

    def _read(self, file: DataFile, selection: Selection) -> pa.Table:
        query, rows = self._query, read_file(self._published.store, file, selection).combine_chunks()
        wanted = np.ones(len(rows), bool)
        for column, text in (("location_code", query.locations), ("source", query.sources)):
            if text:
                wanted &= matching(rows[column], text)
        if query.kind:
            wanted &= is_any(rows["kind"], query.kind)
        if query.only == "vendor_minimum":
            reason = whole(rows["reason"])
            is_noted = [any(note in text for note in NOTES.values()) for text in reason.dictionary.to_pylist()]
            wanted &= np.array(is_noted, bool)[numbers(reason)]
        elif query.only:
            short = is_any(rows["reason_code"], ReasonCode.WAREHOUSE_SHORT)
            by_hand = is_any(rows["reason_code"], *FOR_A_PERSON)
            wanted &= {"short": short, "by_hand": by_hand, "attention": short | by_hand}[query.only]
        return rows if wanted.all() else rows.filter(wanted)

    def _column(self, name: str) -> pa.ChunkedArray:
        chunks = [whole(part[name]) for part in self._parts]
        return pa.chunked_array(chunks, None if chunks else _SCHEMA.field(name).type)

    @cached_property
    def _items(self) -> pa.Table:
        return self._published.items("description")

    @cached_property
    def totals(self) -> Totals:
        quantity, cost = self._column("quantity"), self._column("cost")
        to_order = sum(int(np.count_nonzero(numbers(chunk))) for chunk in quantity.chunks)
        sums = [pc.sum(column, min_count=0).as_py() for column in (quantity, cost)]
        return Totals(len(quantity), to_order, sums[0], sums[1], cost.null_count)

    def _order(self, count: int | None) -> np.ndarray:
        """The row numbers of the first `count` rows in the query's order, or of all rows."""
        if not self._parts:
            return np.empty(0, np.int64)
        if self._query.sort == "description":
            texts = pc.utf8_lower(whole(self._items["description"]))
            places = pc.if_else(pc.not_equal(texts, ""), pc.rank(texts, tiebreaker="dense").cast(pa.int64()), None)
            row = ids_among(ranked(self._column("item_no")), whole(self._items["item_no"]))
            column = pa.chunked_array([places.take(pa.array(row, mask=row < 0))])
        elif (column := self._column(self._query.sort)).type == CODE:
            column = pa.chunked_array([ranked(column)])
        keys = np.concatenate([numbers(chunk) for chunk in column.chunks], dtype=np.int64)
        if self._query.descending:
            np.negative(keys, out=keys)
        if column.null_count:
            keys[flags(column.is_null())] = np.iinfo(np.int64).max
        return smallest(keys, count)

    def page(self, number: int, size: int) -> tuple[pa.Table, int]:
        """The rows with their descriptions, and how many come before them."""
        span = page_span(number, size, self.totals.lines)
        return with_descriptions(pick(self._parts, self._order(span.stop)[span], _SCHEMA), self._items), span.start

    def described(self) -> Iterator[pa.Table]:
        """All the rows in the query's order, in batches, with their descriptions."""
        order = self._order(None)
        return (with_descriptions(pick(self._parts, rows, _SCHEMA), self._items) for rows in batches(order))

    def in_key_order(self) -> pa.Table:
        return pick(self._parts, np.arange(self.totals.lines), _SCHEMA)
