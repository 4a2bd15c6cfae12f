"""Turns a query into SQL conditions. They keep every row that it selects, and may keep a few others."""

import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from replen_actors.base.filters import AllOf, AnyOf, Filter, Inequality, Like, Not, OneOf, parse_filter
from replen_actors.errors import InputError
from replen_actors.ingest.values import BOOLEANS
from replen_actors.replication.connectors.sql.catalog import Table
from replen_actors.replication.ports import Query
from replen_actors.store.manifest import Span

Condition = sa.ColumnElement[bool]

# These keep a statement within SQL Server's 2,100 parameters, and SQLite's depth of expressions.
_SPANS_AT_ONCE = 200
_FEW_KEYS = 1000
_MAX_TERMS, _MAX_GROUPS = 200, 10
_BINARY = {"postgresql": "C", "sqlite": "BINARY", "mssql": "Latin1_General_BIN2"}
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def statements(table: Table, query: Query) -> Iterator[list[Condition]]:
    """The conditions of each statement that the query needs. No row is selected by two of them."""
    common = rough(table, query)
    if not query.counter:
        yield common
    for start in range(0, len(query.spans) if query.counter else 0, _SPANS_AT_ONCE):
        yield [*common, within(table, query.counter or "", query.spans[start : start + _SPANS_AT_ONCE])]


def rough(table: Table, query: Query) -> list[Condition]:
    """The conditions for everything in the query but its counter."""
    found = [_filter(table, name, text) for name, text in query.filters.items()]
    if query.unsent:
        found.append(_filter(table, query.unsent, "0"))
    if query.keys is not None:
        most = _FEW_KEYS // query.keys.num_columns
        found += [_among(table, name, query.keys[name], most) for name in query.keys.column_names]
    return [condition for condition in found if condition is not None]


def counter_column(table: Table, counter: str) -> sa.ColumnElement:
    kind = table.field(counter).kind
    if not (pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        raise InputError(f"the counter '{counter}' must hold whole numbers.")
    return table.readable(counter)


def within(table: Table, counter: str, spans: Sequence[Span]) -> Condition:
    column = counter_column(table, counter)
    return sa.or_(sa.false(), *(column.between(whole_number(first), whole_number(last)) for first, last in spans))


def whole_number(value: int) -> sa.ColumnElement:
    return sa.literal(int(value), sa.BigInteger)


def exact(table: Table, name: str, column: sa.ColumnElement | None = None) -> sa.ColumnElement:
    """A field, or a `column` of its type, in a binary collation, so that only identical text compares as equal."""
    if column is None:
        column = table.column(name)
    if table.field(name).kind != pa.string() or table.dialect not in _BINARY:
        return column
    if table.dialect != "sqlite":
        column = sa.cast(column, sa.NVARCHAR if table.dialect == "mssql" else sa.Text)
    return sa.collate(column, _BINARY[table.dialect])


def _among(table: Table, name: str, keys: pa.ChunkedArray, most: int) -> Condition | None:
    kind, column = table.field(name).kind, table.readable(name)
    is_loose = table.dialect == "sqlite" and not isinstance(table.field(name).declared, sa.String | sa.Integer)
    if kind not in (pa.int64(), pa.string()) or is_loose:
        return None
    try:
        values = pc.unique(keys.cast(kind)).drop_null()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    if len(values) > most:
        ends = pc.min_max(values).as_py()
        return within(table, name, [(ends["min"], ends["max"])]) if kind == pa.int64() else None
    if kind == pa.int64():
        return column.in_([whole_number(value) for value in values.to_pylist()])
    texts = values.to_pylist()
    if any("\0" in text for text in texts):
        return None
    found = column.in_([sa.literal(text, sa.Unicode) for text in texts])
    # In SQLite, bytes sort after all text.
    return found | (column >= sa.literal(b"")) if table.dialect == "sqlite" else found


def _filter(table: Table, name: str, text: str) -> Condition | None:
    """A filter string as SQL. Values that the database might compare differently from Replen always pass."""
    kind, column, dialect = table.field(name).kind, table.readable(name), table.dialect
    if not text.strip() or len(re.findall(r"[|&]", text)) > _MAX_TERMS or text.count("(") > _MAX_GROUPS:
        return None
    doubtful: list[Condition] = [column.is_(None)]
    if kind == pa.string():
        if dialect not in _BINARY or not re.fullmatch("[ -~]*", text):
            return None
        column = exact(table, name)
        doubtful.append(_is_not_plain(column, dialect))
        column = sa.func.upper(sa.func.ltrim(sa.func.rtrim(column)))
    elif dialect == "sqlite":
        if pa.types.is_temporal(kind):  # text in any of several forms
            return None
        doubtful.append(sa.func.typeof(column) != "integer")
    with suppress(ValueError, KeyError, ArithmeticError):  # `selecting.matching` reports a bad filter
        return sa.or_(_condition(parse_filter(text), column, kind, dialect), *doubtful)
    return None


def _is_not_plain(text: sa.ColumnElement, dialect: str) -> Condition:
    """Beyond printable ASCII, databases differ in what they trim, and in their capitals."""
    if dialect == "postgresql":
        return text.regexp_match("[^ -~]")
    if dialect == "mssql":
        return text.like("%[^ -~]%")
    has_nul = sa.func.instr(text, sa.func.char(0)) > 0
    return sa.or_(text.bool_op("GLOB")("*[^ -~]*"), sa.func.typeof(text) != "text", has_nul)


def _condition(part: Filter, column: sa.ColumnElement, kind: pa.DataType, dialect: str) -> Condition:
    def compare(sign: str, text: str) -> Condition:
        if pa.types.is_timestamp(kind) and not kind.tz:  # a filter looks only at the day
            day = datetime.combine(date.fromisoformat(text), time()) + timedelta(sign in ("<=", ">"))
            return column < sa.literal(day) if "<" in sign else column >= sa.literal(day)
        return _OPERATORS[sign](column, _literal(text, kind, dialect))

    match part:
        case Not():
            return ~_condition(part.part, column, kind, dialect)
        case AllOf():
            return sa.and_(*(_condition(each, column, kind, dialect) for each in part.parts))
        case AnyOf():
            return sa.or_(*(_condition(each, column, kind, dialect) for each in part.parts))
        case Inequality():
            return compare(part.operator, part.value)
        case OneOf() if pa.types.is_timestamp(kind):
            return sa.or_(*(compare(">=", text) & compare("<=", text) for text in part.values))
        case OneOf():
            return column.in_([_literal(text, kind, dialect) for text in part.values])
        case Like() if kind == pa.string() and len(part.pattern) < 200:
            escaped = re.sub(r"[%_/\[]" if dialect == "mssql" else "[%_/]", r"/\g<0>", part.pattern)
            return column.like(sa.literal(escaped.replace("*", "%").replace("?", "_")), escape="/")
    raise ValueError(part)


def _literal(text: str, kind: pa.DataType, dialect: str) -> sa.ColumnElement:
    value: Any = text
    if pa.types.is_boolean(kind):
        value = BOOLEANS[text.lower()]
    elif pa.types.is_date(kind):
        value = date.fromisoformat(text)
    elif pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        if re.fullmatch(r"-?\d{1,18}", text):
            return whole_number(int(text))
        if dialect == "sqlite" or not re.fullmatch(r"-?\d{1,18}\.\d{1,6}", text):
            raise ValueError(text)
        value = Decimal(text)
    elif kind != pa.string():
        raise ValueError(text)
    return sa.literal(value)
