"""How codes, quantities and dates are held in memory, and how to move them between Arrow and NumPy cheaply.

A code is dictionary-encoded text: each row holds an id, which is a position in the column's dictionary. A quantity is a
decimal with five places, which NumPy sees as a whole number of 0.00001. A date is a number of days since 1970.
"""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SKU = ("item_no", "variant_code", "location_code")
SCALE = 100_000
"""A quantity times this is the whole number that NumPy works with."""
CODE = pa.dictionary(pa.int32(), pa.string())
QUANTITY = pa.decimal64(18, 5)
EPOCH = date(1970, 1, 1)


def day_number(day: date) -> int:
    return (day - EPOCH).days


def day_from_number(number: int) -> date:
    return EPOCH + timedelta(int(number))


def cached_slices(count: int) -> list[slice]:
    """Slices of `count` rows, each small enough to stay in the processor's cache between NumPy calls."""
    return [slice(start, min(start + 32_768, count)) for start in range(0, count, 32_768)]


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one array, without a copy if it already is one."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A view of the integers behind a column: dictionary ids, day numbers or scaled quantities.

    The value at a null is undefined.
    """
    array = whole(column)
    if pa.types.is_dictionary(array.type):
        array = array.indices
    width = min(array.type.byte_width, 8)
    step = array.type.byte_width // width  # 18 digits fit in the low word of a wider decimal
    words = np.frombuffer(array.buffers()[1] or b"", f"<i{width}", (array.offset + len(array)) * step)
    return words[array.offset * step :: step]


def from_numbers(values: np.ndarray, kind: pa.DataType, valid: np.ndarray | None = None) -> pa.Array:
    """The inverse of `numbers`."""
    data = np.ascontiguousarray(values, f"<i{kind.byte_width}")
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, len(data), [bitmap, pa.py_buffer(data)])


def product(one: np.ndarray, other: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """`divmod(one * other, unit)` for numbers from 0 up, exact even where the product passes 64 bits."""
    high, other_high = one // unit, other // unit
    low = one - high * unit
    small = low * (other - other_high * unit)
    carried = small // unit
    return high * other + low * other_high + carried, small - carried * unit


def flags(column: pa.Array | pa.ChunkedArray, blank: bool = False) -> np.ndarray:
    """A boolean column as a NumPy mask, with `blank` in place of each null."""
    return whole(column).fill_null(blank).to_numpy(zero_copy_only=False)


def coded(ids: np.ndarray, names: pa.Array) -> pa.DictionaryArray:
    """A code column in which each row holds the one of `names` that its id points to."""
    return pa.DictionaryArray.from_arrays(from_numbers(ids, pa.int32()), names, safe=False)


def repeated(name: str, count: int) -> pa.DictionaryArray:
    """A code column that holds `name` in each of its `count` rows."""
    return coded(np.zeros(count, np.int32), pa.array([name]))


def is_any(column: pa.Array | pa.ChunkedArray, *names: str) -> np.ndarray:
    """Which rows of a dictionary column hold one of `names`."""
    array = whole(column)
    wanted = flags(pc.is_in(array.dictionary, pa.array(names, pa.string())))
    return numbers(array) == int(wanted.argmax()) if wanted.sum() == 1 else wanted.take(numbers(array))


def rank(dictionaries: Sequence[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """Merge dictionaries into one sorted dictionary. Also return, for each of them, the new id of each old id."""
    distinct = pc.dictionary_encode(pa.concat_arrays([pa.array([], pa.string()), *dictionaries]))
    order = pc.sort_indices(distinct.dictionary)
    places = np.empty(len(order), np.int32)
    places[numbers(order)] = np.arange(len(order), dtype=np.int32)
    ends = np.cumsum([len(dictionary) for dictionary in dictionaries], dtype=np.int64)
    return distinct.dictionary.take(order), np.split(places.take(numbers(distinct)), ends[:-1])


def ranked(column: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """The same codes on a sorted dictionary without repeats, so that ids compare as the codes do."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    names, lookups = rank([chunk.dictionary for chunk in chunks])
    # Arrow takes by 32-bit ids as they are, where NumPy would first widen them.
    ids = [
        pc.take(from_numbers(lookup, pa.int32()), chunk.indices, boundscheck=False)
        for chunk, lookup in zip(chunks, lookups, strict=False)
    ]
    return pa.DictionaryArray.from_arrays(whole(pa.chunked_array(ids, pa.int32())), names, safe=False)


