"""One state of a PostgreSQL database, which the master exports and each of its readers enters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import sqlalchemy as sa

from replen_actors.errors import StartOver

# The reader's locks name all that it has read, through views and partitions too. It sees pg_class as it was.
_REWRITTEN = """
    SELECT relation::regclass::text FROM pg_locks LEFT JOIN pg_class ON pg_class.oid = relation
    WHERE pid = pg_backend_pid() AND locktype = 'relation' AND pg_index_has_property(relation, 'index_scan') IS NULL
    AND (pg_class.oid IS NULL OR (relfilenode <> 0 AND relfilenode <> pg_relation_filenode(relation)))
"""


@dataclass(frozen=True)
class Snapshot:
    """An exported snapshot. It is valid for as long as the master's transaction stays open."""

    name: str
    visit: str
    """A random id that keeps caches apart, because the server may use a snapshot's name again."""

    def enter(self, execute: Callable[[str], object], failure: type[Exception]) -> None:
        """Make a new repeatable-read transaction see this snapshot. PostgreSQL takes no parameter here."""
        try:
            execute(f"SET TRANSACTION SNAPSHOT {sa.literal(self.name).compile(compile_kwargs={'literal_binds': True})}")
        except failure:
            raise StartOver("the connection that held the source's snapshot was lost") from None


def refuse_rewritten(first_column: Callable[[str], Iterable[str]]) -> None:
    """Start over if a table that was just read has been rewritten since the snapshot.

    After TRUNCATE, and some kinds of ALTER TABLE, an older snapshot sees no rows. Locking the tables instead would hold
    up the ERP.
    """
    for table in first_column(_REWRITTEN):
        raise StartOver(f"the source's table {table} was truncated or rewritten after the snapshot was taken")
