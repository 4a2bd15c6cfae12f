"""Give values another type without losing anything, or say which one does not fit."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.errors import InputError
from replen_actors.ingest.values import BOOLEANS
from replen_actors.replication.connectors.sql.kinds import is_bytes, is_text

_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_NO_CAST = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError)
_types = pa.types
_NOUNS = {
    is_text: "UTF-8 text",
    _types.is_boolean: "true or false",
    _types.is_integer: "a whole number",
    _types.is_time: "a time like 14:30:00",
    _types.is_temporal: "a date like 2026-09-18",
}


def unfit(field: str, value: object, why: str) -> InputError:
    shown = _text(value) if isinstance(value, Decimal | date | time) else repr(value)
    return InputError(f"the value {shown[:80]} does not fit the field '{field}': {why}.")


def from_python(values: Sequence[Any], kind: pa.DataType, field: str) -> pa.Array:
    """Convert a driver's values to Arrow. In SQLite, one column may hold values of several types."""
    if len(set(map(type, values)) - {type(None)}) <= 1:
        with suppress(*_NO_CAST):
            return convert(pa.array(values), kind, field)
    return _one_by_one(values, kind, field, False)


def convert(values: pa.Array, kind: pa.DataType, field: str, may_round: bool = False) -> pa.Array:
    """Convert values to `kind`. With `may_round`, a decimal may lose its last places, but never all its digits."""
    if values.type == kind:
        return values
    values = widened(values)
    if _types.is_dictionary(values.type):
        return by_distinct(values, lambda distinct: convert(distinct, kind, field, may_round))
    with suppress(*_NO_CAST):
        if (cast := _cast(values, kind)) is not None:
            return cast
    if _types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
        return _one_by_one(values.to_pylist(), kind, field, may_round)
    return by_distinct(values, lambda distinct: _one_by_one(distinct.to_pylist(), kind, field, may_round))


def widened(values: pa.Array) -> pa.Array:
    """Short decimals as decimal128, because Arrow has few functions for those that the store keeps."""
    is_short = _types.is_decimal(values.type) and values.type.bit_width < 128
    return values.cast(pa.decimal128(values.type.precision, values.type.scale)) if is_short else values


def by_distinct(values: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `change` once to each distinct value."""
    encoded = pc.dictionary_encode(values)
    if _types.is_dictionary(values.type):  # it may hold values that no row uses
        used = pc.dictionary_encode(encoded.indices)
        return change(encoded.dictionary.take(used.dictionary)).take(used.indices)
    return change(encoded.dictionary).take(encoded.indices)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow's own cast, for the pairs of types where it fails rather than lose something. Otherwise None."""
    own = values.type
    is_exact = _types.is_integer(own) or _types.is_decimal(own)
    if _types.is_decimal(kind) and _types.is_integer(own):
        return values.cast(pa.decimal128(38, 0)).cast(kind)
    is_to_float = _types.is_floating(kind) and (_types.is_decimal(own) or own == pa.float32())
    if is_to_float or (_types.is_decimal(kind) and _types.is_floating(own)):
        return _from_text(values.cast(pa.string()), kind)  # the number as it is written, not its binary neighbour
    if _types.is_decimal(kind) and is_text(own):
        return _from_text(values, kind)
    is_safe = (
        _types.is_null(own)
        or (_types.is_integer(kind) and (is_exact or _types.is_floating(own) or _types.is_boolean(own)))
        or (_types.is_decimal(kind) and is_exact)
        or (_types.is_floating(kind) and _types.is_integer(own))
        or (is_text(kind) and (is_text(own) or is_bytes(own) or _types.is_integer(own) or _types.is_date(own)))
        or (is_bytes(kind) and (is_text(own) or is_bytes(own)))
        or (_types.is_timestamp(kind) and (_types.is_timestamp(own) or _types.is_date(own) or is_text(own)))
        or (_types.is_date(kind) and is_text(own))
    )
    return values.cast(kind) if is_safe else None


def _from_text(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    # Arrow overflows in silence on a number with very many digits or a large exponent.
    if _types.is_decimal(kind):
        pattern = rf"^-?\d{{1,{kind.precision - kind.scale or 1}}}(\.\d{{1,{kind.scale or 1}}})?$"
        if pc.all(pc.match_substring_regex(text, pattern)).as_py() is False:
            return None
    return text.cast(kind)


def _one_by_one(values: Sequence[Any], kind: pa.DataType, field: str, may_round: bool) -> pa.Array:
    done: list[Any] = []
    for value in values:
        try:
            done.append(None if value is None else _one(value, kind, may_round))
        except _Unfit as error:
            raise unfit(field, value, str(error)) from None
        except (ValueError, TypeError, KeyError, ArithmeticError):
            noun = next((noun for test, noun in _NOUNS.items() if test(kind)), "a number")
            raise unfit(field, value, f"it is not {noun}") from None
    return pa.array(done, kind)


class _Unfit(ValueError):
    """A value of the right kind that the field cannot hold. The message says why."""


def as_time(value: Any, kind: pa.DataType) -> date | time:
    if _types.is_time(kind):
        return time.fromisoformat(_text(value))
    moment = datetime.fromisoformat(_text(value).strip())
    moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    if _types.is_date(kind) and moment.time() != time():
        raise _Unfit("a date cannot hold its time of day")
    return moment.date() if _types.is_date(kind) else moment


def _one(value: Any, kind: pa.DataType, may_round: bool) -> Any:
    if is_text(kind):
        return _text(value)
    if is_bytes(kind):
        return bytes(value) if isinstance(value, bytes | memoryview | bytearray) else _text(value).encode()
    if _types.is_boolean(kind):
        return BOOLEANS[_text(value).strip().lower()]
    if _types.is_temporal(kind):
        return as_time(value, kind)
    number = Decimal(value if isinstance(value, int) else _text(value))
    if _types.is_floating(kind):
        if isinstance(value, int) and float(value) != value:
            raise _Unfit("it has too many digits")
        return float(number)
    if not number.is_finite():
        raise ValueError(value)
    if _types.is_integer(kind):
        if not -(2 ** (kind.bit_width - 1)) <= number < 2 ** (kind.bit_width - 1):
            raise _Unfit("it is too large")
        if number != int(number):
            raise ValueError(value)
        return int(number)
    limit = 10 ** (kind.precision - kind.scale)
    last_place = Decimal(1).scaleb(-kind.scale)
    if number.copy_abs() >= limit or (rounded := _EXACT.quantize(number, last_place)).copy_abs() >= limit:
        raise _Unfit("it is too large")
    if rounded != number and not (may_round and rounded and kind.scale):
        raise _Unfit(f"the field has only {kind.scale} decimal places")
    return rounded


def _text(value: Any) -> str:
    if isinstance(value, Decimal):
        return format(value.normalize(_EXACT), "f")
    if isinstance(value, bool):
        return str(value).lower()
    return bytes(value).decode() if isinstance(value, bytes | memoryview | bytearray) else str(value)
