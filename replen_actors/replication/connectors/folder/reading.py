"""The files of one table in a folder, read as rows of one schema."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replen_actors.base.arrays import value_type
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, ReplenError, did_you_mean
from replen_actors.ingest import files
from replen_actors.ingest.cleaning import refuse_deleted_entries
from replen_actors.ingest.files import InputFile
from replen_actors.ingest.names import count_known, system_field, table_named
from replen_actors.replication.connectors.folder.columns import TypeFinder, narrowest, shared
from replen_actors.replication.connectors.folder.places import TablePlace, split_ending
from replen_actors.replication.ports import find_name
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import LEDGER, TABLES, InputTable

_BATCH_ROWS = 1 << 18
Columns = dict[str, tuple[pa.DataType, ...]]
"""By header, the types that its values fit."""
_surveys: dict[tuple[str, str], tuple[str, Columns]] = {}


@dataclass(frozen=True)
class FileTable:
    """One table in a folder: a file, or a folder of files whose columns are matched by name."""

    storage: Storage
    place: TablePlace
    reading: Reading

    @cached_property
    def schema(self) -> pa.Schema:
        fitting: Columns = {}
        for file, columns in self._files:
            earlier = list(fitting)
            for header, kinds in columns.items():
                name = _same(header, earlier, columns) or header
                fitting[name] = shared(fitting[name], kinds) if name in fitting else kinds
                if not fitting[name]:
                    raise InputError(f"{file.source}: column {header} has another type than in the files before it.")
        return pa.schema({name: narrowest(kinds) for name, kinds in fitting.items()})

    def read(self, fields: Sequence[str]) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema.field, fields)) if fields else self.schema
        for file, columns in self._files:
            headers = {_same(header, self.schema.names, columns): header for header in columns}
            types = {header: self.schema.field(name).type for name, header in headers.items()}
            wanted, watched = [headers[name] for name in schema.names if name in headers], self._id_and_item(columns)
            with files.refusing_damaged(file.source):
                for rows in self._batches(file, types, list(dict.fromkeys(wanted + watched))):
                    if watched:
                        _refuse_deleted_entries(file, *rows.select(watched).columns)
                    found = (rows[headers[n]] if n in headers else pa.nulls(len(rows)) for n in schema.names)
                    yield pa.table(list(found), schema.names).cast(schema)
            if not file.is_unchanged_in(self.storage):
                raise ReplenError(f"{file.name} changed while it was read.")

    def _id_and_item(self, columns: Columns) -> list[str]:
        """In a ledger from bc2adls, the two headers that show a deleted entry, which a subjob may not ask for."""
        if self._known is not LEDGER or not (system_id := system_field(list(columns), "systemId")):
            return []
        only_item = replace(LEDGER, columns=tuple(each for each in LEDGER.columns if each.name == "item_no"))
        item = next((header for header in columns if count_known(only_item, [header], self.reading)), None)
        return [system_id, item] if item else []

    def _batches(self, file: InputFile, types: dict[str, pa.DataType], wanted: list[str]) -> Iterator[pa.Table]:
        outdated, first = files.outdated_in(self.storage, file), 1
        if _is_parquet(file):
            with self.storage.open(file.name) as source:
                opened = pq.ParquetFile(source, page_checksum_verification=True)
                for rows in map(pa.table, opened.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False)):
                    row_numbers = np.arange(first, first := first + len(rows))
                    yield rows.filter(~np.isin(row_numbers, outdated)) if len(outdated) else rows
        else:
            finder = TypeFinder(self._known, file.source, self.reading, types, wanted)
            finder.outdated = outdated
            yield from (finder.clean(*batch) for batch in files.raw_batches(self.storage, file, None, finder))

    @cached_property
    def _known(self) -> InputTable:
        """The input table that the name stands for, whose columns have settled types."""
        return TABLES.get(table_named(self.place.name, self.reading) or "", InputTable("", ()))

    @cached_property
    def _files(self) -> list[tuple[InputFile, Columns]]:
        found = files.with_deltas(self.storage, [file for name in self._names() for file in self._parts(name)])
        return [(file, self._columns(file)) for file in found]

    def _names(self) -> list[str]:
        place, prefix = self.place, self.place.parent + "/" * bool(self.place.parent)
        if not self.storage.exists():
            raise InputError(f"there is no folder {self.storage.uri}.")
        tables: dict[str, list[str]] = {}
        for name in self.storage.list(place.parent):
            own = split_ending(name)
            if not files.is_hidden(name) and not files.is_unfinished(name):
                is_wanted = own.ending.lower() == place.ending.lower() if place.ending else own.ending or "/" in name
                tables.setdefault(own.stem.partition("/")[0], []).extend([name] if is_wanted else [])
        known = [name for name, found in tables.items() if found]
        if (match := find_name(place.name, known)) is None:
            hint = did_you_mean(place.name, known)[:400]
            raise InputError(f"{self.storage.uri} has no file or folder of files named '{place}'. {hint}")
        if len(alone := [name for name in tables[match] if "/" not in name]) > 1:
            raise InputError(f"'{place}' could be {alone[0]} or {alone[1]}. Give the table's name its ending.")
        return [prefix + name for name in tables[match]]

    def _parts(self, name: str) -> list[InputFile]:
        with files.refusing_damaged(name):
            file = InputFile(name, self._known.name, self.storage.stamp(name), self.reading)
            if (sheets := files.filled_sheets(self.storage, name)) is None:
                return [file]
        chosen = sheets if len(sheets) == 1 else [*filter(None, [find_name(self.place.name, sheets)])]
        if not chosen and file.table:
            found, _ = files.tables_in(self.storage, name, file.table, self.reading)
            return [each for each in found if each.table == file.table]
        if not chosen:
            raise InputError(f"{name} must have one sheet with cells, or one named '{self.place.name}'.")
        return [replace(file, sheet=chosen[0])]

    def _columns(self, file: InputFile) -> Columns:
        """The types that the file's columns fit. This reads a text file through, so it is cached by version."""
        key, version = (self.storage.uri, file.source), f"{file.table} {file.version}"
        if _surveys.get(key, ("",))[0] != version:
            with files.refusing_damaged(file.source):
                _surveys[key] = version, self._survey(file)
        return _surveys[key][1]

    def _survey(self, file: InputFile) -> Columns:
        if _is_parquet(file):
            with self.storage.open(file.name) as source:
                schema = pq.read_schema(source)
            return {f.name: (value_type(f.type),) for f in schema}
        finder = TypeFinder(self._known, file.source, self.reading, {}, ())
        return finder.survey(files.raw_batches(self.storage, file, None, finder))


def _refuse_deleted_entries(file: InputFile, ids: pa.ChunkedArray, items: pa.ChunkedArray) -> None:
    refuse_deleted_entries(ids, items, lambda index: f"{file.source}: the row with the systemId {ids[index]}")


def _is_parquet(file: InputFile) -> bool:
    return files.name_parts(file.name)[1:] == ("parquet", False)


def _same(header: str, names: Sequence[str], own: Columns) -> str | None:
    """The name that another file gave this column."""
    return find_name(header, [name for name in names if name == header or name not in own])
