"""The tables of one publication, read a file at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import numbers, plain, whole
from replen_actors.base.filters import parse_filter
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, NotFound
from replen_actors.store.catalog import Catalog
from replen_actors.store.files import read_file
from replen_actors.store.manifest import EVERYTHING, DataFile, Manifest, Selection
from replen_actors.tables.schemas import SCHEMAS

T = TypeVar("T")
_PIN_SEC = 60
_READERS = ThreadPoolExecutor(2, "report")
"""Shared by all requests, so that many planners at once do not take a run's cores or multiply the memory."""


@dataclass(frozen=True)
class PublicationReader:
    """Reads a result table and its related tables from one publication, so that a report is consistent.

    `open_publication` makes one for each request, and keeps clean-up away from its files for a minute.
    """

    store: Storage
    table: str
    """The result table that the report is about."""
    manifests: Mapping[str, Manifest]
    work_date: date

    @property
    def run_id(self) -> str:
        """The run that last wrote `table`."""
        return self.manifests[self.table].bases[0].run_id

    def each_file(self, work: Callable[[DataFile, Selection], T], items: str) -> list[T]:
        """Call `work` in parallel on each file of `table` that may match `items`. Results are in item order."""
        filters = (items,) if items.strip() else ()
        files = sorted(self.manifests[self.table].touching(Selection(filters=filters)), key=lambda file: file.first)
        return list(_READERS.map(lambda file: work(file, Selection(file.first, f"{file.last}\0", filters)), files))

    def read(self, table: str, columns: Sequence[str], selection: Selection = EVERYTHING) -> pa.Table:
        """Read some columns of any of the tables. One that was never published has no rows."""
        files = sorted(self.manifests.get(table, Manifest()).touching(selection), key=lambda file: file.first)
        parts = [rows for file in files if (rows := read_file(self.store, file, selection, columns))]
        return pa.concat_tables(parts).combine_chunks() if parts else SCHEMAS[table].empty_table().select(columns)

    def items(self, *columns: str) -> pa.Table:
        return plain(self.read("items", ["item_no", *columns]))


def open_publication(catalog: Catalog, table: str, others: Iterable[str], now: float) -> PublicationReader | None:
    """Open the latest publication for a report on `table` that also reads `others`. None if it has no `table`."""
    try:
        number, manifest = catalog.pin(table, now, for_sec=_PIN_SEC)
    except NotFound:
        return None
    manifests = {table: manifest}
    for name in others:
        with suppress(NotFound):
            manifests[name] = catalog.pin(name, now, publication=number, for_sec=0)[1]
    assert manifest.work_date
    return PublicationReader(catalog.store, table, manifests, manifest.work_date)


def check_filters(**texts: str) -> None:
    """Refuse a bad filter string, naming the field that it was typed into."""
    for name, text in texts.items():
        try:
            parse_filter(text)
        except InputError as error:
            raise InputError(f"{name.capitalize()}: {error}") from None


def matching(column: pa.ChunkedArray, text: str) -> np.ndarray:
    """Which rows of a dictionary column match a filter string."""
    codes = whole(column)
    return parse_filter(text).mask(codes.dictionary).take(numbers(codes))


def with_descriptions(rows: pa.Table, items: pa.Table) -> pa.Table:
    """Plain rows, with the item's description after its number."""
    own = items.filter(pc.is_in(items["item_no"], pc.unique(rows["item_no"])))
    return rows.add_column(1, "description", own["description"].take(pc.index_in(rows["item_no"], own["item_no"])))
