"""Turn one raw column into its clean form, or say which row cannot be read and why."""

from collections.abc import Callable
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import (
    QUANTITY,
    SCALE,
    cached_slices,
    coded,
    day_number,
    flags,
    from_numbers,
    numbers,
    repeated,
    whole,
)
from replen_actors.base.codes import as_codes, as_seen
from replen_actors.base.filters import BLANK_DATES
from replen_actors.base.weekdays import format_weekdays, parse_weekdays
from replen_actors.ingest.bad_values import BadValue, refuse
from replen_actors.ingest.conventions import Convention
from replen_actors.ingest.line_types import OTHER_TYPE, is_other_type
from replen_actors.tables.inputs import TYPES, Column, simplify

MAX_CODE_LENGTH = 100
MAX_QUANTITY = 10**12
FIRST_DATE, LAST_DATE = date(1900, 1, 1), date(2199, 12, 31)
_LONG_COLUMN = 100_000
_BLANK_DATES = [day_number(day) for day in BLANK_DATES]
_UTC = ("UTC", "Etc/UTC", "+00:00")
_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def clean(raw: pa.ChunkedArray, column: Column, convention: Convention) -> pa.Array:
    """Convert a raw column to the type of its kind, or raise `BadValue` for a row that cannot be read."""
    if raw.null_count == len(raw):
        raw = repeated("", len(raw))
    if pa.types.is_nested(raw.type) or pa.types.is_duration(raw.type):
        raise BadValue(0, f"a column of type {raw.type} cannot be read")
    convert = _CONVERTERS[column.kind]
    is_code = pa.types.is_dictionary(TYPES[column.kind])
    if is_code or pa.types.is_dictionary(raw.type) or (_is_text(raw) and column.kind != "integer"):
        # Columns repeat few values, so each distinct one is converted once.
        distinct, ids = _encoded(raw)
        if ids.null_count:
            ids = ids.cast(pa.int32()).fill_null(len(distinct))
            distinct = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
        values, places = _convert_distinct(distinct, numbers(ids), lambda some: convert(some, column, convention))
        result = coded(places, values) if is_code else values.take(places)
    else:
        result = convert(whole(raw), column, convention)
    if not column.may_be_negative:
        refuse(pc.less(result, 0), "it cannot be negative")
    return result


