"""Removes old publications, runs and files. The run that calls it holds the store, so no other is writing files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import sqlalchemy as sa

from replen_actors.base.storage import Storage
from replen_actors.settings.activities import RECALCULATE
from replen_actors.state.lease import Lease
from replen_actors.state.schema import IS_NO_STEP, chunks, manifests, notifications, publications, queue, runs
from replen_actors.store import stored_manifests
from replen_actors.store.catalog import LATEST
from replen_actors.tables.schemas import SCHEMAS

_DATA_OR_INDEX = re.compile(rf"({'|'.join(SCHEMAS)})/(?:_index/)?([^/]+)\.(?:parquet|arrow)")
_LOG = re.compile(rf"({'|'.join(SCHEMAS)})/_delta_log/(\d{{20}})\.(json|checkpoint\.parquet)")
KEEP_PARTIAL = 20
"""How many publications of runs with --items are kept. Such runs clean up once there are twice as many."""
KEEP_RECALCULATIONS = 200
"""How many of the runs that served `recalculate` stay in the history."""
_DAY_SEC = 86_400
_RUN_GRACE_SEC = 3600
"""Extra time to keep a run, because a command may still be about to read how it ended."""


def spare_partial(connection: sa.Connection, now: float) -> Sequence[int]:
    """The publications of runs with --items that are neither among the latest nor being read."""
    unread = sa.select(publications.c.id, runs.c.options).join(runs, runs.c.id == publications.c.run_id)
    rows = connection.execute(unread.where(publications.c.read_until < now).order_by(publications.c.id.desc()))
    # Not in SQL, where PostgreSQL would fail on any run with an argument that is not valid Unicode.
    return [row.id for row in rows if row.options.get("items")][KEEP_PARTIAL:]


def tidy(lease: Lease, store: Storage, keep_days: float, now: float) -> None:
    """Remove what is past `keep_days`, and every file that no kept version and no finished chunk names."""
    # Listed before the lease is checked, so that a master that froze cannot see its successor's files.
    stored = store.list()
    cutoff = now - keep_days * _DAY_SEC
    with lease.write() as connection:
        if latest := connection.execute(LATEST).first():
            expired = (publications.c.created_at < cutoff) & (publications.c.read_until < now)
            expired |= publications.c.id.in_(spare_partial(connection, now))
            connection.execute(publications.delete().where(expired, publications.c.id < latest.id))
        versions = [each for each in connection.scalars(sa.select(publications.c.versions)) if each]
        in_use = {key for held_by in connection.scalars(sa.select(publications.c.manifests)) for key in held_by.items()}
        named = _forget_unused_manifests(connection, in_use)
        forget_old_runs(connection, keep_days, now)
        for result in connection.scalars(sa.select(chunks.c.result)):
            # A chunk's result may be of any type, and holds a file's name or its path.
            named.update(text.rpartition("/")[2].partition(".")[0] for text in _strings_in(json.loads(result)))
    for name in stored:
        if (match := _DATA_OR_INDEX.fullmatch(name)) and match[2] not in named:
            store.delete(name)
    for name in _spare_logs(stored, versions):
        store.delete(name)


def _forget_unused_manifests(connection: sa.Connection, in_use: set[tuple[str, int]]) -> set[str]:
    """Delete the manifests that are not `in_use`, by table and publication. Returns the ids of the others' files."""
    texts = {(row.table_name, row.publication): row.manifest for row in connection.execute(sa.select(manifests))}
    kept = {key: stored_manifests.from_json(texts[key]) for key in in_use & texts.keys()}
    # A result is explained from the input that it was calculated from, so that input stays too.
    inputs = {key for manifest in kept.values() for basis in manifest.bases for key in basis.inputs.items()}
    kept |= {key: stored_manifests.from_json(texts[key]) for key in (inputs - in_use) & texts.keys()}
    for table, publication in texts.keys() - kept.keys():
        connection.execute(manifests.delete().filter_by(table_name=table, publication=publication))
    return {file.id for manifest in kept.values() for file in manifest.files}


def _strings_in(value: object) -> list[str]:
    """Every string in a parsed JSON value."""
    inner = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value] if isinstance(value, str) else [text for each in inner for text in _strings_in(each)]


def forget_old_runs(connection: sa.Connection, keep_days: float, now: float) -> None:
    """Delete old runs from the history. A journal and its steps stay for as long as any of them is needed.

    The caller need not hold the store.
    """
    is_unsent = notifications.c.source.is_not(None) & notifications.c.due_at.is_not(None)
    unsent = sa.select(notifications.c.run_id).where(is_unsent)
    named = sa.union(*(sa.select(table.c.run_id) for table in (publications, chunks, queue)), unsent)
    family = sa.select(runs.c.id, runs.c.journal_id).where(runs.c.id.in_(named)).cte(recursive=True)
    family = family.union(sa.select(runs.c.id, runs.c.journal_id).where(runs.c.id == family.c.journal_id))
    needed = set(connection.scalars(sa.select(family.c.id)))
    cutoff = now - keep_days * _DAY_SEC - _RUN_GRACE_SEC
    old = sa.select(runs.c.id).where(runs.c.queued_at < cutoff, runs.c.ended_at < cutoff, IS_NO_STEP)
    served = sa.select(runs.c.id).where(runs.c.job == RECALCULATE, runs.c.ended_at.is_not(None), IS_NO_STEP)
    surplus = served.order_by(runs.c.number.desc()).offset(KEEP_RECALCULATIONS)
    if spare := {*connection.scalars(old), *connection.scalars(surplus)} - needed:
        connection.execute(runs.delete().where(runs.c.id == sa.bindparam("run")), [{"run": each} for each in spare])


def _spare_logs(stored: Sequence[str], versions: Sequence[Mapping[str, int]]) -> Iterator[str]:
    """The Delta log files that no kept version needs. A version needs those from the Delta checkpoint before it."""
    logs = [match for name in stored if (match := _LOG.fullmatch(name))]
    for table in {match[1] for match in logs}:
        own = [(int(match[2]), match) for match in logs if match[1] == table]
        checkpoints = [number for number, match in own if match[3] != "json"]
        kept = {each[table] for each in versions if table in each}
        needed: set[int] = set()
        for version in kept:
            needed.update(range(max((each for each in checkpoints if each <= version), default=0), version + 1))
        last = max(kept, default=0)
        yield from (match[0] for number, match in own if number < last and number not in needed)
