"""The tables of one publication, read a file at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from replen_actors.base.arrays import numbers, plain, whole
from replen_actors.base.filters import parse_filter
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, NotFound
from replen_actors.state.schema import publications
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
    store: Storage
    table: str
    """The result table that the report is about."""
    manifests: Mapping[str, Manifest]
    work_date: date
    run_id: str | None
    """The run that last wrote `table`."""

    def each_file(self, work: Callable[[DataFile, Selection], T], items: str) -> list[T]:
        """The results in key order, for the files of `table` that may hold some of `items`."""
        filters = (items,) if items.strip() else ()
        files = sorted(self.manifests[self.table].touching(Selection(filters=filters)), key=lambda file: file.first)
        return list(_READERS.map(lambda file: work(file, Selection(file.first, f"{file.last}\0", filters)), files))

    def read(self, table: str, columns: Sequence[str], selection: Selection = EVERYTHING) -> pa.Table:
        """Some columns, one file after another. A table that was never published has no rows."""
        files = sorted(self.manifests.get(table, Manifest()).touching(selection), key=lambda file: file.first)
        parts = [rows for file in files if (rows := read_file(self.store, file, selection, columns))]
        return pa.concat_tables(parts).combine_chunks() if parts else SCHEMAS[table].empty_table().select(columns)

    def items(self, *columns: str) -> pa.Table:
        return plain(self.read("items", ["item_no", *columns]))


def open_publication(catalog: Catalog, table: str, others: Iterable[str], now: float) -> PublicationReader | None:
    """The latest `table`, with those of `others` that are published beside it."""
    try:
        number, manifest = catalog.pin(table, now, for_sec=_PIN_SEC)
    except NotFound:
        return None
    with catalog.database.read() as connection:
        held_by = connection.execute(
            sa.select(publications.c.manifests).where(publications.c.id == number)
        ).scalar_one()
        run_id = connection.scalar(sa.select(publications.c.run_id).where(publications.c.id == held_by[table]))
    beside = {name: catalog.pin(name, now, publication=number, for_sec=0)[1] for name in others if name in held_by}
    assert manifest.work_date
    return PublicationReader(catalog.store, table, {table: manifest, **beside}, manifest.work_date, run_id)


def check_filters(**texts: str) -> None:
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
