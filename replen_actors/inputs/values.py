"""Turn one raw column into its clean form, or say which row cannot be read and why."""

from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.arrays import (
    QUANTITY,
    SCALE,
    cached_slices,
    coded,
    day_number,
    flags,
    from_numbers,
    numbers,
    repeated,
)
from replen_actors.inputs.tables import TYPES, Column, simplify

MAX_CODE_LENGTH = 100
MAX_QUANTITY = 10**12
FIRST_DATE, LAST_DATE = date(1900, 1, 1), date(2199, 12, 31)
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class BadValue(Exception):
    def __init__(self, index: int, why: str) -> None:
        self.index, self.why = index, why


def refuse(bad: np.ndarray | pa.Array, why: str) -> None:
    mask = bad if isinstance(bad, np.ndarray) else flags(bad)
    if mask.any():
        raise BadValue(int(mask.argmax()), why)


def missing(column: Column, count: int) -> pa.Array:
    """What stands for a column that a file does not have."""
    kind = TYPES[column.kind]
    return repeated(column.default, count) if pa.types.is_dictionary(kind) else pa.nulls(count, kind)


def clean(raw: pa.Array, column: Column) -> pa.Array:
    if raw.null_count == len(raw):
        raw = repeated("", len(raw))
    if pa.types.is_nested(raw.type) or pa.types.is_duration(raw.type):
        raise BadValue(0, f"a column of type {raw.type} cannot be read")
    convert = _CONVERTERS[column.kind]
    is_code = pa.types.is_dictionary(TYPES[column.kind])
    if is_code or pa.types.is_dictionary(raw.type) or (_is_text(raw) and column.kind != "integer"):
        # Columns repeat few values, so each distinct one is converted once.
        encoded = pc.dictionary_encode(raw)
        distinct, ids = encoded.dictionary, encoded.indices
        if ids.null_count:
            ids = ids.cast(pa.int32()).fill_null(len(distinct))
            distinct = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
        values, places = _convert_distinct(distinct, numbers(ids), lambda some: convert(some, column))
        result = coded(places, values) if is_code else values.take(places)
    else:
        result = convert(raw, column)
    if not column.negative:
        refuse(pc.less(result, 0), "it cannot be negative")
    return result


def _convert_distinct(
    distinct: pa.Array, ids: np.ndarray, convert: Callable[[pa.Array], pa.Array]
) -> tuple[pa.Array, np.ndarray]:
    try:
        return convert(distinct), ids
    except BadValue:
        pass
    # A dictionary may hold values that no row uses. Retry with the used ones, in order of first use.
    used = pc.dictionary_encode(pa.array(ids))
    try:
        return convert(distinct.take(used.dictionary)), numbers(used)
    except BadValue as bad:
        raise BadValue(int((numbers(used) == bad.index).argmax()), bad.why) from None


def _is_text(raw: pa.Array) -> bool:
    return pa.types.is_string(raw.type) or pa.types.is_large_string(raw.type) or pa.types.is_string_view(raw.type)


