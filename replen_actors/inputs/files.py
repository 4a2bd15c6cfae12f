"""Find the files of each table, and read them as clean rows in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

from replen_actors.arrays import CODE
from replen_actors.errors import InputError
from replen_actors.inputs.cleaning import clean_rows, match_columns
from replen_actors.inputs.tables import TABLES, InputTable, simplify
from replen_actors.settings.folder import no_input_folder
from replen_actors.storage import Storage

BATCH_ROWS = 2_000_000
_CSV_BLOCK_BYTES = 8 << 20
_TABLE_NAMES = {simplify(name + ending): name for name in TABLES for ending in ("", " list")} | {
    simplify(name.removesuffix("s") + " list"): name for name in TABLES
}


@dataclass(frozen=True)
class InputFile:
    name: str
    """The path inside the input folder."""
    table: str
    stamp: str

    @property
    def is_parquet(self) -> bool:
        return self.name.lower().endswith(".parquet")

    def is_unchanged_in(self, folder: Storage) -> bool:
        try:
            return folder.stamp(self.name) == self.stamp
        except FileNotFoundError:
            return False


@dataclass(frozen=True)
class Listing:
    files: tuple[InputFile, ...]
    warnings: tuple[str, ...]


def is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in PurePosixPath(name).parts)


def list_input(folder: Storage) -> Listing:
    # A missing folder must never read as one whose files were all removed.
    if not folder.exists():
        raise no_input_folder(folder.uri)
    files, warnings = [], []
    for name in folder.list():
        if is_hidden(name):
            continue
        top, *below = name.split("/")
        if table := _TABLE_NAMES.get(simplify(top if below else top.split(".")[0])):
            with _naming(name):
                files.append(InputFile(name, table, folder.stamp(name)))
        else:
            warnings.append(f"{name} was not read: its name matches no input table.")
    return Listing(tuple(files), tuple(warnings))


def split_file(folder: Storage, file: InputFile) -> list[tuple[int, int] | None]:
    """Parts that can be read side by side: spans of Parquet row groups, or None for the whole file."""
    if not file.is_parquet:
        return [None]
    with _naming(file.name), folder.open(file.name) as source:
        metadata = pq.read_metadata(source)
    parts: list[tuple[int, int] | None] = []
    first = rows = 0
    for group in range(metadata.num_row_groups):
        size = metadata.row_group(group).num_rows
        if rows and rows + size > BATCH_ROWS:
            parts.append((first, group))
            first, rows = group, 0
        rows += size
    return [*parts, (first, metadata.num_row_groups)]


def read_file(folder: Storage, file: InputFile, part: tuple[int, int] | None = None) -> Iterator[pa.Table]:
    """The clean rows of a file or a part of it, about `BATCH_ROWS` at a time."""
    if not file.is_parquet and not file.name.lower().endswith(".csv"):
        raise InputError(f"{file.name}: only .csv and .parquet files can be read. Save it as one of those.")
    table = TABLES[file.table]
    with _naming(file.name):
        read = _parquet(folder, file.name, table, part) if file.is_parquet else _csv(folder, file.name, table)
        pending: list[pa.Table] = []
        for first_row, batch in read:
            if pending and sum(map(len, pending)) + len(batch) > BATCH_ROWS:
                yield pa.concat_tables(pending)
                pending = []
            pending.append(clean_rows(table, pa.table(batch), file.name, first_row))
        if pending:
            yield pa.concat_tables(pending)


def _parquet(
    folder: Storage, name: str, table: InputTable, part: tuple[int, int] | None
) -> Iterator[tuple[int, pa.RecordBatch]]:
    with folder.open(name) as source:
        metadata = pq.read_metadata(source)
        headers = list(match_columns(table, metadata.schema.to_arrow_schema().names, name).values())
        first, end = part or (0, metadata.num_row_groups)
        row = 1 + sum(metadata.row_group(group).num_rows for group in range(first))
        file = pq.ParquetFile(source, metadata=metadata, read_dictionary=headers, pre_buffer=False)
        for group in range(first, end):
            for batch in file.iter_batches(BATCH_ROWS, [group], headers, use_threads=False):
                yield row, batch
                row += len(batch)


def _csv(folder: Storage, name: str, table: InputTable) -> Iterator[tuple[int, pa.RecordBatch]]:
    # Empty lines stay in, so that row numbers are those of an editor.
    parse = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
    with folder.open(name) as source:
        only_header = csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda _: "skip")
        start = pa.BufferReader(source.read_buffer(1 << 16))
        matches = match_columns(table, csv.open_csv(start, parse_options=only_header).schema.names, name)
        types = {
            matches[c.name]: pa.string() if c.kind == "integer" else CODE for c in table.columns if c.name in matches
        }
        source.seek(0)
        row = 2
        for batch in csv.open_csv(
            source,
            csv.ReadOptions(block_size=_CSV_BLOCK_BYTES, use_threads=False),
            parse,
            csv.ConvertOptions(column_types=types, include_columns=list(types)),
        ):
            yield row, batch
            row += len(batch)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, UnicodeDecodeError, FileNotFoundError, PermissionError) as error:
        raise InputError(f"{name} cannot be read: {str(error)[:300]}") from None
