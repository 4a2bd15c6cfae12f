"""Connections of PostgreSQL's Arrow driver, kept for a moment so that the next block can use them."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from replen_actors.replication.connectors.sql.engines import Address
from replen_actors.replication.connectors.sql.snapshots import Snapshot

_IDLE_SEC = 2
_idle: dict[tuple[Address, Snapshot | None], tuple[Any, ExitStack]] = {}


@contextmanager
def session(address: Address, snapshot: Snapshot | None) -> Iterator[Any]:
    """A connection, which the caller must leave outside any transaction.

    It is reused because a new one is slow: the driver reads every type and column in the database.
    """
    key = address, snapshot
    idle = _idle.pop(key, None)
    connection, opened = idle or _connect(address)
    with opened:
        yield connection
        if snapshot:  # without one, no further block is known to come
            _close(key)
            _idle[key] = connection, opened.pop_all()
            timer = threading.Timer(_IDLE_SEC, _close, [key])
            timer.daemon = True
            timer.start()


def _connect(address: Address) -> tuple[Any, ExitStack]:
    from adbc_driver_manager import AdbcConnection
    from adbc_driver_postgresql import connect

    with ExitStack() as opened:
        database = opened.enter_context(connect(address.libpq()))
        return opened.enter_context(AdbcConnection(database)), opened.pop_all()


def _close(key: tuple[Address, Snapshot | None]) -> None:
    if idle := _idle.pop(key, None):
        idle[1].close()
