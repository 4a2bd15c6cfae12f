"""Write sorted rows as one data file, and read a selection of them back."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import QUANTITY, flags, from_numbers, numbers, whole, with_own_codes
from replen_actors.base.filters import parse_filter
from replen_actors.base.packing import pack
from replen_actors.base.storage import Storage
from replen_actors.ingest.drop_shipments import has_drop_shipments
from replen_actors.store import parquet, staging
from replen_actors.store.checksums import SectionWriter, naming_damage
from replen_actors.store.index import write_index
from replen_actors.store.manifest import EVERYTHING, DataFile, Selection, Span
from replen_actors.tables.added_columns import fill_column
from replen_actors.tables.inputs import LEDGER, TABLES
from replen_actors.tables.schemas import ORDERS, SCHEMAS


def selected(selection: Selection, codes: pa.Array) -> np.ndarray:
    """Which of `codes` are in the selection."""
    mask = flags(pc.greater_equal(codes, selection.start))
    if selection.stop is not None:
        mask = mask & flags(pc.less(codes, selection.stop))
    if selection.among:
        mask = mask & flags(pc.is_in(codes, pa.array(selection.among)))
    for text in selection.filters:
        mask = mask & parse_filter(text).mask(codes)
    return mask


def write_file(store: Storage, table: str, rows: pa.Table, staged: bool = False) -> DataFile:
    """Write a new data file, with its index if it is of an input table.

    `rows` must be sorted, with their leading column `ranked`, unless they are to be `staged`.
    """
    leading, name = ORDERS[table][0], f"part-{uuid.uuid4().hex}.{'arrow' if staged else 'parquet'}"
    rows = pa.table(rows.columns, schema=SCHEMAS[table])
    ordered = pack(rows, leading) if staged else rows.combine_chunks()
    with store.create(f"{table}/{name}") as sink:
        writer = SectionWriter(sink)
        (staging if staged else parquet).write(writer, ordered, leading)
        writer.end_section()
        size_bytes = sink.tell()
    sources = _used(whole(ordered["source"])) if table in TABLES else ()
    first, last = ordered[leading][0].as_py(), ordered[leading][-1].as_py()
    file = DataFile(table, name, len(rows), size_bytes, first, last, sources, sections=tuple(writer.sections))
    if table == LEDGER.name:
        file = replace(file, entry_nos=_span(rows["entry_no"]), has_drop_shipments=has_drop_shipments(rows))
    if table in TABLES:
        write_index(store, file, ordered, leading)
    return file


def put_aside(store: Storage, table: str, parts: Iterable[pa.Table]) -> str:
    """Write tables of one schema to a scratch file for a later chunk, and return its path.

    Clean-up removes the file once no chunk's result names it.
    """
    path, rest = f"{table}/part-{uuid.uuid4().hex}.arrow", iter(parts)
    first = next(rest)
    with store.create(path) as sink, pa.ipc.new_file(sink, first.schema) as writer:
        for rows in chain([first], rest):
            writer.write_batch(pa.record_batch([whole(column) for column in rows.columns], schema=rows.schema))
    return path


def read_aside(store: Storage, path: str, number: int = 0) -> pa.Table:
    """Read the table at position `number` of those that were `put_aside`."""
    with naming_damage(store, path), store.open(path) as source:
        return pa.table(pa.ipc.open_file(source).get_batch(number))


def _used(column: pa.DictionaryArray) -> tuple[str, ...]:
    used = column.dictionary if len(column.dictionary) == 1 else column.dictionary.take(pc.unique(column.indices))
    return tuple(sorted(set(used.to_pylist())))


def _span(column: pa.ChunkedArray) -> Span | None:
    ends = pc.min_max(column).as_py()
    return None if ends["min"] is None else (ends["min"], ends["max"])


def read_file(
    store: Storage, file: DataFile, selection: Selection = EVERYTHING, columns: Sequence[str] | None = None
) -> pa.Table:
    """The selected rows in order. Quantities may come as decimal128, which `numbers` reads in place.

    A column that was added to the table after the file was written is filled in.
    """
    schema, leading = SCHEMAS[file.table], ORDERS[file.table][0]
    names = list(columns or schema.names)
    form = staging if file.is_staged else parquet
    stored = form.column_names(store, file, leading)
    lacking = [name for name in names if name not in stored]
    to_read = [name for name in schema.names if name in stored] if lacking else names
    parts = form.read(store, file, [schema.field(name) for name in to_read], leading, selection)
    if selection != EVERYTHING:
        parts = [_narrow(part, leading, selection) for part in parts]
    for name in lacking:
        parts = [part.append_column(schema.field(name), fill_column(file.table, name, part)) for part in parts]
    return pa.concat_tables(parts).select(names) if parts else schema.empty_table().select(names)


def _narrow(part: pa.Table, leading: str, selection: Selection) -> pa.Table:
    codes = whole(part[leading])
    mask = selected(selection, codes.dictionary)
    if mask.all():
        return part
    rows = np.flatnonzero(mask.take(numbers(codes)))
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
        return with_own_codes(part.slice(rows[0], len(rows)), leading)
    return with_own_codes(part.take(rows), leading) if len(rows) else part[:0]


def read_rows(store: Storage, table: str, files: Iterable[DataFile], selection: Selection = EVERYTHING) -> pa.Table:
    """The selected rows of `files`, one file after another, in the table's in-memory form."""
    parts = [in_memory_form(table, read_file(store, file, selection)) for file in files]
    return pa.concat_tables(parts) if parts else _no_rows(table)


@lru_cache
def _no_rows(table: str) -> pa.Table:
    return SCHEMAS[table].empty_table()


def in_memory_form(table: str, rows: pa.Table) -> pa.Table:
    """The rows with their quantities as decimal64, where Parquet gave decimal128."""

    def narrow(chunk: pa.Array) -> pa.Array:
        return from_numbers(numbers(chunk), QUANTITY, flags(chunk.is_valid()) if chunk.null_count else None)

    columns = [
        pa.chunked_array(map(narrow, column.chunks), QUANTITY) if pa.types.is_decimal128(column.type) else column
        for column in rows.columns
    ]
    return pa.table(columns, schema=SCHEMAS[table])
