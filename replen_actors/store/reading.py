"""A table as users get it: in key order, with plain types, a part at a time."""

from collections.abc import Iterator
from itertools import pairwise

import pyarrow as pa

from replen_actors.base.arrays import numbers, sort_rows, whole
from replen_actors.base.filters import parse_filter
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.store.files import read_rows
from replen_actors.store.manifest import Manifest, Selection
from replen_actors.tables.schemas import ORDERS, SCHEMAS, schema_of


def scan(
    store: Storage, table: str, manifest: Manifest, items: str = "", locations: str = "", start: str = ""
) -> Iterator[pa.Table]:
    """The rows that match both filter strings, from the code `start` of the leading column on."""
    order, names = ORDERS[table], SCHEMAS[table].names
    for column, text in (("item_no", items), ("location_code", locations)):
        parse_filter(text)
        if text and column not in names:
            raise InputError(f"{table} has no column {column} to filter.")
    filters = (items,) if items else ()
    largest_set = max(manifest.sorted_sets, key=len, default=())
    cuts = sorted({file.first for file in largest_set if file.first > start})

    def parts() -> Iterator[pa.Table]:
        for low, high in pairwise([start, *cuts, None]):
            selection = Selection(low or "", high, filters)
            rows = read_rows(store, table, manifest.touching(selection), selection).combine_chunks()
            if locations and rows:
                codes = whole(rows["location_code"])
                rows = rows.filter(parse_filter(locations).mask(codes.dictionary).take(numbers(codes)))
            if rows:
                yield sort_rows(rows, order).cast(schema_of(table))

    return parts()
