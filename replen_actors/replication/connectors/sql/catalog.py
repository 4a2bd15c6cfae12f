"""Find the table that a name stands for, and learn its columns."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from replen_actors.errors import InputError, did_you_mean
from replen_actors.ingest.names import company_named
from replen_actors.replication.connectors.sql.kinds import WIDE, arrow_type, is_rowversion
from replen_actors.replication.ports import find_name, require_name
from replen_actors.tables.inputs import simplify

_BASE_APPLICATION = "437dbf0e-84ff-417a-965d-ed2bb9650972"
_POSTGRESQL_NAME_BYTES = 63
_SAMPLE = 1000
Place = tuple[str | None, str]
"""A table's schema, if its name gives one, and the rest of its name."""


@dataclass(frozen=True)
class Field:
    """A column of a database table, with its declared SQL type and the Arrow type that it is read as."""

    name: str
    declared: sa.types.TypeEngine
    kind: pa.DataType
    is_nullable: bool = True
    is_generated: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """A table or view as the database describes it."""

    name: str
    schema: str | None
    dialect: str
    fields: dict[str, Field]
    primary_key: tuple[str, ...] = ()

    @cached_property
    def sql(self) -> sa.TableClause:
        return clause(self.name, list(self.fields), self.schema)

    def field(self, name: str) -> Field:
        return self.fields[require_name(name, list(self.fields), f"{self.name} has no field")]

    def column(self, name: str) -> sa.ColumnElement:
        return self.sql.c[self.field(name).name]

    def readable(self, name: str) -> sa.ColumnElement:
        """The expression that reads a field. A type that Arrow lacks, such as uuid or JSON, is cast to text."""
        field, column = self.field(name), self.column(name)
        if is_rowversion(field.declared):
            return sa.cast(column, sa.BigInteger)
        is_text = isinstance(field.declared, sa.VARCHAR | sa.CHAR | sa.TEXT | sa.NVARCHAR | sa.NCHAR)
        if field.kind != pa.string() or (is_text and type(field.declared).__name__ != "CITEXT"):
            return column
        text = {"postgresql": sa.Text, "mssql": sa.NVARCHAR}.get(self.dialect)
        return sa.cast(column, text) if text else column

    def arrow_schema(self, names: Sequence[str]) -> pa.Schema:
        """The schema of these fields. Decimals are dictionary-encoded, as they repeat and are slow to convert."""
        kinds = (self.field(name).kind for name in names)
        coded = (pa.dictionary(pa.int32(), kind) if pa.types.is_decimal(kind) else kind for kind in kinds)
        return pa.schema(zip(names, coded, strict=True))


def clause(name: str, columns: Sequence[str], schema: str | None = None) -> sa.TableClause:
    """A table for statements. Its columns have no types, so that SQLAlchemy does not convert any value."""
    return sa.table(quoted(name), *(sa.column(quoted(each)) for each in columns), schema=schema and quoted(schema))


def quoted(name: str) -> sa.sql.quoted_name:
    return sa.sql.quoted_name(name, True)


def as_stored(name: str, dialect: str) -> str:
    return name.encode()[:_POSTGRESQL_NAME_BYTES].decode(errors="ignore") if dialect == "postgresql" else name


def place_of(connection: sa.Connection, name: str) -> Place:
    """Split off the schema, if the name begins with one. Business Central's table names have dots too."""
    first, dot, rest = name.partition(".")
    if dot and not sa.inspect(connection).has_table(as_stored(name, connection.dialect.name)):
        schemas = sa.inspect(connection).get_schema_names()
        if schema := find_name(first, schemas):
            return schema, rest
        if re.fullmatch(r"\w+\.\w+", name):
            raise InputError(f"there is no schema '{first}' for the table {name}. {did_you_mean(first, schemas)}")
    return None, name


def require_table(connection: sa.Connection, name: str, company: str | None) -> Table:
    if table := find_table(connection, name, company):
        return table
    schema, rest = place_of(connection, name)
    known = {each.split("$")[1] if company_named(each) else each for each in _names(connection, schema)}
    raise InputError(f"the database has no table '{name}'. {did_you_mean(rest, known)[:400]}")


def find_table(connection: sa.Connection, name: str, company: str | None, to_write: bool = False) -> Table | None:
    schema, rest = place_of(connection, name)
    dialect, known = connection.dialect.name, _names(connection, schema)
    found = find_name(as_stored(rest, dialect), known) or _of_company(rest, known, company, dialect, to_write)
    return _describe(connection, found, schema) if found else None


def _names(connection: sa.Connection, schema: str | None) -> list[str]:
    inspector = sa.inspect(connection)
    names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
    if connection.dialect.name == "postgresql":
        names += inspector.get_materialized_view_names(schema)
        names += inspector.get_foreign_table_names(schema)  # type: ignore[attr-defined]
    return names


def _of_company(name: str, known: Sequence[str], company: str | None, dialect: str, to_write: bool) -> str | None:
    """Find a table that Business Central names `Company$Table$application`.

    Names match more strictly `to_write`, so that a target called "items" never becomes its Item table.
    """
    fold = str.casefold if to_write else simplify
    spelt = re.sub(r"[.\"\\/'%\[\]]", "_", name)
    found = [
        each
        for each in known
        if (owner := company_named(each))
        and each.count("$") <= 2
        and (fold(each.split("$")[1]) == fold(spelt) or each == as_stored(f"{owner}${spelt}", dialect))
    ]
    companies = sorted({each.split("$")[0] for each in found})
    if found and company:
        chosen = require_name(company, companies, f"{name} does not exist for the company")
        found = [each for each in found if company_named(each) == chosen]
    elif len(companies) > 1:
        raise InputError(f"{name} exists for the companies {', '.join(companies)}. Set the connection's company.")
    if len(found) > 1:  # the others hold the fields that extensions add
        base = [each for each in found if _BASE_APPLICATION.startswith([*each.split("$"), ""][2])]
        if len(base) != 1:
            raise InputError(f"'{name}' could be '{found[0]}' or '{found[1]}'. Write it exactly.")
        found = base
    return found[0] if found else None


def _describe(connection: sa.Connection, name: str, schema: str | None) -> Table:
    inspector, dialect, fields = sa.inspect(connection), connection.dialect.name, {}
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # a type that it does not know
        columns = inspector.get_columns(name, schema)
    for column in columns:
        declared: Any = getattr(column["type"], "data_type", column["type"])  # of a domain
        is_loose = dialect == "sqlite" and (isinstance(declared, sa.types.NullType) or type(declared) is sa.NUMERIC)
        kind = arrow_type(declared, dialect)
        if is_loose and getattr(declared, "precision", None) is None:
            kind = _sampled(connection, clause(name, [column["name"]], schema), kind)
        identity: Any = column.get("identity")
        is_generated = "computed" in column or is_rowversion(declared) or (identity and identity.get("always", True))
        fields[column["name"]] = Field(column["name"], declared, kind, column["nullable"], bool(is_generated))
    key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    return Table(name, schema, dialect, fields, tuple(key))


def _sampled(connection: sa.Connection, table: sa.TableClause, otherwise: pa.DataType) -> pa.DataType:
    """An SQLite column may have no type, or a made-up one such as UUID. Then its first values decide."""
    found = set(connection.scalars(sa.select(sa.func.typeof(*table.c)).limit(_SAMPLE))) - {"null"}
    return pa.binary() if "blob" in found else pa.string() if "text" in found else WIDE if found else otherwise
