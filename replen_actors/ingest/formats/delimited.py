"""Reads CSV and other delimited text as a stream, after detecting its encoding, delimiter and header."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from csv import reader as split_cells
from itertools import islice

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

from replen_actors.base.arrays import CODE
from replen_actors.errors import InputError
from replen_actors.ingest.cleaning import TOTAL, Cleaner
from replen_actors.ingest.formats import TITLE_ROWS, Batches, find_header
from replen_actors.ingest.names import COMPANY

_BLOCK_BYTES = 8 << 20
_HEAD_BYTES = 1 << 18
_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_END = "\x1e"
"""Appended to the file as a last line. If it is never read as a line, a quote was left open."""


def _encoding(open_bytes: Callable[[], pa.NativeFile], name: str) -> str:
    with open_bytes() as source:
        sample = source.read(_HEAD_BYTES)
        # The only character that shows the encoding may be near the end, so lines that are not ASCII are sampled.
        is_wide = b"\0" in sample
        sample = sample if is_wide else b"".join(islice(_non_ascii_lines(sample, source), 2000))
    known = ["utf_8", "cp1252", *["utf_16", "utf_16_le"] * is_wide]
    found = charset_normalizer.from_bytes(sample, cp_isolation=known, threshold=1)
    if (best := found.best()) is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252.")
    return best.encoding


def _non_ascii_lines(block: bytes, source: pa.NativeFile) -> Iterator[bytes]:
    """The first line, and then the lines that are not ASCII."""
    yield block[:1000].partition(b"\n")[0].decode("ascii", "ignore").encode() + b"\n"
    while block:
        following = source.read(_BLOCK_BYTES)
        if not block.isascii():
            rest, newline, following = following.partition(b"\n")
            yield from (line for line in (block + rest + newline).splitlines(True) if not line.isascii())
        block = following


class _WithEndMarker:
    """A file's bytes, followed by a line of `_END`."""

    closed = False

    def __init__(self, source: pa.NativeFile) -> None:
        self._source, self._ending, self.is_abandoned = source, b"", False

    def read(self, count: int = -1) -> bytes:
        if self.is_abandoned:
            return b""
        if not (block := self._source.read(count)):
            block, self._ending = self._ending, b""
        else:
            self._ending = (b"" if block.endswith(b"\n") else b"\n") + f"{_END}\n".encode()
        return block

    def close(self) -> None:
        self._source.close()


def _drained_on_exit(reader: csv.CSVStreamingReader, source: _WithEndMarker) -> Iterator[pa.RecordBatch]:
    """Yield the batches, and stop the reader however the loop ends.

    Arrow reads ahead on a thread that calls Python, and a process hangs if it exits while that thread is working.
    """
    try:
        for batch in reader:  # noqa: UP028
            yield batch
    finally:
        source.is_abandoned = True
        with suppress(pa.ArrowException, OSError, UnicodeError):
            deque(reader, maxlen=0)


def read(open_bytes: Callable[[], pa.NativeFile], cleaner: Cleaner) -> Batches:
    name, encoding = cleaner.source, _encoding(open_bytes, cleaner.source)

    def open_utf8() -> pa.NativeFile:
        return pa.transcoding_input_stream(open_bytes(), encoding, "utf_8")

    with open_utf8() as source:
        head = source.read(_HEAD_BYTES).decode("utf-8-sig", "ignore")
    if not head.strip():
        raise InputError(f"{name} is empty. Its first line must name its columns.")
    lines = re.split(r"\r\n|\r|\n", head.replace("\0", ""), maxsplit=TITLE_ROWS)[:TITLE_ROWS]
    splits = {mark: [next(split_cells([line[:100_000]], delimiter=mark), []) for line in lines] for mark in _DELIMITERS}
    found = {mark: find_header(cleaner.table, rows, cleaner.reading) for mark, rows in splits.items()}
    delimiter = max(found, key=lambda mark: found[mark][0])
    title_rows = found[delimiter][1]
    headers = splits[delimiter][title_rows]
    cleaner.notes += [
        encoding.replace("_", "-"),
        f"{_DELIMITERS[delimiter]}-separated",
        f"header in row {title_rows + 1}",
    ]

    def batches(wanted: dict[str, pa.DataType]) -> Batches:
        if len(lines) == title_rows + 1 < TITLE_ROWS:
            return  # only a header, which Arrow refuses without a line break
        passed_over: list[int] = []
        last_text = ""

        def on_ragged(row: csv.InvalidRow) -> str:
            nonlocal last_text
            if row.text.strip(f' \t"{delimiter}{_END}') and not TOTAL.match(row.text):
                return "error"
            passed_over.append(row.number)
            last_text = row.text
            return "skip"

        places = [str(place) for place in range(len(headers))]
        types = {places[headers.index(header)]: kind for header, kind in wanted.items()}
        reader = csv.open_csv(
            source := _WithEndMarker(open_utf8()),
            csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, skip_rows=title_rows + 1, column_names=places),
            csv.ParseOptions(
                delimiter=delimiter,
                escape_char="\\" if COMPANY in headers else False,  # as bc2adls writes it
                newlines_in_values=True,
                ignore_empty_lines=False,  # so that row numbers are those of an editor
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        row = title_rows + 2
        for batch in _drained_on_exit(reader, source):
            numbers = np.arange(row, row + len(batch) + len(passed_over))
            numbers = (np.setdiff1d(numbers, passed_over) if passed_over else numbers)[: len(batch)]
            row = numbers[-1] + 1 if len(numbers) else row
            yield pa.table(batch.columns, list(wanted)), numbers
        if last_text != _END and len(headers) > 1:
            raise InputError(
                f"{name}, row {row - 1}, column {headers[-1]}: a quote opens here and never closes. "
                "The file was cut short, or the quote is a stray one."
            )

    def all_values(header: str) -> pa.Array:
        return pa.chunked_array(
            [rows[0].unique().cast(pa.string()) for rows, _ in batches({header: CODE})], pa.string()
        )

    cleaner.begin(headers, all_values, in_order=True, point_is_usual=delimiter == ",")
    integers = {cleaner.matches.get(column.name) for column in cleaner.table.columns if column.kind == "integer"}
    yield from batches({header: pa.string() if header in integers else CODE for header in cleaner.matches.values()})
