"""SQLite keeps a time as text, which each program spells in its own way."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from replen_actors.replication.connectors.sql.catalog import Table
from replen_actors.replication.connectors.sql.values import as_time


def respell(
    connection: sa.Connection, table: Table, staged: sa.TableClause, key: Mapping[str, sa.ColumnClause]
) -> None:
    """Spell the times in staged keys as the table's row with that key does. `key` gives their columns by field."""
    times = {name: kind for name in key if pa.types.is_temporal(kind := table.field(name).kind)}
    if table.dialect != "sqlite" or not times:
        return

    def as_staged(name: str, value: object) -> object:
        with suppress(ValueError):
            return str(as_time(value, times[name]))
        return value

    driver: Any = connection.connection.driver_connection
    driver.create_function("as_staged", 2, as_staged, deterministic=True)
    plain = {name: sa.func.as_staged(name, table.column(name)) if name in times else table.column(name) for name in key}
    rows = sa.select(
        *(plain[name].label(column.name) for name, column in key.items()),
        *(table.column(name).label(f"own_{key[name].name}") for name in times),
    )
    odd = rows.where(sa.or_(*(plain[name] != table.column(name) for name in times))).cte().prefix_with("MATERIALIZED")
    # A function's result has no affinity, which would keep SQLite from indexing the other side.
    same = (sa.func.ifnull(column, None) == odd.c[column.name] for column in key.values())
    connection.execute(sa.update(staged).where(*same).values({key[n]: odd.c[f"own_{key[n].name}"] for n in times}))
