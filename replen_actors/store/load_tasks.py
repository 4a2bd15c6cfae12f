"""The tasks of a load: read input into sorted files, find repeated rows, and merge files."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import numbers, rank, sort_rows, whole
from replen_actors.base.keys import ids_among
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Progress
from replen_actors.errors import InputError
from replen_actors.ingest import files as input_files
from replen_actors.ingest.checks.repeats import find_repeats, repeated_numbers
from replen_actors.ingest.checks.second_exports import Digests, add_digests, day_digests
from replen_actors.ingest.files import InputFile
from replen_actors.ingest.sales_history import as_ledger_entries
from replen_actors.planning.parameters import refuse_bad_rows
from replen_actors.store.files import in_memory_form, read_file, read_rows, write_file
from replen_actors.store.manifest import DataFile, Selection, Span
from replen_actors.tables.inputs import HISTORIES, LEDGER, PARAMETERS, TABLES


@dataclass(frozen=True)
class Pieces:
    """The data files that `ReadPart` wrote, and what it noted for the checks on repeated rows."""

    files: tuple[DataFile, ...]
    has_repeats: tuple[bool, ...]
    """By file, whether an entry number occurs in it twice."""
    source: str
    days: Digests


@dataclass(frozen=True)
class ReadPart:
    """Reads an input file, or one part of it, cleans its rows, and writes them as data files."""

    input: Storage
    store: Storage
    file: InputFile
    part: Span | None
    profiles: tuple[str, ...]
    staged: bool
    """Whether the rows are sure to be merged with others."""

    def run(self, progress: Progress) -> Pieces:
        try:
            return self._read(progress)
        except (InputError, OSError):
            if self.file.is_unchanged_in(self.input):
                raise
            return Pieces((), (), self.file.source, {})  # the master notices the change too, and starts the load again

    def _read(self, progress: Progress) -> Pieces:
        table, has_repeats, days = TABLES[self.file.table], [], []
        written: list[DataFile] = []
        for rows in filter(None, input_files.read_file(self.input, self.file, self.part)):
            if table is PARAMETERS:
                refuse_bad_rows(rows, self.profiles)
            has_repeats.append(table is LEDGER and len(repeated_numbers(_entry_nos(rows))) > 0)
            days.append(day_digests(as_ledger_entries(table.name, rows)) if table.name in HISTORIES else {})
            staged = self.staged or bool(written)
            ordered = rows if staged else sort_rows(rows, table.order)
            written.append(write_file(self.store, table.name, ordered, staged))
            progress(0)
        return Pieces(tuple(written), tuple(has_repeats), self.file.source, add_digests(days))


@dataclass(frozen=True)
class Repeats:
    """The repeated rows that `FindRepeats` found."""

    rows: DataFile | None = None
    """The rows to leave out."""
    repeated: tuple[tuple[str, str], ...] = ()
    """Pairs of a source and another that it repeats."""


@dataclass(frozen=True)
class FindRepeats:
    """Finds new rows that repeat the key of another row.

    The ledger is split among tasks. Each takes the entry numbers in `spans` that leave one remainder: `residue` is that
    remainder and the divisor.
    """

    store: Storage
    table: str
    kept: tuple[DataFile, ...]
    new: tuple[DataFile, ...]
    gone: tuple[str, ...]
    spans: tuple[Span, ...] = ()
    residue: tuple[int, int] = (0, 1)

    def run(self, progress: Progress) -> Repeats:
        table = TABLES[self.table]
        suspects = self._suspects(progress) if table is LEDGER else None
        if suspects is not None and not len(suspects):
            return Repeats()
        parts = []
        for file in (*self.kept, *self.new):  # kept rows come first, so it is the new ones that repeat
            rows = self._read(file)
            parts.append(rows if suspects is None else rows.filter(pc.is_in(rows["entry_no"], suspects)))
            progress(0)
        rows = pa.concat_tables(in_memory_form(self.table, part) for part in parts).combine_chunks()
        repeats, firsts = find_repeats(table, rows)
        if not len(repeats):
            return Repeats()
        names, (lookup,) = rank([whole(rows["source"]).dictionary])
        source = lookup.take(numbers(rows["source"])).astype(np.int64)
        pairs = (divmod(pair, len(names)) for pair in np.unique(source[repeats] * len(names) + source[firsts]))
        repeated = tuple((names[one].as_py(), names[other].as_py()) for one, other in pairs if one != other)
        return Repeats(write_file(self.store, self.table, sort_rows(rows.take(repeats), table.order)), repeated)

    def _read(self, file: DataFile, columns: list[str] | None = None) -> pa.Table:
        rows = read_file(self.store, file, columns=columns)
        return _without_sources(rows, file, self.gone) if file in self.kept else rows

    def _suspects(self, progress: Progress) -> pa.Array:
        edges = np.array([edge for first, last in self.spans for edge in (first, last + 1)])
        remainder, divisor = self.residue
        found = []
        for file in (*self.kept, *self.new):
            entry_nos = _entry_nos(self._read(file, ["entry_no", "source"]))
            entry_nos = entry_nos[entry_nos % divisor == remainder]
            found.append(entry_nos[np.searchsorted(edges, entry_nos, "right") & 1 == 1])
            progress(0)
        return pa.array(repeated_numbers(np.concatenate(found)))


@dataclass(frozen=True)
class Merge:
    """Write the selected rows of several sorted files as one, less repeats and rows of sources that are gone."""

    store: Storage
    table: str
    selection: Selection
    kept: tuple[DataFile, ...]
    new: tuple[DataFile, ...]
    gone: tuple[str, ...]
    repeats: tuple[DataFile, ...]

    def run(self, progress: Progress) -> DataFile | None:
        def read(files: Iterable[DataFile]) -> pa.Table:
            return read_rows(self.store, self.table, files, self.selection)

        new = read(self.new)
        if repeats := read(self.repeats):
            sources = pc.unique(repeats["source"].cast(pa.string()))
            new = new.filter(~np.isin(_origins(new, sources), _origins(repeats, sources)))
        rows = pa.concat_tables([*(_without_sources(read([file]), file, self.gone) for file in self.kept), new])
        # Row numbers would be a third of the stored ledger, and the entry number finds a row as well.
        dropped = ["source_row"] if self.table == LEDGER.name else []
        rows = sort_rows(rows.drop_columns(dropped), TABLES[self.table].order)
        for name in dropped:
            rows = rows.append_column(name, pa.nulls(len(rows), pa.int64()))
        return write_file(self.store, self.table, rows) if rows else None


def _entry_nos(rows: pa.Table) -> np.ndarray:
    return numbers(rows["entry_no"].drop_null())


def _origins(rows: pa.Table, sources: pa.Array) -> np.ndarray:
    return numbers(rows["source_row"]) * (len(sources) + 1) + ids_among(rows["source"], sources) + 1


def _without_sources(rows: pa.Table, file: DataFile, gone: tuple[str, ...]) -> pa.Table:
    if set(file.sources).isdisjoint(gone):
        return rows
    return rows.filter(ids_among(rows["source"], pa.array(gone)) < 0)