def with_own_codes(rows: pa.Table, name: str) -> pa.Table:
    """Drop the codes that these rows do not need from the dictionary of column `name`.

    The rows must be sorted by that column, and it must be `ranked`.
    """
    codes = whole(rows[name])
    ids = numbers(codes)
    first, last = int(ids[0]), int(ids[-1])
    if last - first < len(ids) // 8:
        own = coded(ids - first, codes.dictionary[first : last + 1])
    else:  # so many codes that it pays to drop the unused ones between them too
        is_new = np.diff(ids, prepend=-1) > 0
        own = coded(np.cumsum(is_new) - 1, codes.dictionary.take(ids[is_new]))
    return rows.set_column(rows.schema.get_field_index(name), rows.field(name), own)


def sort_rows(rows: pa.Table, keys: Sequence[str]) -> pa.Table:
    """Sort by code and date columns that have no nulls. Codes come back `ranked`."""
    if not len(rows):
        return rows
    for key in keys:
        if pa.types.is_dictionary(rows[key].type):
            rows = rows.set_column(rows.schema.get_field_index(key), rows.field(key), ranked(rows[key]))
    rows = rows.combine_chunks()
    order = sort_order([numbers(rows[key]) for key in keys])
    return pa.table([reordered(whole(column), order) for column in rows.columns], schema=rows.schema)


def reordered(column: pa.Array, order: pa.Array) -> pa.Array:
    """The column's rows in the given `order`. A column that holds one value throughout is returned as it is."""
    if pa.types.is_boolean(column.type):
        is_constant = len(column) in (column.null_count, column.false_count)
    else:
        is_constant = pa.types.is_dictionary(column.type) and len(column.dictionary) == 1 and not column.null_count
    return column if is_constant else pc.take(column, order, boundscheck=False)


def sort_order(keys: Sequence[np.ndarray]) -> pa.Array:
    """The row numbers of a stable sort by `keys`, of which the first matters most.

    Where they fit, the keys and the row number are packed into one integer, because NumPy sorts those with SIMD.
    """
    count = len(keys[0])
    row_bits = count.bit_length()
    lows = [int(key.min()) for key in keys]
    widths = [(int(key.max()) - low).bit_length() for key, low in zip(keys, lows, strict=True)]
    if sum(widths) + row_bits > 63:
        return from_numbers(np.lexsort(keys[::-1]), pa.int64())
    packed = np.empty(count, np.int64)
    for rows in cached_slices(count):
        part = packed[rows]
        part[:] = 0
        for key, low, width in zip(keys, lows, widths, strict=True):
            part <<= width
            part += key[rows] - low
        part <<= row_bits
        part += np.arange(rows.start, rows.stop)
    packed.sort()
    packed &= (1 << row_bits) - 1
    return from_numbers(packed, pa.int64())


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, whether or not it is dictionary-encoded."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def plain_type(kind: pa.DataType) -> pa.DataType:
    return pa.string() if kind == CODE else pa.decimal128(18, 5) if kind == QUANTITY else kind


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """The schema with strings for codes and 128-bit decimals for quantities, which other programs can read."""
    return pa.schema([field.with_type(plain_type(field.type)) for field in schema])


def plain(rows: pa.Table) -> pa.Table:
    """The rows, cast to their `plain_schema`."""
    return rows.cast(plain_schema(rows.schema))
