"""Find the files of each table, and read them as clean rows in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from csv import reader as split_lines
from dataclasses import dataclass
from io import StringIO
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
_CSV_HEADER_BYTES = 1 << 16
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
        file = pq.ParquetFile(
            source, metadata=metadata, read_dictionary=headers, pre_buffer=False, page_checksum_verification=True
        )
        for group in range(first, end):
            for batch in file.iter_batches(BATCH_ROWS, [group], headers, use_threads=False):
                yield row, batch
                row += len(batch)


def _csv(folder: Storage, name: str, table: InputTable) -> Iterator[tuple[int, pa.RecordBatch]]:
    with folder.open(name) as source:
        start = source.read(_CSV_HEADER_BYTES).decode("utf-8-sig", "replace")
        headers = _headers(name, start)
        matches = match_columns(table, headers, name)
        if "\n" not in start and "\r" not in start and source.size() < _CSV_HEADER_BYTES:
            return  # only a header, which Arrow refuses without a line break
        types = {headers[-1]: pa.binary()} | {
            matches[c.name]: pa.string() if c.kind == "integer" else CODE for c in table.columns if c.name in matches
        }
        source.seek(0)
        row, last_cell = 2, None
        for batch in csv.open_csv(
            source,
            csv.ReadOptions(block_size=_CSV_BLOCK_BYTES, use_threads=False),
            # Empty lines stay in, so that row numbers are those of an editor.
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=types, include_columns=list(types)),
        ):
            yield row, batch
            row += len(batch)
            last_cell = batch[0][-1].as_py() if len(batch) else last_cell
        if last_cell is not None and _ends_inside_quotes(source, last_cell):
            raise InputError(
                f"{name}, row {row - 1}, column {headers[-1]}: a quote opens here and never closes. "
                "The file was cut short, or the quote is a stray one."
            )


def _headers(name: str, start: str) -> list[str]:
    if not start.strip():
        raise InputError(f"{name} is empty. Its first line must name its columns.")
    headers = next(split_lines(StringIO(start, newline="")))
    if any("\ufffd" in header or "\0" in header for header in headers):
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return headers


def _ends_inside_quotes(source: pa.NativeFile, last_cell: str | bytes) -> bool:
    """Arrow reads everything after an unclosed quote in the last column as one cell, and says nothing."""
    written = b',"' + (last_cell.encode() if isinstance(last_cell, str) else last_cell).replace(b'"', b'""')
    at = source.size() - len(written)
    return at >= 0 and source.read_at(len(written), at) == written


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError, OSError) as error:
        if _may_pass(error):
            raise
        raise InputError(f"{name} cannot be read: {' '.join(str(error).split())[:300]}") from None


def _may_pass(error: Exception) -> bool:
    """Whether the disk or network failed. Arrow reports damaged Parquet as an OSError too, without a number."""
    if not isinstance(error, OSError) or isinstance(error, FileNotFoundError | PermissionError):
        return False
    return error.errno is not None or "AWS Error" in str(error) or "Azure Error" in str(error)
