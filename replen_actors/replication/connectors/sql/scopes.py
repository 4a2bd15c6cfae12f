"""The SQL condition for exactly the target rows that a change may remove."""

import pyarrow as pa
import sqlalchemy as sa

from replen_actors.replication.connectors.sql import reading, staging
from replen_actors.replication.connectors.sql.catalog import Field, Table
from replen_actors.replication.connectors.sql.pushdown import Condition, counter_column, exact, rough, within
from replen_actors.replication.ports import Query
from replen_actors.replication.selecting import exactly

_FEW_SPANS = 200


def inside(connection: sa.Connection, table: Table, scope: Query | None) -> list[Condition]:
    """The conditions that select exactly the rows in `scope`."""
    if scope is None:
        return []
    found = []
    if scope.counter:
        found.append(_in_spans(connection, table, scope))
    if scope.keys is not None:
        found.append(staging.stage_keys(connection, table, scope.keys))
    own = [Query("", filters={name: text}) for name, text in scope.filters.items()]
    own += [Query("", unsent=scope.unsent)] if scope.unsent else []
    return found + [_passing(connection, table, query, found) for query in own]


def _in_spans(connection: sa.Connection, table: Table, scope: Query) -> Condition:
    if len(scope.spans) <= _FEW_SPANS:
        return within(table, scope.counter or "", scope.spans)
    spans = _numbers(connection, [list(ends) for ends in zip(*scope.spans, strict=True)])
    return sa.exists().where(counter_column(table, scope.counter or "").between(*spans.c))


def _passing(connection: sa.Connection, table: Table, query: Query, others: list[Condition]) -> Condition:
    """The exact condition for one filter string.

    The database numbers the field's distinct values, and Replen tells it the numbers of those that pass. So no value
    has to be converted back, and the collation does not matter.
    """
    (name,) = query.tested
    field, column = table.field(name), exact(table, name)
    distinct = sa.select(column.label("value")).where(*others, *rough(table, query)).distinct().subquery()
    values = staging.temporary(connection, _no_number("place"), column.label("value"))
    connection.execute(sa.insert(values).from_select(list(values.c), sa.select(row_number(), distinct.c.value)))
    fields = {"place": Field("place", sa.BigInteger(), pa.int64()), "value": Field("value", field.declared, field.kind)}
    numbered = Table(values.name, None, table.dialect, fields)
    filters = {"value": query.filters[name]} if query.filters else {}
    asked = Query("", ("place", "value"), filters, unsent=query.unsent and "value")
    parts = list(exactly(lambda each: reading.read(connection, numbered, each), asked))
    places = _numbers(connection, [[place for part in parts for place in part["place"].to_pylist()]])
    passes = column.in_(sa.select(values.c.value).where(values.c.place.in_(sa.select(*places.c))))
    return passes | table.column(name).is_(None) if any(part["value"].null_count for part in parts) else passes


def _numbers(connection: sa.Connection, columns: list[list[int]]) -> sa.TableClause:
    names = [f"c{place}" for place in range(len(columns))]
    staged = staging.temporary(connection, *map(_no_number, names))
    rows = pa.table([pa.array(c, pa.int64()) for c in columns], names)
    staging.load(connection, staged, [Field(name, sa.BigInteger(), pa.int64()) for name in names], [rows])
    return staged


def _no_number(name: str) -> sa.Label:
    return sa.cast(sa.null(), sa.BigInteger).label(name)


def row_number() -> sa.ColumnElement:
    """Numbers the rows in any order. SQL Server requires an ORDER BY, so it gets a constant one."""
    return sa.func.row_number().over(order_by=sa.select(sa.null()).scalar_subquery())
