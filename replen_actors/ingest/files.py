"""Find the files of each table, and read them as clean rows in bounded memory."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.deltas import VersionReader, may_have_deltas, outdated_rows
from replen_actors.ingest.formats import Batches, cells, delimited, parquet
from replen_actors.ingest.names import company_named, refuse_unknown_targets, table_named
from replen_actors.settings.folder import no_input_folder
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import TABLES, simplify

BATCH_ROWS = 2_200_000  # room for two row groups of the usual million or so
_NAME = re.compile(r"(?P<stem>.*?)(?:\.(?P<ending>[a-z][a-z0-9]*))??(?P<gzip>\.gz)?", re.IGNORECASE | re.DOTALL)
_DELIMITED, _JSON, _WORKBOOKS = ("csv", "tsv", "txt"), ("json", "jsonl", "ndjson"), ("xlsx", "xlsm")
ENDINGS = (*_DELIMITED, *_JSON, *_WORKBOOKS, "parquet")
_UNFINISHED = ("part", "partial", "crdownload", "tmp", "filepart")
_sheets_by_stamp: dict[str, tuple[str, dict[str, str | None]]] = {}
"""By workbook, the version that was last opened and the table that each of its sheets holds."""
_deltas_by_stamp: dict[tuple[str, str], tuple[str, bool]] = {}
"""By folder and source, the version that was last opened and whether bc2adls wrote it."""


def name_parts(name: str) -> tuple[str, str, bool]:
    """A file's stem, its ending in lower case, and whether it is gzipped."""
    match = _NAME.fullmatch(name.rpartition("/")[2])
    assert match
    return match["stem"], (match["ending"] or "").lower(), bool(match["gzip"])


@dataclass(frozen=True)
class InputFile:
    """A file, or one sheet of a workbook, with the input table that it holds."""

    name: str
    """The path inside the input folder."""
    table: str
    stamp: str
    """Its `Storage.stamp` when it was listed."""
    reading: Reading
    sheet: str | None = None
    deltas: tuple[tuple[str, str], ...] = ()
    """For a file from bc2adls, the name and stamp of each such file of its table. Any may outdate its rows."""

    @property
    def source(self) -> str:
        """The name that its rows carry in their `source` column, and that messages use."""
        return self.name if self.sheet is None else f"{self.name} [{self.sheet}]"

    @property
    def version(self) -> str:
        """Differs whenever the file must be loaded again: if it, the reading settings or its table's columns change."""
        columns = zlib.crc32(" ".join(TABLES[self.table].schema.names).encode()) if self.table else ""
        deltas = f" {sha256(repr(self.deltas).encode()).hexdigest()[:16]}" if self.deltas else ""
        return f"{self.stamp}{deltas} {columns} {self.reading.model_dump_json(exclude_defaults=True)}"

    def is_unchanged_in(self, folder: Storage) -> bool:
        try:
            return folder.stamp(self.name) == self.stamp
        except FileNotFoundError:
            return False


@dataclass(frozen=True)
class Listing:
    """What an input folder holds. The `warnings` name the files and sheets that are not read."""

    files: tuple[InputFile, ...]
    warnings: tuple[str, ...]
    problems: tuple[str, ...]
    """The errors of files that could not be opened."""
    unfinished: tuple[tuple[str, str], ...] = ()
    """Each file that is still being written, with the table that it is named after."""


def is_hidden(name: str) -> bool:
    """Whether this is a lock file or another program's bookkeeping, which is never input."""
    parts = PurePosixPath(name.lower()).parts
    return any(part.startswith((".", "_", "~$")) for part in parts) or name.lower().endswith(
        ("thumbs.db", "desktop.ini")
    )


def is_unfinished(name: str) -> bool:
    """Whether the file's ending shows that it is still being downloaded or written."""
    return name_parts(name)[1] in _UNFINISHED


