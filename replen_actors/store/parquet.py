"""Write sorted rows as one data file, and read a selection of them back."""

import uuid
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from replen_actors.arrays import CODE, QUANTITY, coded, flags, from_numbers, numbers, whole
from replen_actors.calc.results import RESULT_ORDER, RESULTS
from replen_actors.inputs.tables import LEDGER, TABLES
from replen_actors.storage import Storage
from replen_actors.store.index import write_index
from replen_actors.store.manifest import EVERYTHING, DataFile, Selection, Span
from replen_actors.syntax.filters import parse_filter

SCHEMAS = RESULTS | {name: table.schema for name, table in TABLES.items()}
ORDERS = RESULT_ORDER | {name: table.order for name, table in TABLES.items()}
ROW_GROUP_ROWS = 1 << 17
_RISING_DATES = ("posting_date", "date_out_of_stock")


def selected(selection: Selection, codes: pa.Array) -> np.ndarray:
    mask = flags(pc.greater_equal(codes, selection.start))
    if selection.stop is not None:
        mask = mask & flags(pc.less(codes, selection.stop))
    for text in selection.filters:
        mask = mask & parse_filter(text).mask(codes)
    return mask


def write_file(store: Storage, table: str, rows: pa.Table) -> DataFile:
    """`rows` are sorted, and their leading column is `ranked`."""
    leading, name = ORDERS[table][0], f"part-{uuid.uuid4().hex}.parquet"
    rows, schema = rows.combine_chunks(), SCHEMAS[table]
    ids, codes = numbers(rows[leading]), whole(rows[leading]).dictionary
    rising = [field.name for field in schema if field.type == pa.int64() or field.name in _RISING_DATES]
    with store.create(f"{table}/{name}") as sink:
        with pq.ParquetWriter(
            sink,
            schema,
            compression="none",  # the encodings leave little for a codec to find
            use_dictionary=[name for name in schema.names if name not in rising],
            column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
            write_statistics=[leading],
            store_decimal_as_integer=True,
            store_schema=False,  # other readers should see plain strings and decimals
            data_page_version="1.0",
            write_batch_size=1 << 14,
            max_rows_per_page=ROW_GROUP_ROWS,
        ) as writer:
            for start in range(0, len(rows), ROW_GROUP_ROWS):
                # A row group stores the whole dictionary it is given, so it is given only its own part.
                part = ids[start : start + ROW_GROUP_ROWS]
                columns = rows.slice(start, ROW_GROUP_ROWS).columns
                columns[schema.get_field_index(leading)] = coded(part - part[0], codes[part[0] : part[-1] + 1])
                writer.write_table(pa.table(columns, schema=schema))
        size_bytes = sink.tell()
    sources = _used(whole(rows["source"])) if table in TABLES else ()
    entry_nos = _span(rows["entry_no"]) if table == LEDGER.name else None
    first, last = codes[ids[0]].as_py(), codes[ids[-1]].as_py()
    file = DataFile(table, name, len(rows), size_bytes, first, last, sources, entry_nos)
    if table in TABLES:
        write_index(store, file, rows, leading)
    return file


def _used(column: pa.DictionaryArray) -> tuple[str, ...]:
    used = column.dictionary if len(column.dictionary) == 1 else column.dictionary.take(pc.unique(column.indices))
    return tuple(sorted(set(used.to_pylist())))


def _span(column: pa.ChunkedArray) -> Span | None:
    ends = pc.min_max(column).as_py()
    return None if ends["min"] is None else (ends["min"], ends["max"])


@lru_cache(maxsize=512)
def _footer(store: Storage, path: str, leading: str) -> tuple[pq.FileMetaData, list[tuple[str, str]]]:
    with store.open(path) as source:
        metadata = pq.read_metadata(source)
    column = metadata.schema.names.index(leading)
    statistics = (metadata.row_group(group).column(column).statistics for group in range(metadata.num_row_groups))
    return metadata, [(each.min, each.max) for each in statistics]


def read_file(
    store: Storage, file: DataFile, selection: Selection = EVERYTHING, columns: Sequence[str] | None = None
) -> pa.Table:
    """The selected rows in order. Quantities come as decimal128, which `numbers` reads in place."""
    schema, leading = SCHEMAS[file.table], ORDERS[file.table][0]
    names = list(columns or schema.names)
    metadata, bounds = _footer(store, file.path, leading)
    groups = [group for group, ends in enumerate(bounds) if selection.may_touch(*ends)]
    with store.open(file.path) as source:
        codes = [name for name in names if schema.field(name).type == CODE]
        reader = pq.ParquetFile(source, metadata=metadata, read_dictionary=codes, pre_buffer=not store.is_local)
        parts = [reader.read_row_group(group, names, use_threads=False) for group in groups]
    if selection != EVERYTHING:
        parts = [_narrow(part, leading, selection) for part in parts]
    return pa.concat_tables(parts) if parts else schema.empty_table().select(names)


def _narrow(part: pa.Table, leading: str, selection: Selection) -> pa.Table:
    codes = whole(part[leading])
    mask = selected(selection, codes.dictionary)
    if mask.all():
        return part
    rows = np.flatnonzero(mask.take(numbers(codes)))
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
        return part.slice(rows[0], len(rows))
    return part.take(rows)


def read_rows(store: Storage, table: str, files: Iterable[DataFile], selection: Selection = EVERYTHING) -> pa.Table:
    """The selected rows of `files`, one file after another, in the table's in-memory form."""
    parts = [in_memory_form(table, read_file(store, file, selection)) for file in files]
    return pa.concat_tables(parts) if parts else _no_rows(table)


@lru_cache
def _no_rows(table: str) -> pa.Table:
    return SCHEMAS[table].empty_table()


def in_memory_form(table: str, rows: pa.Table) -> pa.Table:
    def narrow(chunk: pa.Array) -> pa.Array:
        return from_numbers(numbers(chunk), QUANTITY, flags(chunk.is_valid()) if chunk.null_count else None)

    columns = [
        pa.chunked_array(map(narrow, column.chunks), QUANTITY) if pa.types.is_decimal(column.type) else column
        for column in rows.columns
    ]
    return pa.table(columns, schema=SCHEMAS[table])
