"""Reads CSV and other delimited text as a stream, after finding its delimiter and header."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from csv import reader as split_cells
from functools import partial
from itertools import chain, filterfalse

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

from replen_actors.base.arrays import CODE
from replen_actors.errors import InputError
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.formats import TITLE_ROWS, Batches, find_header
from replen_actors.ingest.names import COMPANY
from replen_actors.ingest.totals import TOTAL

_BLOCK_BYTES = 8 << 20
_HEAD_BYTES = 1 << 18
_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
"""Matches a byte that is not UTF-8, as Python's `surrogateescape` decodes it."""
_SIGN_OF_UTF8 = re.compile("[\xa0-\u017f\u2010-\u2122\ufeff]|[^\0-\x7f\udc80-\udcff]{2}")
"""Matches a European letter or sign, or a word in another script.

Not every valid character will do: the end of "NESCAFÉ®" in Windows-1252 is by chance a phonetic letter in UTF-8.
"""
_END = "\x1e"
"""Appended to the file as a last line. If it is never read as a line, a quote was left open."""


def _encoding(open_bytes: Callable[[], pa.NativeFile]) -> str:
    """UTF-16 by its byte order mark. Otherwise UTF-8, unless the file is not valid as that and has no sign of it."""
    with open_bytes() as source:
        if (mark := source.read(2)) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
        blocks, has_stray_bytes = chain([mark], iter(partial(source.read, _BLOCK_BYTES), b"")), False
        for text in filterfalse(str.isascii, codecs.iterdecode(blocks, "utf-8", "surrogateescape")):
            if _SIGN_OF_UTF8.search(text):
                return "utf-8"
            has_stray_bytes = has_stray_bytes or bool(_STRAY_BYTE.search(text))
    return "windows-1252" if has_stray_bytes else "utf-8"


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} is not text in one encoding throughout: UTF-8, Windows-1252, or UTF-16 with a byte order mark. "
        "Save it as CSV in UTF-8."
    )


class _WithEndMarker:
    """A file's bytes, followed by `marker` on a line of its own."""

    closed = False

    def __init__(self, source: pa.NativeFile, marker: str) -> None:
        self._source, self._marker, self._ending, self.is_abandoned = source, marker, b"", False

    def read(self, count: int) -> bytes:
        """A full block unless it is the last, because Arrow fails on a line that lies in more than two."""
        block = b""
        while len(block) < count and not self.is_abandoned:
            if part := self._source.read(room := count - len(block)):
                self._ending = (b"" if part.endswith(b"\n") else b"\n") + f"{self._marker}\n".encode()
            elif self._ending:
                part, self._ending = self._ending[:room], self._ending[room:]
            else:
                break
            block += part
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
    try:
        yield from _read(open_bytes, cleaner)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise _not_text(cleaner.source) from None
        raise


def _read(open_bytes: Callable[[], pa.NativeFile], cleaner: Cleaner) -> Batches:
    name, encoding = cleaner.source, _encoding(open_bytes)

    def open_utf8() -> pa.NativeFile:
        return pa.transcoding_input_stream(open_bytes(), encoding, "utf_8")

    with open_utf8() as source:
        head = source.read(_HEAD_BYTES).decode("utf-8-sig", "ignore")
    if not head.strip():
        raise InputError(f"{name} is empty. Its first line must name its columns.")
    lines = re.split(r"\r\n|\r|\n", head, maxsplit=TITLE_ROWS)[:TITLE_ROWS]
    if "\0" in lines[0]:
        raise _not_text(name)
    splits = {mark: [next(split_cells([line[:100_000]], delimiter=mark), []) for line in lines] for mark in _DELIMITERS}
    found = {mark: find_header(cleaner.table, rows, cleaner.reading) for mark, rows in splits.items()}
    delimiter = max(found, key=lambda mark: found[mark][0])
    title_rows = found[delimiter][1]
    headers = splits[delimiter][title_rows]
    cleaner.notes += [
        encoding,
        f"{_DELIMITERS[delimiter]}-separated",
        f"header in row {title_rows + 1}",
    ]

    def batches(wanted: dict[str, pa.DataType]) -> Batches:
        if len(lines) == title_rows + 1 < TITLE_ROWS:
            return  # only a header, which Arrow refuses without a line break
        passed_over: list[int] = []
        last_text, marker = "", _END + delimiter * len(headers)  # with a cell too many, it is never taken for a row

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
            source := _WithEndMarker(open_utf8(), marker),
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
        if last_text != marker:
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
