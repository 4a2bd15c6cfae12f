"""Copies all that one state database holds into another, which may be of the other kind."""

from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from replen_actors.state.database import Database

_BATCH_ROWS = 5000


@cache
def _tables() -> list[sa.Table]:
    """Each table after those that it refers to.

    They are taken from a new database, because one in PostgreSQL may have the tables of other programs too.
    """
    found = sa.MetaData()
    with (
        TemporaryDirectory() as scratch,
        closing(Database.in_file(Path(scratch, "new.db"))) as new,
        new.read() as connection,
    ):
        found.reflect(connection, only=lambda name, _: name != "alembic_version")
    return found.sorted_tables


def holds_records(database: Database) -> bool:
    """Whether anything was written to it since it was created."""
    with database.read() as connection:
        tables = (table for table in _tables() if table.name != "identity")
        return any(connection.execute(table.select().limit(1)).first() for table in tables)


def copy_state(source: Database, target: Database) -> None:
    """Replace the target's rows, in one transaction, with the source's as of one moment. Its writers need not wait."""
    tables = _tables()
    with source.snapshot() as reading, target.write() as writing:
        for table in reversed(tables):
            writing.execute(table.delete())
        for table in tables:
            _copy_rows(table, reading, writing)
        _carry_on_numbers(writing)


def _copy_rows(table: sa.Table, reading: sa.Connection, writing: sa.Connection) -> None:
    # JSON is copied as text, which keeps its null apart from SQL's.
    query = sa.select(*(sa.cast(each, sa.Text) if isinstance(each.type, sa.JSON) else each for each in table.c))
    untyped = sa.table(table.name, *(sa.column(each.name) for each in table.c))
    steps: list[dict[str, Any]] = []
    for rows in reading.execute(query.execution_options(yield_per=_BATCH_ROWS)).mappings().partitions():
        batch = [dict(row) for row in rows]
        for row in batch if table.name == "runs" else ():
            if row["journal_id"]:  # the journal may not have been copied yet
                steps.append({"step": row["id"], "journal_id": row["journal_id"]})
                row["journal_id"] = None
        writing.execute(untyped.insert(), batch)
    if steps:
        writing.execute(table.update().where(table.c.id == sa.bindparam("step")), steps)


def _carry_on_numbers(writing: sa.Connection) -> None:
    """Make new rows get higher ids than the copied ones. An activity keeps its id when it moves to the results."""
    for name, others in (("attempts", ()), ("notifications", ()), ("activities", ("activity_results",))):
        highest = max(writing.scalar(sa.text(f"SELECT coalesce(max(id), 0) FROM {each}")) for each in (name, *others))
        values = {"name": name, "highest": highest}
        if writing.dialect.name == "postgresql":
            writing.execute(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :highest + 1, false)"), values)
        else:
            writing.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
            writing.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :highest)"), values)
