"""The index: a small file beside each data file, which lets a run be planned without reading any rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_digest

from replen_actors.base.arrays import numbers, rank, whole
from replen_actors.base.storage import Storage
from replen_actors.ingest.checks.ledger_dates import TRADING_DAYS, add_up_days, trading_days
from replen_actors.ingest.sales_history import as_ledger_entries
from replen_actors.store.checksums import CHANGED, damaged, naming_damage
from replen_actors.store.manifest import DataFile
from replen_actors.tables.inputs import HISTORIES

_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class Workload:
    """Items in order, and how many rows each has."""

    items: pa.Array
    rows: np.ndarray

    def where(self, mask: np.ndarray) -> "Workload":
        return Workload(self.items.filter(mask), self.rows[mask])

    def by_count(self) -> "Workload":
        """The same items, each as much work as any other."""
        return Workload(self.items, np.ones_like(self.rows))


def write_index(store: Storage, file: DataFile, rows: pa.Table, leading: str) -> None:
    """Two Arrow streams and then their checksum. That is not in the manifest, so an index can be written anew."""
    codes = whole(rows[leading])
    counts = np.diff(np.searchsorted(numbers(codes), np.arange(len(codes.dictionary) + 1, dtype=np.int32)))
    used = np.flatnonzero(counts)
    workload = pa.table({"item": codes.dictionary.take(used), "rows": counts[used]})
    has_days = file.table in HISTORIES and not file.is_staged
    days = trading_days(as_ledger_entries(file.table, rows)) if has_days else TRADING_DAYS.empty_table()
    streams = pa.BufferOutputStream()
    for part in (workload, days):
        with pa.ipc.new_stream(streams, part.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(part)
    content = streams.getvalue()
    with store.create(file.index_path) as sink:
        sink.write(content)
        sink.write(xxh3_64_digest(content))


def read_index(store: Storage, file: DataFile) -> tuple[pa.Table, pa.Table]:
    """The rows by item, and the trading days."""
    with naming_damage(store, file.index_path):
        content = store.read(file.index_path).to_pybytes()
        if file.sections and xxh3_64_digest(content[:-_CHECKSUM_BYTES]) != content[-_CHECKSUM_BYTES:]:
            raise damaged(store, file.index_path, CHANGED)
        source = pa.BufferReader(content)
        workload, days = pa.ipc.open_stream(source).read_all(), pa.ipc.open_stream(source).read_all()
    if "entries" not in days.column_names:  # in store format 1 only sales were counted
        columns = [*days.columns[:2], days["sales"], days["sales"], np.zeros(len(days), np.int64)]
        days = pa.table(columns, schema=TRADING_DAYS)
    return workload, days


def combine(parts: Sequence[Workload]) -> Workload:
    items, lookups = rank([part.items for part in parts])
    rows = np.zeros(len(items), np.int64)
    for part, lookup in zip(parts, lookups, strict=False):
        rows[lookup] += part.rows
    return Workload(items, rows)


@lru_cache(maxsize=32)
def workload_of(store: Storage, files: tuple[DataFile, ...]) -> Workload:
    """The items in these files, with their numbers of rows."""
    total = combine([])
    for start in range(0, len(files), 16):  # a few at a time, as each file may list every item
        tables = (read_index(store, file)[0] for file in files[start : start + 16])
        total = combine([total, *(Workload(whole(table["item"]), numbers(table["rows"])) for table in tables)])
    return total


@lru_cache(maxsize=32)
def trading_days_of(store: Storage, files: tuple[DataFile, ...]) -> pa.Table:
    """The trading days of each location in these ledger files."""
    total = TRADING_DAYS.empty_table()
    for start in range(0, len(files), 16):
        total = add_up_days(
            pa.concat_tables([total, *(read_index(store, file)[1] for file in files[start : start + 16])])
        )
    return total
