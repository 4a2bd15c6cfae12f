"""Writes rows as CSV, JSON, Parquet or Excel. `WRITERS` has the writer for each file ending."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from replen_actors.exports.workbooks import SHEET_ROWS, SheetColumn, open_workbook

_ROWS = 1 << 16


def as_text(column: pa.Array) -> pa.Array:
    """The values as text. Decimals have no exponent and no trailing zeros."""
    text = column.cast(pa.string())
    if not pa.types.is_decimal(column.type) or column.type.scale <= 0:
        return text
    if column.type.scale > 6:  # Arrow gives zero and tiny values an exponent
        is_tiny = pc.match_substring(text, "E").fill_null(False)
        spelled = pa.array([f"{value:f}" for value in column.filter(is_tiny).to_pylist()], pa.string())
        text = pc.replace_with_mask(text, is_tiny, spelled)
    return pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")


def _csv_cell(column: pa.Array, delimiter: str) -> pa.Array:
    if not pa.types.is_string(column.type):
        return as_text(column).fill_null("")
    # A spreadsheet would run text that starts like a formula.
    text = pc.replace_substring_regex(column.fill_null(""), r"^([=+@-])", r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{delimiter}]'), quoted, text)


def _json_cell(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type):
        return pa.array([json.dumps(text) for text in column.to_pylist()], pa.string())
    text = as_text(column)
    text = pc.binary_join_element_wise('"', text, '"', "") if pa.types.is_date(column.type) else text
    return text.fill_null("null")


def _each_distinct(convert: Callable[[pa.Array], pa.Array], column: pa.Array) -> pa.Array:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return convert(encoded.dictionary).take(encoded.indices)


def _joined(lines: pa.Array, separator: str) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), separator)[0].as_buffer()


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    return (batch.slice(start, _ROWS) for batch in reader for start in range(0, len(batch), _ROWS))


def write_csv(reader: pa.RecordBatchReader, sink: IO[bytes], delimiter: str = ",") -> None:
    """Write CSV. Arrow's own writer would quote every string or none, and pad decimals with zeros."""
    headers = _csv_cell(pa.array(reader.schema.names, pa.string()), delimiter).to_pylist()
    sink.write(f"{delimiter.join(headers)}\n".encode())
    for batch in _batches(reader):
        cells = (_each_distinct(partial(_csv_cell, delimiter=delimiter), column) for column in batch.columns)
        sink.write(_joined(pc.binary_join_element_wise(*cells, delimiter), "\n"))
        sink.write(b"\n")


def _json_objects(batch: pa.RecordBatch) -> pa.Array:
    """Quantities are written with their exact digits, which a float could not keep."""
    parts = []
    for index, name in enumerate(batch.schema.names):
        parts += [f"{', ' if index else '{'}{json.dumps(name)}: ", _each_distinct(_json_cell, batch[name])]
    return pc.binary_join_element_wise(*parts, "}", "")


def write_json_lines(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    for batch in _batches(reader):
        sink.write(_joined(_json_objects(batch), "\n"))
        sink.write(b"\n")


def write_json(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    sink.write(b"[")
    for index, batch in enumerate(_batches(reader)):
        sink.write(b",\n" if index else b"")
        sink.write(_joined(_json_objects(batch), ",\n"))
    sink.write(b"]\n")


def write_parquet(reader: pa.RecordBatchReader, sink: IO[bytes]) -> None:
    with pq.ParquetWriter(sink, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)


def write_workbook(reader: pa.RecordBatchReader, sink: IO[bytes], sheet_rows: int = SHEET_ROWS) -> None:
    columns = [SheetColumn(name, max(len(name) + 4, 12)) for name in reader.schema.names]
    with open_workbook(sink, sheet_rows) as workbook:
        workbook.add(columns, reader.schema, _batches(reader))


WRITERS: dict[str, Callable[[pa.RecordBatchReader, IO[bytes]], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, delimiter="\t"),
    ".parquet": write_parquet,
    ".xlsx": write_workbook,
    ".json": write_json,
    ".jsonl": write_json_lines,
}