def _encoded(raw: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
    """The column's distinct values, and each row's id among them."""
    if isinstance(raw, pa.ChunkedArray) and not pa.types.is_dictionary(raw.type):
        if len(raw) > _LONG_COLUMN and raw.type in (pa.string(), pa.large_string()) and not raw.null_count:
            from replen_actors.base import short_codes  # imports Numba, which only pays for long columns

            if found := short_codes.encode(raw):
                return found
        chunks = pc.dictionary_encode(raw).chunks  # they share one dictionary, so there is nothing to unify
        return chunks[-1].dictionary, pa.concat_arrays([chunk.indices for chunk in chunks])
    encoded = pc.dictionary_encode(whole(raw))
    return encoded.dictionary, encoded.indices


def _convert_distinct(
    distinct: pa.Array, ids: np.ndarray, convert: Callable[[pa.Array], pa.Array]
) -> tuple[pa.Array, np.ndarray]:
    """Convert each distinct value once, and return those with the rows' ids. An error points at a row."""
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


def trimmed(raw: pa.Array, trim: Callable[[pa.Array], pa.Array] = as_seen) -> pa.Array:
    """Text as `as_seen` gives it, null where blank. Free text, which is to stay as written, needs another `trim`."""
    if pa.types.is_floating(raw.type):  # whole numbers with gaps come from pandas as floats
        raw = pc.if_else(pc.is_nan(raw), None, raw)
        if pc.all(pc.and_(pc.equal(pc.floor(raw), raw), pc.less(pc.abs(raw), 2.0**53))).as_py():
            raw = raw.cast(pa.int64())
    try:
        text = trim(raw.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValue(0, f"a column of type {raw.type} cannot be read") from None
    return pc.if_else(pc.equal(text, ""), None, text)


def trim_free_text(text: pa.Array) -> pa.Array:
    """Drop the spaces and NULs that pad a text, and nothing else."""
    return pc.utf8_trim_whitespace(pc.utf8_rtrim(pc.utf8_trim_whitespace(text), "\0"))


def _matching(text: pa.Array, pattern: str, why: str) -> pa.Array:
    refuse(pc.invert(pc.match_substring_regex(text, pattern)), why)
    return text


def _free_text(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    return trimmed(raw, trim_free_text).fill_null("")


def _code(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    # ="007" is how some exports keep a spreadsheet from dropping the zeros.
    unwrapped = trimmed(raw).fill_null("")
    if pc.any(pc.starts_with(unwrapped, "=")).as_py():
        unwrapped = pc.replace_substring_regex(unwrapped, '^="(.*)"$', r"\1")
    codes = as_codes(unwrapped)
    refuse(pc.match_substring_regex(codes, r"[\r\n]"), "a code has no line break. Look for a stray quote")
    refuse(pc.is_in(codes, pa.array(_SPREADSHEET_ERRORS)), "this is a spreadsheet's error, not a code")
    if pc.any(pc.match_substring(codes, "+")).as_py():
        refuse(pc.match_substring_regex(codes, r"^\d([.,]\d+)?E\+\d\d$"), "a spreadsheet has rounded this code")
    refuse(pc.greater(pc.utf8_length(codes), MAX_CODE_LENGTH), f"a code has at most {MAX_CODE_LENGTH} characters")
    return codes


def _option(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    spellings = {simplify(caption): caption for caption in column.options.values() if caption}
    spellings |= {str(number): caption for number, caption in column.options.items()}
    spellings |= {
        simplify(own): spellings[simplify(caption)]
        for own, caption in convention.reading.options.items()
        if simplify(caption) in spellings
    }
    blank = "" if "" in column.options.values() else column.default
    captions = []
    for index, text in enumerate(trimmed(raw).to_pylist()):
        caption = blank if text in (None, "_x0020_") else spellings.get(simplify(text) if text[0].isalpha() else text)
        if caption is None and is_other_type(text, column, spellings, raw, convention):
            caption = OTHER_TYPE
        if caption is None:
            known = ", ".join(filter(None, column.options.values()))
            raise BadValue(index, f"it is not one of {known}. The setting reading.options maps other values")
        captions.append(caption)
    return pa.array(captions, pa.string())


def _weekdays(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    texts = []
    for index, text in enumerate(trimmed(raw).to_pylist()):
        try:
            texts.append(format_weekdays(parse_weekdays(text or "")))
        except ValueError as error:
            raise BadValue(index, str(error)) from None
    return pa.array(texts, pa.string())


def _boolean(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    if pa.types.is_boolean(raw.type):
        return raw
    mapped = {own.lower(): word.lower() for own, word in convention.reading.options.items()}
    words = BOOLEANS | {own: BOOLEANS[word] for own, word in mapped.items() if word in BOOLEANS}
    text = pc.utf8_lower(trimmed(raw))
    places = pc.index_in(text, pa.array(list(words)))
    why = "it is not true or false, yes or no, 1 or 0. The setting reading.options maps other values"
    refuse(pc.and_(places.is_null(), text.is_valid()), why)
    return pa.array(list(words.values())).take(places)


def _number_text(raw: pa.Array, convention: Convention, whole_only: bool = False) -> pa.Array:
    return convention.standard_numbers(trimmed(raw), whole_only) if _is_text(raw) else trimmed(raw)


def _integer(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    if pa.types.is_signed_integer(raw.type):
        return raw.cast(pa.int64())
    if _is_text(raw) and pc.all(pc.and_(pc.ascii_is_decimal(raw), pc.less(pc.binary_length(raw), 19))).as_py():
        return raw.cast(pa.int64())
    text = _matching(
        _number_text(raw, convention, whole_only=True),
        r"^[+-]?\d{1,18}(\.0+)?$",
        "it is not a whole number of at most 18 digits",
    )
    return pc.replace_substring_regex(text, r"^\+|\.0+$", "").cast(pa.int64())


def _date(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    if pa.types.is_date(raw.type) or pa.types.is_timestamp(raw.type):
        days = raw.cast(pa.date32(), safe=False)
        if getattr(raw.type, "tz", None) in _UTC:
            days = _local_days(raw, days, convention.reading.time_zone)
    else:
        parsed = []
        for index, parts in enumerate(convention.standard_dates(trimmed(raw))):
            try:
                parsed.append(parts and date(*parts))
            except ValueError:
                order = f" when read {convention.chosen}, as the column is" if convention.chosen else ""
                raise BadValue(index, f"there is no such day{order}") from None
        days = pa.array(parsed, pa.date32())
    values = numbers(days)
    outside = (values < day_number(FIRST_DATE)) | (values > day_number(LAST_DATE))
    if outside.any():
        days = pc.if_else(np.isin(values, _BLANK_DATES), None, days)
        refuse(outside & flags(days.is_valid()), f"dates run from {FIRST_DATE} to {LAST_DATE}")
    return days


def _local_days(moments: pa.Array, utc_days: pa.Array, zone: ZoneInfo | None) -> pa.Array:
    """The local dates of UTC timestamps. Exact midnight keeps its date, as that is how databases store a date."""
    is_moment = pc.not_equal(moments, utc_days.cast(moments.type))
    if zone is None:
        refuse(is_moment, "it is a moment in UTC, whose day depends on the place. Set reading.time_zone in replen.toml")
        return utc_days
    local_days = moments.cast(pa.timestamp(moments.type.unit, zone.key)).cast(pa.date32(), safe=False)
    return pc.if_else(is_moment, local_days, utc_days)


def _quantity(raw: pa.Array, column: Column, convention: Convention) -> pa.Array:
    """Round to five places, half away from zero. Floats do the easy rows, and exact decimals do the rest."""
    if pa.types.is_decimal(raw.type) and raw.type.scale <= 5:
        _refuse_too_large(raw.cast(pa.float64()))
        return raw.cast(QUANTITY)
    if pa.types.is_decimal128(raw.type):
        values = _as_floats(raw)
    elif pa.types.is_integer(raw.type) or pa.types.is_float64(raw.type):
        values = raw.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        return _exact_quantity(raw, convention)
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
        scaled[doubtful] = numbers(_exact_quantity(raw.take(doubtful), convention))
    except BadValue as bad:
        raise BadValue(int(doubtful[bad.index]), bad.why) from None
    return from_numbers(scaled, QUANTITY, valid=~np.isnan(values))


def _as_floats(decimals: pa.Array) -> np.ndarray:
    """Approximate 128-bit decimals from their two words. Arrow's cast is slower, as it divides in 128 bits."""
    words = np.frombuffer(decimals.buffers()[1], np.int64, 2 * len(decimals), 16 * decimals.offset)
    low, high = words[::2], words[1::2]
    values = ((high + (low < 0)) * 2.0**64 + low) / 10.0**decimals.type.scale
    return np.where(flags(decimals.is_valid()), values, np.nan) if decimals.null_count else values


def _exact_quantity(raw: pa.Array, convention: Convention) -> pa.Array:
    """Round each value by way of its text, which is exact but slow."""
    text = _matching(
        _number_text(raw, convention), r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$", "it is not a number"
    )
    size = text.cast(pa.float64())
    _refuse_too_large(size)
    text = pc.if_else(pc.less(pc.abs(size), 1e-6), "0", text)
    text = pc.replace_substring_regex(text, r"(\.\d{30})\d+", r"\1")
    exact = text.cast(pa.decimal256(76, 50))
    return pc.round(exact, 5, round_mode="half_towards_infinity").cast(pa.decimal128(18, 5)).cast(QUANTITY)


def _refuse_too_large(size: pa.Array) -> None:
    refuse(pc.greater_equal(pc.abs(size), float(MAX_QUANTITY)), f"a quantity must be under {MAX_QUANTITY:,}")


_CONVERTERS: dict[str, Callable[[pa.Array, Column, Convention], pa.Array]] = {
    "code": _code,
    "text": _free_text,
    "option": _option,
    "weekdays": _weekdays,
    "boolean": _boolean,
    "integer": _integer,
    "date": _date,
    "quantity": _quantity,
}
