"""Applies a query's conditions exactly. A source only narrows its rows roughly, because collations differ."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import flags, numbers, value_type, whole
from replen_actors.base.codes import as_codes
from replen_actors.base.filters import parse_filter
from replen_actors.errors import InputError
from replen_actors.replication.ports import Query, Source
from replen_actors.store.manifest import Span

Read = Callable[[Query], Iterator[pa.Table]]


def exactly(read: Read, query: Query) -> Iterator[pa.Table]:
    """Read the query's rows, and drop those that the source gave beyond it."""
    if query.keys is not None and not query.keys:
        return
    for rows in read(replace(query, fields=tuple(dict.fromkeys((*query.fields, *query.tested))))):
        if rows := matching(rows, query) if rows else rows:
            yield rows.select(query.fields)


def matching(rows: pa.Table, query: Query) -> pa.Table:
    """The rows that meet all of the query's conditions."""
    mask = np.ones(len(rows), bool)
    for name, text in query.filters.items():
        try:
            mask &= _passes(whole(rows[name]), text)
        except InputError as error:
            raise InputError(f"the field '{name}' cannot be filtered so. {error}") from None
    if query.counter:
        values = counters(rows, query.counter)
        firsts, lasts = np.array(query.spans, np.int64).reshape(-1, 2).T
        place = np.searchsorted(firsts, values, "right") - 1
        mask &= (place >= 0) & (values <= lasts[place]) & flags(rows[query.counter].is_valid())
    if query.unsent:
        mask &= _passes(whole(rows[query.unsent]), "0|''")
    rows = rows if mask.all() else rows.filter(mask)
    return rows if query.keys is None else _joined(rows, query.keys, "left semi")


def refuse_invalid_times(rows: pa.Table) -> None:
    """Refuse values such as PostgreSQL's `infinity` and 24:00, which no filter or target can take."""
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
            ends = pc.min_max(column)
            try:
                pa.array([ends["min"], ends["max"]]).validate(full=True)
                ends.as_py()
            except (OverflowError, ValueError):
                raise InputError(
                    f"the field '{name}' holds a value such as infinity or 24:00, which is no time of the years 1 to "
                    "9999. Exclude the field, or read a view that replaces the value."
                ) from None


def lacking(rows: pa.Table, keys: pa.Table) -> pa.Table:
    """The rows that have none of the keys."""
    return _joined(rows, keys, "left anti")


def _joined(rows: pa.Table, keys: pa.Table, how: str) -> pa.Table:
    names = keys.column_names
    own = _comparable(rows.select(names))
    places = own.append_column("\0", pa.array(np.arange(len(rows))))
    return rows.take(places.join(_comparable(keys).cast(own.schema), names, join_type=how, use_threads=False)["\0"])


def _comparable(keys: pa.Table) -> pa.Table:
    """The keys in types that Arrow can join."""
    kinds = map(value_type, keys.schema.types)
    return keys.cast(pa.schema(zip(keys.column_names, kinds, strict=True)))


def _passes(column: pa.Array, text: str) -> np.ndarray:
    encoded = pc.dictionary_encode(column, "mask")
    values = pa.concat_arrays([encoded.dictionary, pa.nulls(1, encoded.dictionary.type)])
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        values = as_codes(values)
    return parse_filter(text).mask(values).take(numbers(encoded.indices.cast(pa.int32()).fill_null(len(values) - 1)))


def counters(rows: pa.Table, counter: str) -> np.ndarray:
    try:
        return numbers(rows[counter].cast(pa.int64()).fill_null(0))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"the counter '{counter}' must hold whole numbers.") from None


def all_counters(read: Read, table: str, counter: str, spans: tuple[Span, ...]) -> np.ndarray:
    parts = exactly(read, Query(table, (counter,), counter=counter, spans=spans))
    return np.concatenate([np.zeros(0, np.int64), *(counters(rows, counter) for rows in parts)])


class Unindexed(Source):
    """A base for sources without an index, which answer questions about the counter by reading every row."""

    def highest(self, table: str, counter: str) -> int | None:
        parts = (rows.drop_null() for rows in self.read(Query(table, (counter,))))
        return max((int(counters(rows, counter).max()) for rows in parts if rows), default=None)

    def block_ends(self, table: str, counter: str, span: Span, rows: int, count: int) -> list[int]:
        ends = np.sort(all_counters(self.read, table, counter, (span,)))[rows - 1 :: rows]
        return sorted({*ends.tolist(), span[1]})[:count]