def list_input(folder: Storage, reading: Reading) -> Listing:
    """Match each file to an input table, by its own name or that of a folder above it."""
    # A missing folder must never read as one whose files were all removed.
    if not folder.exists():
        raise no_input_folder(folder.uri)
    refuse_unknown_targets(reading)
    files, warnings, problems, companies = [], [], [], set()
    unfinished = []
    for name in folder.list():
        stem, ending, _ = name_parts(name)
        if is_hidden(name):
            if stem.startswith("_") and ending in ENDINGS:
                warnings.append(f"{name} was not read: its name starts with _.")
            continue
        names = [*name.split("/")[:-1], stem]
        table = next(filter(None, (table_named(each, reading) for each in names)), None)
        company = next(filter(None, map(company_named, names)), None)
        if is_unfinished(name):
            warnings.append(f"{name} was not read: it is still being written.")
            whole_name = table or table_named(name_parts(stem)[0], reading)
            unfinished += [(name, whole_name)] if whole_name else []
        elif company and reading.company and simplify(company) != simplify(reading.company):
            warnings.append(f"{name} was not read: it belongs to another company than {reading.company}.")
        elif table or ending in _WORKBOOKS:
            try:
                found, unmatched = tables_in(folder, name, table, reading)
            except InputError as error:
                problems.append(str(error))
                continue
            files += found
            warnings += [f"{name} [{sheet}] was not read: it matches no input table." for sheet in unmatched]
            companies |= {company} if company else set()
        else:
            warnings.append(f"{name} was not read: its name matches no input table. reading.files maps other names.")
    if len(set(map(simplify, companies))) > 1:
        raise InputError(f"The input has the companies {', '.join(sorted(companies))}. Set reading.company to one.")
    return Listing(tuple(with_deltas(folder, files)), tuple(warnings), tuple(problems), tuple(unfinished))


def tables_in(folder: Storage, name: str, table: str | None, reading: Reading) -> tuple[list[InputFile], list[str]]:
    """The inputs that a file holds, and the names of any sheets that match no table.

    `table` is the one that the file's name stands for, if there is one.
    """
    with refusing_damaged(name):
        file = InputFile(name, table or "", folder.stamp(name), reading)
        if name_parts(name)[1] not in _WORKBOOKS:
            return [file], []
        # Looking into a workbook costs as much as reading it, so it is done once for each version.
        key, version = f"{folder.uri}/{name}", f"{table} {file.version}"
        if _sheets_by_stamp.get(key, ("",))[0] != version:
            _sheets_by_stamp[key] = version, cells.sheets(_content(folder, name), name, table, reading)
    sheets = _sheets_by_stamp[key][1]
    found = [replace(file, table=own, sheet=sheet) for sheet, own in sheets.items() if own]
    return found, [sheet for sheet, own in sheets.items() if not own]


def with_deltas(folder: Storage, files: Sequence[InputFile]) -> list[InputFile]:
    """The same files, with `deltas` filled in for those that bc2adls wrote."""
    found = [file for file in files if _is_delta(folder, file)]
    by_table = {
        table: tuple((file.name, file.stamp) for file in found if file.table == table)
        for table in {file.table for file in found}
    }
    sources = {file.source for file in found}
    return [replace(file, deltas=by_table[file.table]) if file.source in sources else file for file in files]


def _is_delta(folder: Storage, file: InputFile) -> bool:
    if not file.table or not may_have_deltas(TABLES[file.table]) or file.sheet is not None:
        return False
    key, version = (folder.uri, file.source), f"{file.table} {file.version}"
    if _deltas_by_stamp.get(key, ("",))[0] != version:
        reader = VersionReader(TABLES[file.table], file.source, file.reading)
        # What is wrong with the file is reported when it is read.
        with (
            suppress(InputError),
            refusing_damaged(file.source),
            closing(raw_batches(folder, file, None, reader)) as batches,
        ):
            next(batches, None)
        _deltas_by_stamp[key] = version, reader.is_delta
    return _deltas_by_stamp[key][1]


def outdated_in(folder: Storage, file: InputFile) -> np.ndarray:
    """The numbers of the file's rows that a later row has changed or deleted, and of those that delete one."""
    if not file.deltas:
        return np.zeros(0, np.int64)
    by_file = _outdated(folder.uri, file.table, file.deltas, file.reading.model_dump_json())
    return by_file[file.deltas.index((file.name, file.stamp))]


