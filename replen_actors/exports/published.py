"""Open a folder's published tables for reading, and write them as files."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, NotFound
from replen_actors.exports.formats import WRITERS
from replen_actors.exports.order_files import LAYOUTS
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import READ_SEC, Catalog
from replen_actors.store.reading import scan
from replen_actors.tables.schemas import schema_of


def open_table(folder: Folder, table: str, items: str, locations: str, run_id: str | None) -> pa.RecordBatchReader:
    """One version of the table in key order. It stays pinned for as long as it is being read."""
    schema_of(table)
    return _open(_catalog(folder), table, items, locations, run_id)[1]


def write_table(
    folder: Folder,
    table: str,
    items: str,
    locations: str,
    run_id: str | None,
    ending: str,
    sink: IO[bytes],
    layout: str | None = None,
) -> None:
    """A file of the kind that `ending` names. Proposals in Excel are laid out as orders unless `layout` is given."""
    has_layouts = (table, ending) == ("proposals", ".xlsx")
    if layout in LAYOUTS and not has_layouts:
        raise InputError(
            f"The layout '{layout}' is only for proposals in an Excel file: "
            f"replen export proposals --to {layout}.xlsx --layout {layout}"
        )
    if not has_layouts or layout == "table":
        return WRITERS[ending](open_table(folder, table, items, locations, run_id), sink)
    catalog, cards = _catalog(folder), schema_of("items").empty_table().to_reader()
    publication, proposals = _open(catalog, table, items, locations, run_id)
    with suppress(NotFound):  # the table of items is optional
        _, cards = _open(catalog, "items", items, "", None, publication)
    LAYOUTS[layout or "orders"](proposals.read_all(), cards.read_all(), sink)


def _catalog(folder: Folder) -> Catalog:
    return Catalog(Database.existing(folder), Storage(folder.store))


def _open(
    catalog: Catalog, table: str, items: str, locations: str, run_id: str | None, publication: int | None = None
) -> tuple[int, pa.RecordBatchReader]:
    pinned_at = time.time()
    publication, manifest = catalog.pin(table, pinned_at, run_id, publication)
    parts = scan(catalog.store, table, manifest, items, locations)

    def batches(pinned_at: float) -> Iterator[pa.RecordBatch]:
        for part in parts:
            yield from part.to_batches()
            if time.time() > pinned_at + READ_SEC / 2:
                catalog.pin(table, pinned_at := time.time(), publication=publication)

    return publication, pa.RecordBatchReader.from_batches(schema_of(table), batches(pinned_at))
