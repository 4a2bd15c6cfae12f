"""Loads Arrow rows into SQL tables, mostly temporary ones that have the column types of a target."""

import uuid
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import sqlalchemy as sa

from replen_actors.base.arrays import value_type, whole
from replen_actors.errors import InputError
from replen_actors.exports.formats import as_text
from replen_actors.replication.connectors.sql.catalog import Field, Table, clause
from replen_actors.replication.connectors.sql.kinds import WIDE, is_bytes
from replen_actors.replication.connectors.sql.spellings import respell
from replen_actors.replication.connectors.sql.values import by_distinct, convert, unfit, widened

_VALUES_PER_LOAD = 1_000_000
_INTEGERS = {"SMALLINT": pa.int16(), "INTEGER": pa.int32()}


def temporary_name(connection: sa.Connection) -> str:
    return f"{'#' if connection.dialect.name == 'mssql' else ''}replen_{uuid.uuid4().hex[:16]}"


def temporary(connection: sa.Connection, *columns: sa.Label) -> sa.TableClause:
    """Create an empty table that lasts until the connection closes.

    The statement has no parameters, because SQL Server would then drop the table at once.
    """
    name, select = temporary_name(connection), sa.select(*columns).where(sa.false())
    connection.execute(select.into(name, temporary=True))
    return clause(name, select.selected_columns.keys())


def like(connection: sa.Connection, table: Table, names: Sequence[str]) -> sa.TableClause:
    """Create a temporary table with the types of these fields. Its columns are c0, c1 and so on."""
    columns = (table.column(name).label(f"c{place}") for place, name in enumerate(names))
    return temporary(connection, *columns)


def has_key(table: Table, names: Sequence[str], staged: Sequence[sa.ColumnElement]) -> sa.ColumnElement[bool]:
    """Whether a row of `table` equals a staged one in these fields. It is never null."""
    own = list(map(table.column, names))
    if table.dialect == "sqlite":  # it indexes the values of IN, but would scan them for each EXISTS
        return sa.case((sa.tuple_(*own).in_(sa.select(*staged)), 1), else_=0) == 1
    return sa.exists().where(*(one == other for one, other in zip(own, staged, strict=True))).correlate(table.sql)


def stage_keys(connection: sa.Connection, table: Table, keys: pa.Table) -> sa.ColumnElement[bool]:
    """Load `keys` into a temporary table, and return the condition that a row of `table` has one of them."""
    fields = [table.field(name) for name in keys.column_names]
    keys = keys.drop_null()
    for name, field in zip(keys.column_names, fields, strict=True):
        if (length := _length(field)) and keys:  # no row has a key that is too long for it
            keys = keys.filter(pc.less_equal(pc.utf8_length(convert(whole(keys[name]), field.kind, name)), length))
    staged = like(connection, table, keys.column_names)
    load(connection, staged, fields, [keys])
    respell(connection, table, staged, dict(zip(keys.column_names, staged.c, strict=True)))
    return has_key(table, keys.column_names, list(staged.c))