def _text(raw: pa.Array) -> pa.Array:
    """Trimmed text, null where blank."""
    if pa.types.is_floating(raw.type):  # whole numbers with gaps come from pandas as floats
        raw = pc.if_else(pc.is_nan(raw), None, raw)
        if pc.all(pc.and_(pc.equal(pc.floor(raw), raw), pc.less(pc.abs(raw), 2.0**53))).as_py():
            raw = raw.cast(pa.int64())
    try:
        text = pc.utf8_trim_whitespace(raw.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValue(0, f"a column of type {raw.type} cannot be read") from None
    return pc.if_else(pc.equal(text, ""), None, text)


def _matching(text: pa.Array, pattern: str, why: str) -> pa.Array:
    refuse(pc.invert(pc.match_substring_regex(text, pattern)), why)
    return text


def _free_text(raw: pa.Array, column: Column) -> pa.Array:
    return _text(raw).fill_null("")


def _code(raw: pa.Array, column: Column) -> pa.Array:
    codes = pc.utf8_upper(_text(raw)).fill_null("")
    refuse(pc.greater(pc.utf8_length(codes), MAX_CODE_LENGTH), f"a code has at most {MAX_CODE_LENGTH} characters")
    return codes


def _option(raw: pa.Array, column: Column) -> pa.Array:
    spellings = {simplify(caption): caption for caption in column.options.values() if caption}
    spellings |= {str(number): caption for number, caption in column.options.items()}
    blank = "" if "" in column.options.values() else column.default
    captions = []
    for index, text in enumerate(_text(raw).to_pylist()):
        caption = blank if text is None else spellings.get(simplify(text) if text[0].isalpha() else text)
        if caption is None:
            raise BadValue(index, f"it is not one of {', '.join(filter(None, column.options.values()))}")
        captions.append(caption)
    return pa.array(captions, pa.string())


def _boolean(raw: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_boolean(raw.type):
        return raw
    text = pc.utf8_lower(_text(raw))
    places = pc.index_in(text, pa.array(list(BOOLEANS)))
    refuse(pc.and_(places.is_null(), text.is_valid()), "it is not true or false, yes or no, 1 or 0")
    return pa.array(list(BOOLEANS.values())).take(places)


def _integer(raw: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_signed_integer(raw.type):
        return raw.cast(pa.int64())
    if _is_text(raw) and pc.all(pc.and_(pc.ascii_is_decimal(raw), pc.less(pc.binary_length(raw), 19))).as_py():
        return raw.cast(pa.int64())
    text = _matching(_text(raw), r"^-?\d{1,18}(\.0+)?$", "it is not a whole number of at most 18 digits")
    return pc.replace_substring_regex(text, r"\.0+$", "").cast(pa.int64())


def _date(raw: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_date(raw.type) or pa.types.is_timestamp(raw.type):
        days = raw.cast(pa.date32(), safe=False)
    else:
        why = "it is not a date written as 2026-09-18"
        text = _matching(_text(raw), r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)?$", why)
        parsed = []
        for index, value in enumerate(text.to_pylist()):
            try:
                parsed.append(value and date.fromisoformat(value[:10]))
            except ValueError:
                raise BadValue(index, "there is no such day") from None
        days = pa.array(parsed, pa.date32())
    values = numbers(days)
    outside = (values < day_number(FIRST_DATE)) | (values > day_number(LAST_DATE))
    if outside.any():
        refuse(outside & flags(days.is_valid()), f"dates run from {FIRST_DATE} to {LAST_DATE}")
    return days


def _quantity(raw: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_decimal(raw.type) and raw.type.scale <= 5:
        _refuse_too_large(raw.cast(pa.float64()))
        return raw.cast(QUANTITY)
    if not (pa.types.is_integer(raw.type) or pa.types.is_float64(raw.type)):
        return _exact_quantity(raw)
    values = raw.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    scaled, is_sure = np.empty(len(values), np.int64), np.empty(len(values), bool)
    with np.errstate(invalid="ignore", over="ignore"):
        for part in cached_slices(len(values)):
            stretched = values[part] * SCALE
            scaled[part] = rounded = np.rint(stretched)
            # Near a half, or with many digits, only the number as it is written can say how it rounds.
            is_sure[part] = (np.abs(stretched - rounded) < 0.49) & (np.abs(rounded) < 1e13)
    doubtful = np.flatnonzero(~is_sure)
    if not len(doubtful):
        return from_numbers(scaled, QUANTITY)
    try:
        scaled[doubtful] = numbers(_exact_quantity(raw.take(doubtful)))
    except BadValue as bad:
        raise BadValue(int(doubtful[bad.index]), bad.why) from None
    return from_numbers(scaled, QUANTITY, valid=~np.isnan(values))


def _exact_quantity(raw: pa.Array) -> pa.Array:
    text = _matching(_text(raw), r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$", "it is not a number")
    size = text.cast(pa.float64())
    _refuse_too_large(size)
    text = pc.if_else(pc.less(pc.abs(size), 1e-6), "0", text)
    text = pc.replace_substring_regex(text, r"(\.\d{30})\d+", r"\1")
    exact = text.cast(pa.decimal256(76, 50))
    return pc.round(exact, 5, round_mode="half_towards_infinity").cast(pa.decimal128(18, 5)).cast(QUANTITY)


def _refuse_too_large(size: pa.Array) -> None:
    refuse(pc.greater_equal(pc.abs(size), float(MAX_QUANTITY)), f"a quantity must be under {MAX_QUANTITY:,}")


_CONVERTERS: dict[str, Callable[[pa.Array, Column], pa.Array]] = {
    "code": _code,
    "text": _free_text,
    "option": _option,
    "boolean": _boolean,
    "integer": _integer,
    "date": _date,
    "quantity": _quantity,
}
