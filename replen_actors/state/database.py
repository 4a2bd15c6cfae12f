"""The state database: connecting, migrating, and transactions that write one at a time."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import sqlalchemy as sa
import tenacity

from replen_actors.errors import DamagedState, InputError, NotFound, ReplenError
from replen_actors.settings.folder import Folder
from replen_actors.state.migrations import REVISION
from replen_actors.state.run_reader import Query
from replen_actors.state.schema import identity

_LOCK_WAIT_SEC = 30
_SQLITE_ROOM = 1 << 20
"""With fewer free bytes than this, a disk counts as full."""
_ADVISORY_LOCK = 0x5245504C454E


class DatabaseDown(ReplenError):
    """The state database cannot be used just now. Trying again may help."""


_while_locked = tenacity.Retrying(
    retry=tenacity.retry_if_exception(lambda error: "database is locked" in str(error)),
    stop=tenacity.stop_after_delay(_LOCK_WAIT_SEC),
    reraise=True,
)


def begin_in_sqlite(execute: Callable[[str], Any]) -> None:
    """Take the write lock. SQLite's own wait tries only ten times a second, and starves beside activity workers."""
    execute("PRAGMA busy_timeout = 3")
    try:
        _while_locked(execute, "BEGIN IMMEDIATE")
    finally:
        execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_SEC * 1000}")


def _open_read_only(file: Path) -> sqlite3.Connection:
    """Without a write-ahead log nobody is writing, and SQLite must be told so, or it would try to create one."""
    mode = "mode=ro" if file.with_name(f"{file.name}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True, timeout=_LOCK_WAIT_SEC, isolation_level=None)


def query_on(connection: sa.Connection) -> Query:
    """The function through which `run_reader` reads from this connection."""
    return lambda sql, run_id: [dict(row) for row in connection.execute(sa.text(sql), {"run": run_id}).mappings()]


class Database:
    """The state database, in SQLite or PostgreSQL. It holds the queue, the history, the publications and the users.

    Every process opens its own, which migrates an older schema. Only one `write` is open at a time, across processes.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self.is_read_only = False
        """Whether it is an SQLite file that this process cannot write to."""
        try:
            self._url = sa.make_url(url)
            self._engine = self._create_engine()
        except sa.exc.ArgumentError:
            raise InputError("The setting `database` is not an SQLAlchemy URL.") from None
        except ImportError as error:
            raise InputError(f"The database driver is missing ({error}). Install replen[postgresql].") from None
        if self._revision() != REVISION:
            self._migrate()
        with self.read() as connection:
            self.id: str = connection.execute(sa.select(identity)).scalar_one()

    @classmethod
    def existing(cls, folder: Folder) -> Self:
        """Open the database without creating it, for commands that only read."""
        url = folder.database_url
        if url.startswith("sqlite:///") and not Path(sa.make_url(url).database or "").exists():
            raise NotFound(f"Nothing has run in {folder.path} yet. Try `replen run`.")
        return cls(url)

    @classmethod
    def in_file(cls, file: Path) -> Self:
        return cls(f"sqlite:///{quote(str(file.resolve()))}")

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection whose queries all see the database as it was at one moment."""
        with self.read() as connection, connection.begin():
            is_sqlite = self._engine.name == "sqlite"
            connection.exec_driver_sql("BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.InterfaceError) as error:
            cause = str(error.orig).partition("\n")[0]
            if self._is_disk_full():
                cause = "its disk is full"  # SQLite may only say "disk I/O error"
                with suppress(OSError):
                    self._reserve.unlink()
            raise DatabaseDown(f"The state database {self._url.set(query={})} cannot be used: {cause}") from None
        except sa.exc.DatabaseError as error:
            if type(error.orig) is not sqlite3.DatabaseError:  # its subclasses are for mistakes in a statement
                raise
            raise DamagedState(f"in {self._url.database}, {error.orig}") from None
        except sa.exc.TimeoutError:
            raise DatabaseDown("The state database's connections are busy. Try again.") from None

    def require_room(self) -> None:
        """Refuse to begin what an SQLite database would have no room to record."""
        if self._is_disk_full():
            raise DatabaseDown(f"The state database {self._url} cannot be used: its disk is full. Free some space.")

    def reserve_room(self) -> None:
        """Keep a spare file beside an SQLite database. It goes when the disk fills up, so that runs can still end."""
        with suppress(OSError):
            if self._engine.name == "sqlite" and not self._reserve.exists():
                self._reserve.write_bytes(os.urandom(2 * _SQLITE_ROOM))  # zeros might be compressed to nothing

    @property
    def _reserve(self) -> Path:
        return Path(f"{self._url.database}.reserve")

    def _is_disk_full(self) -> bool:
        with suppress(OSError):
            return self._engine.name == "sqlite" and shutil.disk_usage(self._url.database or "").free < _SQLITE_ROOM
        return False

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that no other writer overlaps, so what it reads stays true until it ends."""
        if self.is_read_only:
            raise InputError(f"The state database {self._url.database} is read-only, so nothing can be run or changed.")
        with self._transaction() as connection:
            yield connection

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self.read() as connection, connection.begin():
            if self._engine.name == "sqlite":
                begin_in_sqlite(connection.exec_driver_sql)
            else:  # a process that freezes inside the transaction must not keep the lock
                connection.exec_driver_sql(
                    "SELECT set_config('idle_in_transaction_session_timeout', '10s', true), "
                    f"pg_advisory_xact_lock({_ADVISORY_LOCK})"
                )
            yield connection

    def _create_engine(self) -> sa.Engine:
        if self._url.get_backend_name() == "postgresql":
            return sa.create_engine(self._url, pool_pre_ping=True, connect_args={"connect_timeout": 10})
        if self._url.get_backend_name() != "sqlite" or not Path(self._url.database or "").is_absolute():
            raise InputError("The setting `database` must name PostgreSQL, or an SQLite file by its full path.")
        file = Path(self._url.database or "")
        if file.exists() and not (os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)):
            self.is_read_only = True
            return sa.create_engine("sqlite://", creator=partial(_open_read_only, file), poolclass=sa.NullPool)
        file.parent.mkdir(parents=True, exist_ok=True)
        engine = sa.create_engine(self._url, connect_args={"timeout": _LOCK_WAIT_SEC, "isolation_level": None})

        @sa.event.listens_for(engine, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")

        return engine

    def _revision(self) -> str | None:
        with self.read() as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        if (self._revision() or "") > REVISION:
            raise InputError("The state database was written by a later Replen. Upgrade Replen to use it.")
        if self.is_read_only:  # a copy in memory is migrated and read instead
            copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            with closing(_open_read_only(Path(self._url.database or ""))) as original:
                original.backup(copy)
            self._engine = sa.create_engine("sqlite://", creator=lambda: copy, poolclass=sa.StaticPool)
        with self._transaction() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "replen_actors.state:migrations")
            command.upgrade(config, "head")
        if self._engine.name == "sqlite":
            # This fails at once if another new process is migrating too, and that one then sets it.
            with suppress(DatabaseDown), self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