def load(
    connection: sa.Connection,
    staged: sa.TableClause,
    fields: Sequence[Field],
    parts: Iterable[pa.Table],
    verbatim: Collection[str] = (),
    is_temporary: bool = True,
) -> int:
    """Load the rows, and return their number. The columns of `parts`, `fields` and `staged` match by position."""
    count, dialect = 0, connection.dialect.name
    for part in parts:
        for batch in part.to_batches(max(_VALUES_PER_LOAD // len(fields), 1)):
            if batch.num_rows:
                pairs = zip(batch.columns, fields, strict=True)
                columns = [_fitted(values, field, dialect, field.name in verbatim) for values, field in pairs]
                (_copy if dialect == "postgresql" else _insert)(connection, staged, fields, columns)
                count += batch.num_rows
    if dialect == "postgresql" and is_temporary:  # it never analyses a temporary table by itself
        connection.exec_driver_sql("SET LOCAL default_statistics_target = 10")
        connection.exec_driver_sql(f"ANALYZE {connection.dialect.identifier_preparer.quote(staged.name)}")
    return count


def takes_copy(connection: sa.Connection, table: Table) -> bool:
    """Whether COPY does to the table just what INSERT would."""
    if table.dialect != "postgresql":
        return False
    plain = sa.text(
        "SELECT relkind = 'r' AND NOT (relrowsecurity OR relhasrules) FROM pg_class "
        "WHERE oid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"
    )
    return bool(connection.scalar(plain, {"schema": table.schema, "name": table.name}))


def _length(field: Field) -> int | None:
    is_limited = isinstance(field.declared, sa.String) and not isinstance(field.declared, sa.Enum)
    return getattr(field.declared, "length", None) if is_limited else None


def _fitted(values: pa.Array, field: Field, dialect: str, is_verbatim: bool) -> pa.Array:
    """The values in a type that the field takes, or an error that names one which does not fit."""
    kind, own = field.kind, value_type(values.type)
    if is_verbatim and is_bytes(own) and not is_bytes(kind):
        if dialect != "sqlite":
            raise InputError(f"the field '{field.name}' cannot hold bytes, so it cannot skip text conversion.")
        kind = pa.binary()
    elif dialect == "sqlite" and isinstance(field.declared, sa.types.NullType):
        kind = own  # a column without a type takes anything
    elif pa.types.is_integer(kind) and dialect != "sqlite":
        kind = _INTEGERS.get(type(field.declared).__name__, kind)
    elif pa.types.is_decimal(kind) and pa.types.is_decimal(own):
        is_roomy = own.scale <= kind.scale and own.precision - own.scale <= kind.precision - kind.scale
        kind = own if is_roomy or kind == WIDE else kind
    elif dialect == "sqlite" and kind == WIDE and not getattr(field.declared, "precision", None):
        kind = own if own in (pa.string(), pa.int64(), pa.float64()) else kind
    if own == kind and pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    values = convert(values, kind, field.name, may_round=True)
    if values.null_count and not field.is_nullable:
        raise InputError(f"the field '{field.name}' cannot be null, but a row has no value for it.")
    if kind == pa.string() and (length := _length(field)) and (pc.max(pc.binary_length(values)).as_py() or 0) > length:
        for value in values.filter(pc.greater(pc.utf8_length(values), length))[:1].to_pylist():
            raise unfit(field.name, value, f"it has more than {length} characters")
    return values


def _copy(connection: sa.Connection, staged: sa.TableClause, fields: Sequence[Field], columns: list[pa.Array]) -> None:
    import psycopg
    from psycopg.sql import SQL, Identifier

    def as_hex(values: pa.Array) -> pa.Array:
        return pa.array([None if value is None else rf"\x{value.hex()}" for value in values.to_pylist()], pa.string())

    def as_written(values: pa.Array) -> pa.Array:
        if values.type == WIDE:  # a column without a scale would keep all 38 places
            return as_text(values)
        return as_hex(values) if is_bytes(values.type) else values

    sink, written = pa.BufferOutputStream(), list(map(as_written, columns))
    csv.write_csv(pa.table(written, staged.c.keys()), sink, csv.WriteOptions(include_header=False, batch_size=8192))
    driver: Any = connection.connection.driver_connection
    into = Identifier(*filter(None, (staged.schema, staged.name)))
    names = SQL(", ").join(map(Identifier, staged.c.keys()))
    try:
        with driver.cursor().copy(SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(into, names)) as copy:
            copy.write(memoryview(sink.getvalue()))
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        for own, field, values in zip(staged.c, fields, columns, strict=True):
            if f"column {own.name}:" in (error.diag.context or ""):
                why = error.diag.message_primary
                raise InputError(f"a value does not fit the field '{field.name}': {why}.") from None
            if values.type == pa.string():
                for value in values.filter(pc.match_substring(values, "\0"))[:1].to_pylist():
                    raise unfit(field.name, value, "PostgreSQL's text cannot hold a NUL character") from None
        raise sa.exc.DBAPIError(None, None, error) from None
    except psycopg.Error as error:
        raise sa.exc.DBAPIError(None, None, error) from None


def _insert(
    connection: sa.Connection, staged: sa.TableClause, fields: Sequence[Field], columns: list[pa.Array]
) -> None:
    if connection.dialect.name == "sqlite":
        rows = list(zip(*map(_for_sqlite, columns, fields), strict=True))
        connection.exec_driver_sql(str(sa.insert(staged).compile(connection)), rows)
    else:
        connection.execute(sa.insert(staged), pa.table(columns, staged.c.keys()).to_pylist())


def _sqlite_number(number: Decimal | int, field: Field) -> int | float:
    """A float may lose a number's last decimal places, but must not change its whole part."""
    if number == int(number) and -(2**63) <= number < 2**63:
        return int(number)
    if int(Decimal(repr(float(number)))) != int(number) and not -(2**53) < number < 2**53:
        raise unfit(field.name, Decimal(number), "SQLite would round it. Make the field a text column")
    return float(number)


def _for_sqlite(values: pa.Array, field: Field) -> list[Any]:
    """The values as integers, floats, text or bytes, which are all that SQLite has."""
    if pa.types.is_decimal(values.type) or values.type == pa.uint64():
        encoded = pc.dictionary_encode(widened(values), "encode")
        numbers = [None if n is None else _sqlite_number(n, field) for n in encoded.dictionary.to_pylist()]
        return [numbers[place] for place in encoded.indices.to_pylist()]
    if pa.types.is_temporal(values.type):
        values = by_distinct(values, lambda some: pc.replace_substring_regex(some.cast("string"), r"\.0+(Z?)$", r"\1"))
    return values.to_pylist()
