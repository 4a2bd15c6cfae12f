"""The compact form in which rows wait between the two passes of a load's sort.

The rows are grouped by item, and each column has the narrowest type that holds its values. Narrow columns are quicker
to reorder, because they fit in the processor's cache, and quicker to write.
"""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import (
    CODE,
    coded,
    from_numbers,
    numbers,
    ranked,
    reordered,
    sort_order,
    whole,
    with_own_codes,
)


def pack(rows: pa.Table, leading: str) -> pa.Table:
    """The rows in narrow columns, sorted by the code column `leading`."""
    codes = ranked(rows[leading])
    order = sort_order([numbers(codes)])
    columns, lows = {}, {}
    for name in rows.column_names:  # one at a time, so that each reuses the memory that the last one freed
        narrow, lows[name] = _narrow(codes if name == leading else whole(rows[name]))
        columns[name] = reordered(narrow, order)
    return pa.table(columns, metadata={"lows": json.dumps(lows)})


def unpack(packed: pa.Table, fields: Sequence[pa.Field], leading: str) -> pa.Table:
    """Restore the given columns of packed rows, or of a slice of them, to their original types."""
    lows = json.loads(packed.schema.metadata[b"lows"])
    rows = pa.table([_widen(packed[f.name], lows[f.name], f.type) for f in fields], schema=pa.schema(fields))
    return with_own_codes(rows, leading) if leading in rows.column_names else rows


def _narrow(column: pa.Array) -> tuple[pa.Array, int | None]:
    """The column in its narrowest integer type, and the minimum that was subtracted from it, if any."""
    if column.type == CODE:
        ids = pa.from_numpy_dtype(np.min_scalar_type(-len(column.dictionary)))
        return column.cast(pa.dictionary(ids, pa.string()), safe=False), None
    if column.null_count or pa.types.is_boolean(column.type):
        return pa.nulls(len(column)) if column.null_count == len(column) else column, None
    values = numbers(column)
    low, high = int(values.min()), int(values.max())
    if high - low >= 2**31:
        return column, None
    offsets = np.empty(len(values), np.min_scalar_type(low - high - 1))
    return pa.array(np.subtract(values, low, out=offsets, casting="unsafe")), low


def _widen(column: pa.ChunkedArray, low: int | None, kind: pa.DataType) -> pa.Array:
    if low is not None:
        return from_numbers(np.add(numbers(column), low, dtype=f"<i{kind.byte_width}"), kind)
    if kind != CODE:
        return whole(column).cast(kind)
    return coded(np.concatenate([numbers(chunk) for chunk in column.chunks]), column.chunk(0).dictionary)
