"""Clean-up. It runs while its run holds the store, so no other run is writing files."""

import re

import sqlalchemy as sa

from replen_actors.jobs.catalog import LATEST
from replen_actors.jobs.lease import Lease
from replen_actors.jobs.schema import chunks, manifests, publications, runs
from replen_actors.storage import Storage
from replen_actors.store.files import SCHEMAS

_FILE_ID = re.compile(r"part-[0-9a-f]{32}")
_DATA_OR_INDEX = re.compile(rf"({'|'.join(SCHEMAS)})/(?:_index/)?([^/]+)\.(?:parquet|arrow)")
_DAY_SEC = 86_400
_RUN_GRACE_SEC = 3600
"""A command may still be about to read how its run ended."""


def tidy(lease: Lease, store: Storage, keep_days: float, now: float) -> None:
    """Remove what is past `keep_days`, and every file that no kept version and no finished chunk names."""
    # Listed before the lease is checked, so that a master that froze cannot see its successor's files.
    stored = store.list()
    cutoff = now - keep_days * _DAY_SEC
    with lease.write() as connection:
        if latest := connection.execute(LATEST).first():
            expired = (publications.c.created_at < cutoff) & (publications.c.read_until < now)
            connection.execute(publications.delete().where(expired, publications.c.id < latest.id))
        in_use = {
            pair for held_by in connection.scalars(sa.select(publications.c.manifests)) for pair in held_by.items()
        }
        named: set[str] = set()
        for row in connection.execute(sa.select(manifests)).all():
            if (row.table_name, row.publication) in in_use:
                named.update(_FILE_ID.findall(row.manifest))
            else:
                same = (manifests.c.table_name == row.table_name) & (manifests.c.publication == row.publication)
                connection.execute(manifests.delete().where(same))
        needed = sa.union(sa.select(publications.c.run_id), sa.select(chunks.c.run_id))
        connection.execute(runs.delete().where(runs.c.ended_at < cutoff - _RUN_GRACE_SEC, runs.c.id.not_in(needed)))
        for result in connection.scalars(sa.select(chunks.c.result)):
            named.update(_FILE_ID.findall(result))
    for name in stored:
        if (match := _DATA_OR_INDEX.fullmatch(name)) and match[2] not in named:
            store.delete(name)
