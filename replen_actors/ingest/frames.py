"""Reads the tables that are passed to `calculate()`: pandas frames, Arrow tables and paths."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.deltas import FIELDS, VersionReader, may_have_deltas, outdated_rows
from replen_actors.ingest.files import BATCH_ROWS, is_hidden, read_file, split_file, tables_in, with_deltas
from replen_actors.ingest.names import match_columns, system_field
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import InputTable

Reader = Callable[[], Iterable[pa.Table]]


def parts_of(table: InputTable, given: Any, reading: Reading) -> list[Reader]:
    """Split a given table into parts that can be cleaned in parallel. Each is a function that gives clean rows."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return _of_path(table, Path(given).resolve(), reading)
    if hasattr(given, "iloc"):
        given = _from_pandas(table, given, reading)
    elif not hasattr(given, "__arrow_c_stream__"):
        raise InputError(f"{table.name} must be a pandas frame, an Arrow table or a path, not {type(given).__name__}.")
    raw = pa.table(given)
    cleaner = Cleaner(table, table.name, reading)
    cleaner.begin(raw.column_names, raw.column)
    if may_have_deltas(table) and system_field(raw.column_names, "systemId") and raw:
        versions = VersionReader(table, table.name, reading)
        versions.begin(raw.column_names, raw.column)
        (cleaner.outdated,) = outdated_rows([[versions.clean(raw, np.arange(1, len(raw) + 1))]])

    def read(start: int, end: int) -> list[pa.Table]:
        return [cleaner.clean(raw[start:end], np.arange(start + 1, end + 1))]

    # Cut where the table's own chunks end, if they are large: a part that spans two would be copied.
    cuts = [0]
    for end in accumulate(map(len, raw.to_batches(BATCH_ROWS))):
        if end - cuts[-1] >= BATCH_ROWS // 4 or cuts[-1] < end == len(raw):
            cuts.append(end)
    return [partial(read, start, end) for start, end in pairwise(cuts)]


def _of_path(table: InputTable, path: Path, reading: Reading) -> list[Reader]:
    folder = Storage(str(path.parent))
    names = (
        [f"{path.name}/{name}" for name in Storage(str(path)).list() if not is_hidden(name)]
        if path.is_dir()
        else [path.name]
    )
    files = [
        file for name in names for file in tables_in(folder, name, table.name, reading)[0] if file.table == table.name
    ]
    if not files and not path.is_dir():
        raise InputError(f"{path} has no sheet that holds {table.name}.")
    return [
        partial(read_file, folder, file, part)
        for file in with_deltas(folder, files)
        for part in split_file(folder, file)
    ]


def _from_pandas(table: InputTable, frame: Any, reading: Reading) -> pa.Table:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {}
    headers = [str(name) for name in frame.columns]
    of_deltas = filter(None, (system_field(headers, name) for name in FIELDS))
    for header in (*match_columns(table, headers, table.name, reading).values(), *of_deltas):
        try:
            columns[header] = pa.array(frame[header], from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # a column of mixed types
            columns[header] = pa.array(frame[header].astype("string"), from_pandas=True)
    return pa.table(columns)
