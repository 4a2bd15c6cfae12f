"""Stream a query's rows as Arrow: in bulk where the driver can, else from its rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from replen_actors.replication.connectors.sql.catalog import Table
from replen_actors.replication.connectors.sql.engines import Address
from replen_actors.replication.connectors.sql.pushdown import statements
from replen_actors.replication.connectors.sql.sessions import session
from replen_actors.replication.connectors.sql.snapshots import Snapshot, refuse_rewritten
from replen_actors.replication.connectors.sql.values import convert, from_python
from replen_actors.replication.ports import Query

_VALUES_PER_BATCH = 400_000
_ROWS_PER_FETCH = 300
"""So few that they are freed before the garbage collector looks at them."""
_BYTES_PER_BATCH = 8 << 20


def selects(table: Table, query: Query) -> Iterator[sa.Select]:
    columns = []
    for place, name in enumerate(query.fields):
        column, field = table.readable(name), table.field(name)
        is_single = pa.types.is_floating(field.kind) and not isinstance(field.declared, sa.Double)
        if table.dialect == "postgresql" and (pa.types.is_decimal(field.kind) or is_single):
            column = sa.cast(column, sa.Text)  # the server writes these digits faster than the driver does
        columns.append(column.label(f"c{place}"))
    return (sa.select(*columns).where(*conditions) for conditions in statements(table, query))


def read(connection: sa.Connection, table: Table, query: Query) -> Iterator[pa.Table]:
    schema, size = table.arrow_schema(query.fields), _VALUES_PER_BATCH // len(query.fields)
    gives_arrow = connection.dialect.driver == "mssqlpython"
    for select in selects(table, query):
        # To stream, SQLAlchemy fetches a row ahead, which the driver's own reader would miss.
        with connection.execute(select, execution_options={"stream_results": not gives_arrow}) as result:
            if gives_arrow:
                yield from _typed(result.cursor.arrow_reader(batch_size=size), schema)
            else:
                while (columns := _fetch(result, size))[0]:
                    yield pa.Table.from_arrays(list(map(_from_values, columns, schema)), schema=schema)


def read_postgresql(address: Address, snapshot: Snapshot | None, table: Table, query: Query) -> Iterator[pa.Table]:
    """Read through the Arrow driver. Values are inlined, as it uses COPY only for a statement without parameters."""
    from adbc_driver_manager import AdbcStatement, Error
    from adbc_driver_postgresql import StatementOptions
    from sqlalchemy.dialects.postgresql.base import PGDialect

    dialect = PGDialect(paramstyle="numeric_dollar")
    dialect._backslash_escapes = False
    setup = "SET standard_conforming_strings = on; SET timezone = 'UTC'; SET jit = off"
    try:
        with session(address, snapshot) as connection, AdbcStatement(connection) as statement:

            def stream(text: str) -> pa.RecordBatchReader:
                statement.set_sql_query(text)
                return pa.RecordBatchReader.from_stream(statement.execute_query()[0])

            def do(text: str) -> None:
                statement.set_sql_query(text)
                statement.execute_update()

            do(f"{setup}; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            statement.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: _BYTES_PER_BATCH})
            if snapshot:
                snapshot.enter(do, Error)
            for select in selects(table, query):
                with stream(str(select.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))) as batches:
                    yield from _typed(batches, table.arrow_schema(query.fields))
            if snapshot:
                refuse_rewritten(lambda text: stream(text).read_all()[0].to_pylist())
            do("ROLLBACK")
    except (Error, OSError, pa.ArrowInvalid) as error:
        raise address.failure(error) from None


def _fetch(result: sa.CursorResult, count: int) -> list[list[Any]]:
    """About `count` more rows, as columns."""
    columns: list[list[Any]] = [[] for _ in result.keys()]  # noqa: SIM118
    while len(columns[0]) < count and (rows := result.fetchmany(_ROWS_PER_FETCH)):
        for column, values in zip(columns, zip(*rows, strict=True), strict=True):
            column += values
    return columns


def _from_values(values: Sequence[Any], field: pa.Field) -> pa.Array:
    if not pa.types.is_dictionary(field.type):
        return from_python(values, field.type, field.name)
    ids: dict[Any, int] = {}
    places = pa.array([None if v is None else ids.setdefault(v, len(ids)) for v in values], pa.int32())
    return pa.DictionaryArray.from_arrays(places, from_python(list(ids), field.type.value_type, field.name))


def _typed(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.Table]:
    for batch in batches:
        if batch.num_rows:
            yield pa.Table.from_arrays(list(map(_column, batch.columns, schema)), schema=schema)


def _column(values: pa.Array, field: pa.Field) -> pa.Array:
    if not pa.types.is_dictionary(field.type):
        return convert(values, field.type, field.name)
    encoded = pc.dictionary_encode(values)
    distinct = convert(encoded.dictionary, field.type.value_type, field.name)
    return pa.DictionaryArray.from_arrays(encoded.indices, distinct, safe=False)
