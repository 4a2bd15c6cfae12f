"""Writes each table's Delta log, for outside readers. Replen's own readers follow manifests."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import tenacity
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema, Transaction
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction

from replen_actors.base.arrays import plain_schema
from replen_actors.base.storage import Storage
from replen_actors.errors import ReplenError
from replen_actors.store.manifest import DataFile, Manifest
from replen_actors.tables.schemas import ORDERS, SCHEMAS

logger = logging.getLogger(__name__)
_APPLICATION = "replen"
_handles: dict[tuple[Storage, str], tuple[DeltaTable, str, str]] = {}
"""By store and table: a handle, and the name and stamp of the log's entry that this process last wrote through it."""


def _open(store: Storage, table: str) -> DeltaTable:
    """Open or create the Delta table. Catching up on a log is quicker than reading it anew, so handles are kept.

    Another process may have replaced the log since, as a restore does. The handle is then of no use.
    """
    if kept := _handles.pop((store, table), None):
        delta, entry, stamp = kept
        with suppress(FileNotFoundError):
            if store.stamp(entry) == stamp:
                delta.update_incremental()
                return delta
    return DeltaTable.create(
        f"{store.uri}/{table}",
        plain_schema(SCHEMAS[table]),
        mode="ignore",
        # Every checkpoint lists the files removed within that time. Clean-up does not go by the list.
        configuration={"delta.checkpointInterval": "20", "delta.deletedFileRetentionDuration": "interval 1 hours"},
        storage_options=store.delta_options,
    )


def commit(
    store: Storage,
    table: str,
    manifest: Manifest,
    publication: int,
    run_id: str,
    check_lease: Callable[[], None],
) -> int:
    """Make the table consist of the manifest's files, and return its version. Safe to repeat."""

    # A commit whose answer was lost may have been made. The second try reads the log to find out.
    @tenacity.retry(
        retry=tenacity.retry_if_exception_type((DeltaError, OSError)),
        stop=tenacity.stop_after_attempt(2),
        before_sleep=lambda state: logger.warning("The Delta commit of %s failed, and is tried again", table),
    )
    def commit_once() -> int:
        delta = _caught_up(store, table)
        # The lease is checked after the log was read, and Delta itself never retries the commit. A master that
        # froze here and lost its lease therefore collides with its successor's commit.
        check_lease()
        if delta.transaction_version(_APPLICATION) == publication:
            return delta.version()
        version = _write(delta, manifest, publication, run_id)
        store.sync(entry := _log_entry(table, version))
        _handles[store, table] = delta, entry, store.stamp(entry)
        return version

    try:
        return commit_once()
    except tenacity.RetryError as error:
        raise ReplenError(
            f"Cannot commit {store.uri}/{table}. The last results stand, and the next run finishes "
            f"this commit. If the table's folder _delta_log is damaged, remove it, and that run writes it anew. "
            f"The cause: {error.last_attempt.exception()}"
        ) from None


def remove_logs(store: Storage) -> None:
    """The next commit of each table then starts a new log."""
    for table in SCHEMAS:
        for name in store.list(f"{table}/_delta_log"):
            store.delete(f"{table}/_delta_log/{name}")


def _caught_up(store: Storage, table: str) -> DeltaTable:
    """The table at its latest version, with every column that it has today."""
    delta = _open(store, table)
    known = {field.name for field in delta.schema().fields}
    # Readers of the log fill an added column with nulls for the files that lack it.
    if added := [field.with_nullable(True) for field in plain_schema(SCHEMAS[table]) if field.name not in known]:
        delta.alter.add_columns(Schema.from_arrow(pa.schema(added)).fields)
        store.sync(_log_entry(table, delta.version()))
    return delta


def _log_entry(table: str, version: int) -> str:
    return f"{table}/_delta_log/{version:020}.json"


def _write(delta: DeltaTable, manifest: Manifest, publication: int, run_id: str) -> int:
    now_ms = int(time.time() * 1000)
    present = set(pa.table(delta.get_add_actions())["path"].to_pylist())
    new, gone = [f for f in manifest.files if f.name not in present], present - {f.name for f in manifest.files}
    adding = [AddAction(file.name, file.size_bytes, {}, now_ms, True, _statistics(file)) for file in new]
    removing = [RemoveAction(name, data_change=True, deletion_timestamp=now_ms) for name in gone]
    version = delta.version() + 1
    delta.create_write_transaction(
        [*adding, *removing],
        "append",
        delta.schema(),
        commit_properties=CommitProperties({"run_id": run_id}, 0, [Transaction(_APPLICATION, publication)]),
        post_commithook_properties=PostCommitHookProperties(cleanup_expired_logs=True),
    )
    return version


def _statistics(file: DataFile) -> str:
    leading = ORDERS[file.table][0]
    bounds = {"minValues": {leading: file.first}, "maxValues": {leading: file.last}, "nullCount": {leading: 0}}
    return json.dumps({"numRecords": file.rows, **bounds})
