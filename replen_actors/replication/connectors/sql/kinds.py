"""Maps SQL column types to Arrow types, and back."""

from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from replen_actors.base.arrays import value_type
from replen_actors.errors import InputError

WIDE = pa.decimal256(76, 38)
"""The type of a number whose column sets no limit to its digits."""
_KEY_LENGTH = 200
"""The length of text columns in a new primary key, for databases whose indexes need a limit."""


def is_rowversion(declared: sa.types.TypeEngine) -> bool:
    return type(declared).__name__ in ("TIMESTAMP", "ROWVERSION") and isinstance(declared, sa.types._Binary)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def arrow_type(declared: Any, dialect: str) -> pa.DataType:
    if isinstance(declared, sa.Boolean):
        return pa.bool_()
    if isinstance(declared, sa.Integer) or is_rowversion(declared):
        return pa.int64()
    if isinstance(declared, sa.Float):
        return pa.float64()
    if isinstance(declared, sa.Numeric) or (dialect == "mssql" and "MONEY" in type(declared).__name__):
        digits, scale = getattr(declared, "precision", None), getattr(declared, "scale", None) or 0
        # SQLite does not keep to the digits that a column declares.
        return pa.decimal128(digits, scale) if digits and 0 <= scale <= digits <= 38 and dialect != "sqlite" else WIDE
    if isinstance(declared, sa.DateTime):
        return pa.timestamp("us", "UTC" if declared.timezone or "OFFSET" in type(declared).__name__ else None)
    if isinstance(declared, sa.Date):
        return pa.date32()
    if isinstance(declared, sa.Time) and not declared.timezone:
        return pa.time64("us")
    return pa.binary() if isinstance(declared, sa.types._Binary) else pa.string()


def sql_type(field: pa.Field, dialect: str, is_key: bool) -> sa.types.TypeEngine:
    """The type to declare for a column of a new table."""
    kind = value_type(field.type)
    length = _KEY_LENGTH if is_key and dialect not in ("postgresql", "sqlite") else None
    if pa.types.is_boolean(kind):
        return sa.Boolean()
    if pa.types.is_integer(kind):
        return sa.Numeric(20, 0) if kind == pa.uint64() else sa.BigInteger()
    if pa.types.is_floating(kind):
        return sa.Double()
    if pa.types.is_decimal(kind):
        if kind.precision <= 38:
            return sa.Numeric(kind.precision, kind.scale)
        return sa.Numeric() if dialect == "postgresql" else sa.Numeric(38, 20)
    if pa.types.is_timestamp(kind):
        if dialect == "mssql" and not kind.tz:
            from sqlalchemy.dialects.mssql import DATETIME2

            return DATETIME2()
        return sa.DateTime(timezone=bool(kind.tz))
    if pa.types.is_date(kind):
        return sa.Date()
    if pa.types.is_time(kind):
        return sa.Time()
    if is_bytes(kind):
        return sa.VARBINARY(length) if length else sa.LargeBinary()
    if is_text(kind) or pa.types.is_null(kind):
        return sa.NVARCHAR(length) if dialect == "mssql" else sa.VARCHAR(length) if length else sa.TEXT()
    raise InputError(f"the field '{field.name}' is of type {kind}, which a table cannot hold. Exclude it.")
