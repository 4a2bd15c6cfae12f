"""Keeps checkpoints in the target's table `replen_marks`, so that each commits together with its block."""

import logging
import zlib

import sqlalchemy as sa
import tenacity

from replen_actors.errors import InputError

logger = logging.getLogger(__name__)
_MAY_NOT_CREATE = ("42501", "3F000")
_LOCK_CLASS = 0x5245504C
TAKE_OVER_SEC = 20
_END_HOLDER = """
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
    AND classid::bigint = :kind AND objid::bigint = :own AND objsubid = 2"""

MARKS = sa.Table(
    "replen_marks",
    sa.MetaData(),
    sa.Column("subjob", sa.Unicode(400), primary_key=True),
    sa.Column("mark", sa.UnicodeText().with_variant(sa.NVARCHAR(), "mssql")),
)


def stored(connection: sa.Connection, name: str) -> str | None:
    if not sa.inspect(connection).has_table(MARKS.name):
        return None
    return connection.scalar(sa.select(MARKS.c.mark).where(MARKS.c.subjob == name))


def store(connection: sa.Connection, name: str, text: str) -> None:
    connection.execute(sa.update(MARKS).where(MARKS.c.subjob == name).values(mark=text))


def create(connection: sa.Connection) -> None:
    """Create the table if it is missing. This commits at once, so that other subjobs need not wait for a block."""
    if connection.dialect.name == "sqlite":  # which has one writer anyway
        MARKS.create(connection, checkfirst=True)
    elif not sa.inspect(connection).has_table(MARKS.name):
        try:
            MARKS.create(connection)
            connection.commit()
        except sa.exc.DBAPIError as error:
            connection.rollback()
            if not sa.inspect(connection).has_table(MARKS.name):
                if getattr(error.orig, "sqlstate", None) not in _MAY_NOT_CREATE:
                    raise
                raise InputError(
                    f"the target's user may not create the table {MARKS.name}, which is to hold the counters. To keep "
                    "it in a schema of that user's, end the connection's url with ?options=-csearch_path=SCHEMA."
                ) from None


def lock(connection: sa.Connection, name: str) -> str | None:
    """Hold a row until the transaction ends, and return its text."""
    own = MARKS.c.subjob == name
    if not connection.execute(sa.update(MARKS).where(own).values(mark=MARKS.c.mark)).rowcount:
        connection.execute(sa.insert(MARKS).values(subjob=name))
    return connection.scalar(sa.select(MARKS.c.mark).where(own))


def lock_subjob(connection: sa.Connection, subjob: str) -> None:
    """Take the subjob's lock in PostgreSQL. After `TAKE_OVER_SEC`, end the session that holds it.

    A subjob has one writer at a time, so that session belongs to an abandoned attempt. No timeout of the server ends a
    client that froze in the middle of a COPY.
    """
    key = (_LOCK_CLASS, zlib.crc32(subjob.encode()) >> 1)
    poll = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda is_locked: not is_locked),
        stop=tenacity.stop_after_delay(TAKE_OVER_SEC),
        wait=tenacity.wait_fixed(0.1),
    )
    try:
        poll(connection.scalar, sa.select(sa.func.pg_try_advisory_xact_lock(*key)))
    except tenacity.RetryError:
        logger.warning("Subjob %s ends an earlier session that still locks its target", subjob)
        connection.execute(sa.text(_END_HOLDER), {"kind": key[0], "own": key[1]})
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(*key)))
