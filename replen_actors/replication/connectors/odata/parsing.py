"""One page of JSON as Arrow rows."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from replen_actors.replication.connectors.odata.client import CutShort, Refused
from replen_actors.replication.connectors.odata.metadata import DECIMAL

_ROWS_START = re.compile(rb'"value"\s*:\s*\[')


def parse_page(name: str, schema: pa.Schema, body: bytes) -> tuple[pa.Table, str | None]:
    """The rows, and the link to the next page."""
    objects, link = _unwrap(body)
    if not objects.strip():
        return schema.empty_table(), link
    layout = pa.schema([field.with_type(_as_sent(field.type)) for field in schema])
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(objects) + 1)
    parsing = pyarrow.json.ParseOptions(layout, newlines_in_values=True, unexpected_field_behavior="ignore")
    try:
        sent = pyarrow.json.read_json(pa.BufferReader(objects), reading, parsing)
        columns = list(map(_shortened, sent.columns, schema.types))
        return pa.table(columns, schema.names).cast(schema), link
    except pa.ArrowInvalid as error:
        raise Refused(f"{name} sent a value that is not of its field's type: {error}") from None


def _as_sent(kind: pa.DataType) -> pa.DataType:
    """The type to parse a field as. Decimals have up to 28 places, and Arrow neither rounds nor reads dates."""
    is_text = pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    return pa.decimal256(76, 38) if pa.types.is_decimal(kind) else pa.string() if is_text else kind


def _shortened(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_timestamp(kind):  # .NET writes seven places of a second
        return pc.replace_substring_regex(column, r"(\.\d{6})\d+", r"\1")
    return pc.round(column, DECIMAL.scale) if pa.types.is_decimal(kind) else column


def _unwrap(body: bytes) -> tuple[bytes, str | None]:
    """The objects under `value` as JSON lines, and the next page's link. Arrow cannot parse a page as one document."""
    if not (opening := _ROWS_START.search(body)):
        raise CutShort
    rest = body[opening.end() :]
    marks = np.frombuffer(rest.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    quotes = np.flatnonzero(marks == ord('"'))

    def outside_text(signs: bytes) -> np.ndarray:
        places = np.flatnonzero(np.logical_or.reduce([marks == sign for sign in signs]))
        return places[np.searchsorted(quotes, places) % 2 == 0]

    brackets, commas = outside_text(b"{}[]"), outside_text(b",")
    depths = np.cumsum(np.where(np.isin(marks[brackets], list(b"{[")), 1, -1))
    try:
        end = int(brackets[depths < 0][0])
        envelope = json.loads(body[: opening.end()] + rest[end:])
        if envelope["value"] != []:
            raise CutShort
    except (LookupError, ValueError, TypeError):
        raise CutShort from None
    commas, objects = commas[commas < end], np.frombuffer(rest, np.uint8, end).copy()
    objects[commas[depths[np.searchsorted(brackets, commas) - 1] == 0]] = ord("\n")
    return objects.tobytes(), envelope.get("@odata.nextLink")
