"""Transactions for activities. On PostgreSQL they lock only the keys that they touch.

SQLAlchemy compiles each statement once, and it then goes straight to the driver. Executing it through SQLAlchemy would
do that library's work while SQLite's one write lock is held.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa

from replen_actors.state.database import Database, begin_in_sqlite

_KEY_LOCKS = 64
"""Keys share these, as PostgreSQL has room for only so many locks."""
_SHARDS = 64
_LOCK = sa.text("""
    SELECT set_config('idle_in_transaction_session_timeout', '10s', true), pg_advisory_xact_lock(1094931542, number)
    FROM unnest(CAST(:numbers AS integer[])) AS number""")


@cache
def _compiled(statement: sa.ClauseElement, dialect: Any) -> tuple[str, dict[str, Any]]:
    """The statement's text for the driver of that dialect class, and the values of the constants in it."""
    compiled: Any = statement.compile(dialect=dialect(paramstyle="named" if dialect.name == "sqlite" else "pyformat"))
    return str(compiled), {name: value for name, value in compiled.params.items() if value is not None}


class Sql:
    """A connection whose statements go straight to the driver. Get one from `transaction` or `direct`."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection, self.is_sqlite = connection, connection.dialect.name == "sqlite"
        self.shard = 0 if self.is_sqlite else os.getpid() % _SHARDS
        self._dialect: Any = type(connection.dialect)
        self._cursor: Any = connection.connection.cursor()

    def run(self, statement: sa.ClauseElement, **values: Any) -> Any:
        """Execute a statement and return the driver's cursor. Pass a constant, as each is compiled once and kept."""
        text, constants = _compiled(statement, self._dialect)
        return self._cursor.execute(text, constants | values)

    def lock(self, keys: Iterable[str | None]) -> None:
        """Wait for others who add or end activities with these keys. Call it once, before touching a row."""
        if not self.is_sqlite and (numbers := {zlib.crc32(key.encode()) % _KEY_LOCKS for key in keys if key}):
            self.run(_LOCK, numbers=sorted(numbers))

    @contextmanager
    def transaction(self, is_patient: bool = False) -> Iterator[None]:
        """Commit at the end. After an error the caller must close the connection, which rolls it back.

        Workers set `is_patient` and so retry SQLite's lock rarely: the less often the lock changes hands, the more
        pages stay cached.
        """
        if self.is_sqlite and is_patient:
            self._cursor.execute("BEGIN IMMEDIATE")
        elif self.is_sqlite:
            begin_in_sqlite(self._cursor.execute)
        yield
        self._cursor.connection.commit()


@contextmanager
def direct(connection: sa.Connection) -> Iterator[Sql]:
    """Raises the driver's errors as SQLAlchemy would, so that `Database` knows an outage."""
    failure = connection.dialect.loaded_dbapi.Error
    try:
        yield Sql(connection)
    except failure as error:
        connection.invalidate()  # it may be broken, and the pool has not seen that
        raise sa.exc.DBAPIError.instance(None, None, error, failure) from None


@contextmanager
def transaction(database: Database) -> Iterator[Sql]:
    with database.read() as connection, direct(connection) as sql, sql.transaction():
        yield sql
