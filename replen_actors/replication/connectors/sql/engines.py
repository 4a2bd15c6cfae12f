"""Open a database, and turn its driver's errors into one clear line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from replen_actors.errors import InputError, ReplenError

CONNECT_SEC = 10
LOCK_WAIT_SEC = 120
_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg", "sqlite": "sqlite"}
_EXTRAS = {"postgresql": "replen[postgresql]", "mssql": "replen[sqlserver]"}
_LASTING_STATES = ("0A", "21", "22", "23", "25006", "28", "3D", "3F", "42", "44", "54", "55000", "P0")
"""The SQLSTATEs of errors that another try would meet again."""
_PASSING_IN_SQLITE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL", "SQLITE_NOMEM")
_REFUSED = re.compile(r"authentication failed|no password|pg_hba|does not exist|invalid connection option|Login failed")
_sqlite_writer: ContextVar[tuple[Path, sa.Connection] | None] = ContextVar("sqlite_writer", default=None)


@dataclass(frozen=True)
class Address:
    """Where a database is. It opens connections, and turns their errors into Replen's, without the URL."""

    name: str
    url: sa.URL = field(repr=False)

    @classmethod
    def of(cls, name: str, text: str, base: Path) -> Self:
        try:
            url = sa.make_url("mssql+mssqlpython" + text[5:] if text.startswith("mssql:") else text)
        except (sa.exc.ArgumentError, ValueError):
            raise InputError(f"connections.{name}.url is not an SQLAlchemy URL.") from None
        if "@" in (url.host or ""):  # the rest of the password, which the driver would show as a host
            raise InputError(f"connections.{name}.url: write an @ in the password as %40.")
        url = url.set(drivername=_DRIVERS.get(url.get_backend_name(), url.drivername))
        if url.drivername == "sqlite":
            if url.database in (None, "", ":memory:"):
                raise InputError(f"connections.{name}.url must name an SQLite file, as in sqlite:///erp.db.")
            url = url.set(database=str((base / Path(url.database or "").expanduser()).resolve()))
        return cls(name, url)

    @property
    def dialect(self) -> str:
        return self.url.get_backend_name()

    @property
    def file(self) -> Path | None:
        return Path(self.url.database or "") if self.dialect == "sqlite" else None

    @property
    def is_missing(self) -> bool:
        return self.file is not None and not self.file.exists()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        if (writer := _sqlite_writer.get()) and writer[0] == self.file:
            with self.explaining():
                yield writer[1]  # any other connection might wait for this one, which waits for the rows
            return
        if self.is_missing:
            raise InputError(f"connection {self.name}: there is no file {self.file}.")
        with self.explaining(), _engine(self.url).connect() as connection:
            yield connection

    @contextmanager
    def writing(self, is_dry: bool = False) -> Iterator[sa.Connection]:
        """A transaction that is rolled back unless it is committed. A dry one writes only temporary tables."""
        url = self.url.set(database=":memory:") if is_dry and self.is_missing else self.url
        with self.explaining(), _engine(url).connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN" if is_dry else "BEGIN IMMEDIATE")
            elif self.dialect == "postgresql":
                configure(
                    connection,
                    default_transaction_isolation="read committed",
                    lock_timeout=f"{LOCK_WAIT_SEC}s",
                    idle_in_transaction_session_timeout="1h",
                    work_mem="128MB",
                    maintenance_work_mem="128MB",
                    temp_buffers="256MB",
                    timezone="UTC",
                    jit="off",
                )
                connection.commit()
            before = _sqlite_writer.set((self.file, connection) if self.file else None)
            try:
                yield connection
            finally:
                _sqlite_writer.reset(before)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a missing driver or a driver's error into a `ReplenError`."""
        try:
            yield
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            cure = _EXTRAS.get(self.dialect, "it")
            raise InputError(f"connection {self.name}: its driver is missing ({error}). Install {cure}.") from None
        except sa.exc.DBAPIError as error:
            raise self.failure(error.orig or error) from None

    def failure(self, error: BaseException) -> ReplenError:
        """Our error for a driver's. It is an `InputError` if another try would fail too.

        Pass the driver's own error, because SQLAlchemy's wrapper shows the statement and its parameters.
        """
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
        cause = " ".join([lines[0], *(line for line in lines[1:] if line.startswith(("DETAIL", "CONTEXT: ")))])
        cause = " ".join(cause.split("Query was:")[0].split())[:600]
        if state := getattr(error, "sqlstate", None):
            is_lasting = state.startswith(_LASTING_STATES)
        elif code := getattr(error, "sqlite_errorname", None):
            is_lasting = not code.startswith(_PASSING_IN_SQLITE)
        else:
            is_lasting = bool(_REFUSED.search(cause)) or type(error).__name__ in ("DataError", "IntegrityError")
        if state == "23505":
            return InputError(f"the key is not unique: {cause.rpartition('DETAIL: ')[2].partition(' CONTEXT: ')[0]}")
        if is_lasting:
            return InputError(f"connection {self.name}: {cause}")
        return ReplenError(f"connection {self.name} cannot be used: {cause}")

    def libpq(self) -> str:
        from psycopg.conninfo import make_conninfo

        given = self.url.get_dialect()().create_connect_args(self.url)[1]
        return make_conninfo(**_libpq_defaults(self.url) | dict(given) | {"client_encoding": "UTF8"})


def configure(connection: sa.Connection, **settings: str) -> None:
    """Change settings of a PostgreSQL session."""
    connection.execute(sa.select(*(sa.func.set_config(name, value, False) for name, value in settings.items())))


def _libpq_defaults(url: sa.URL) -> dict[str, str]:
    wanted = {"connect_timeout": str(CONNECT_SEC), "application_name": "replen", "keepalives_idle": "60"}
    return {name: value for name, value in wanted.items() if name not in url.query} | {"client_encoding": "UTF8"}


@lru_cache(maxsize=32)
def _engine(url: sa.URL) -> sa.Engine:
    """An engine without a pool, because a linked job may be idle for a day after its last block."""
    by_dialect: dict[str, dict] = {
        "sqlite": {"timeout": LOCK_WAIT_SEC, "isolation_level": None},
        "postgresql": _libpq_defaults(url),
        "mssql": {"timeout": CONNECT_SEC},
    }
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args=by_dialect.get(url.get_backend_name(), {}))