@lru_cache(maxsize=len(TABLES))
def _outdated(uri: str, table: str, deltas: tuple[tuple[str, str], ...], reading: str) -> list[np.ndarray]:
    """This reads all the table's deltas, so it is cached for the tasks that read each of them."""

    def versions(file: InputFile) -> Iterator[pa.Table]:
        reader = VersionReader(TABLES[table], file.source, file.reading)
        with refusing_damaged(file.source):
            yield from (reader.clean(*batch) for batch in raw_batches(Storage(uri), file, None, reader))

    settings = Reading.model_validate_json(reading)
    return outdated_rows([versions(InputFile(name, table, stamp, settings)) for name, stamp in deltas])


def filled_sheets(folder: Storage, name: str) -> list[str] | None:
    """The names of a workbook's sheets that are not empty, or None if the file is not a workbook."""
    return cells.filled_sheets(_content(folder, name), name) if name_parts(name)[1] in _WORKBOOKS else None


def split_file(folder: Storage, file: InputFile) -> list[tuple[int, int] | None]:
    """Ranges of Parquet row groups that can be read in parallel. Other formats give one None, for the whole file."""
    if name_parts(file.name)[1:] != ("parquet", False):
        return [None]
    with refusing_damaged(file.name), folder.open(file.name) as source:
        return [*parquet.split(source, BATCH_ROWS)]


def cleaner_of(file: InputFile) -> Cleaner:
    return Cleaner(TABLES[file.table], file.source, file.reading)


def read_file(
    folder: Storage, file: InputFile, part: tuple[int, int] | None = None, cleaner: Cleaner | None = None
) -> Iterator[pa.Table]:
    """The clean rows of a file or a part of it, about `BATCH_ROWS` at a time."""
    cleaner = cleaner or cleaner_of(file)
    cleaner.outdated = outdated_in(folder, file)
    pending: list[pa.Table] = []
    with refusing_damaged(file.source):
        for raw, row_numbers in raw_batches(folder, file, part, cleaner):
            if pending and sum(map(len, pending)) + len(raw) > BATCH_ROWS:
                yield pa.concat_tables(pending)
                pending = []
            pending += filter(None, [cleaner.clean(raw, row_numbers)])
    if pending:
        yield pa.concat_tables(pending)


def _stream(folder: Storage, name: str) -> pa.NativeFile:
    return pa.CompressedInputStream(folder.open(name), "gzip") if name_parts(name)[2] else folder.open(name)


def _content(folder: Storage, name: str) -> bytes:
    with _stream(folder, name) as source:
        return bytes(source.read())


def raw_batches(folder: Storage, file: InputFile, part: tuple[int, int] | None, cleaner: Cleaner) -> Batches:
    """Read a file with the reader for its format. The rows are not cleaned yet."""
    _, ending, is_gzipped = name_parts(file.name)
    if file.sheet is not None:
        yield from cells.read_sheet(_content(folder, file.name), file.sheet, cleaner)
    elif ending in _DELIMITED:
        yield from delimited.read(partial(_stream, folder, file.name), cleaner)
    elif ending in _JSON:
        with _stream(folder, file.name) as source:
            yield from cells.read_json(source, cleaner, as_lines=ending != "json", is_alone="/" not in file.name)
    elif ending == "parquet" and not is_gzipped:
        with folder.open(file.name) as source:
            yield from parquet.read(source, cleaner, part, BATCH_ROWS)
    else:
        raise InputError(f"{file.name} cannot be read. Save it as .csv, .xlsx, .parquet, .json or .jsonl.")


@contextmanager
def refusing_damaged(name: str) -> Iterator[None]:
    """Turn the errors of reading a damaged file into an `InputError`. Others pass through, to be retried."""
    damaged = (pa.ArrowInvalid, pa.ArrowNotImplementedError, json.JSONDecodeError, zipfile.BadZipFile)
    try:
        yield
    except (*damaged, UnicodeError, RecursionError, OSError) as error:
        if _is_transient(error):
            raise
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{name} cannot be read, and may be cut short or still being written: {cause}") from None


def _is_transient(error: Exception) -> bool:
    """Whether the disk or the network failed. Arrow also raises OSError for damaged Parquet, but with no errno."""
    if not isinstance(error, OSError) or isinstance(error, FileNotFoundError | PermissionError):
        return False
    return error.errno is not None or "AWS Error" in str(error) or "Azure Error" in str(error)
