"""Open a folder's published tables for reading."""

import time
from collections.abc import Iterator

import pyarrow as pa

from replen_actors.jobs.catalog import READ_SEC, Catalog
from replen_actors.jobs.database import Database
from replen_actors.settings.folder import Folder
from replen_actors.storage import Storage
from replen_actors.store.reading import scan, schema_of


def open_table(folder: Folder, table: str, items: str, locations: str, run_id: str | None) -> pa.RecordBatchReader:
    """One version of the table in key order, however long it takes to read."""
    schema = schema_of(table)
    catalog = Catalog(Database.existing(folder), Storage(folder.store))
    pinned_at = time.time()
    publication, manifest = catalog.pin(table, pinned_at, run_id)
    parts = scan(catalog.store, table, manifest, items, locations)

    def batches(pinned_at: float) -> Iterator[pa.RecordBatch]:
        for part in parts:
            yield from part.to_batches()
            if time.time() > pinned_at + READ_SEC / 2:
                catalog.pin(table, pinned_at := time.time(), publication=publication)

    return pa.RecordBatchReader.from_batches(schema, batches(pinned_at))
