"""Excel workbooks: typed cells, on sheets with legal names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, islice
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa

SHEET_ROWS = 1_048_575  # Excel's limit, less the header
_NAME_LENGTH = 31
_NOT_IN_NAMES = re.compile(r"[\[\]:*?/\\\x00-\x1f\ufffe\uffff]")
_HEADER = {"bold": True, "bottom": 1, "bg_color": "#F2F2F2"}


@dataclass(frozen=True)
class SheetColumn:
    """How one column of a sheet looks: its header, its width in characters and its number format."""

    title: str
    width: float
    number_format: str = "General"


class Workbook:
    """An Excel file that is being written. Get one from `open_workbook`."""

    def __init__(self, book: Any, sheet_rows: int) -> None:
        self._book, self._sheet_rows = book, sheet_rows
        self._taken = {"history"}  # Excel keeps this name for itself
        self._style = cache(lambda **properties: book.add_format(properties))

    def add(
        self, columns: Sequence[SheetColumn], schema: pa.Schema, batches: Iterable[pa.RecordBatch], name: str = ""
    ) -> None:
        """Rows under a frozen header with filters, set up for printing, on as many sheets as it takes."""
        rows = rows_of(batches)
        first = list(islice(rows, 1))
        while True:
            sheet = self.sheet(name)
            last = self.fill(sheet, columns, schema, islice(chain(first, rows), self._sheet_rows))
            sheet.autofilter(0, 0, last, len(columns) - 1)
            sheet.set_landscape()
            sheet.fit_to_pages(1, 0)
            sheet.repeat_rows(0)
            sheet.hide_gridlines(0)
            sheet.set_footer("&L&A&R&P / &N")
            # Each sheet has a temporary file, which would stay open until the end.
            sheet._opt_close()
            if not (first := list(islice(rows, 1))):
                return

    def sheet(self, name: str) -> Any:
        """A new sheet, with the nearest name that Excel takes."""
        if not name:
            return self._book.add_worksheet()
        legal = _NOT_IN_NAMES.sub("_", name)
        for number in count(1):
            ending = f" ({number})" if number > 1 else ""
            start = legal.encode("utf-16-le")[: 2 * (_NAME_LENGTH - len(ending))].decode("utf-16-le", "ignore")
            name = re.sub(r"^'|'$", "_", start + ending)
            if name.casefold() not in self._taken:
                break
        self._taken.add(name.casefold())
        return self._book.add_worksheet(name)

    def fill(
        self, sheet: Any, columns: Sequence[SheetColumn], schema: pa.Schema, rows: Iterable[Sequence[Any]], top: int = 0
    ) -> int:
        """Write a header in row `top` and the rows under it, and return the last row."""
        cells, number = [], top
        for place, (column, kind) in enumerate(zip(columns, schema.types, strict=True)):
            # Only `write_string` never takes text for a formula, a link or a number.
            if pa.types.is_string(kind):
                write, style = sheet.write_string, self._style(num_format="@", align="left", indent=1)
            elif pa.types.is_date(kind):
                write, style = sheet.write_datetime, self._style(num_format="yyyy-mm-dd", align="left", indent=1)
            else:
                write, style = sheet.write, self._style(num_format=column.number_format)
            cells.append((write, style))
            is_left = pa.types.is_string(kind) or pa.types.is_date(kind)
            header = self._style(**_HEADER, align="left" if is_left else "right", indent=1 if is_left else 2)
            sheet.set_column(place, place, column.width)
            sheet.write_string(top, place, column.title, header)
        for number, row in enumerate(rows, top + 1):
            for place, ((write, style), value) in enumerate(zip(cells, row, strict=True)):
                if value is not None and value != "":
                    write(number, place, value, style)
        sheet.freeze_panes(top + 1, 0)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        return number


@contextmanager
def open_workbook(sink: IO[bytes], sheet_rows: int = SHEET_ROWS, streamed: bool = True) -> Iterator[Workbook]:
    """Write a workbook to `sink`. A `streamed` one keeps its rows on disk, and cannot hold an Excel table."""
    import xlsxwriter

    with TemporaryDirectory() as scratch:
        options = {"constant_memory": streamed, "use_zip64": True, "tmpdir": scratch}
        with xlsxwriter.Workbook(sink, options) as book:
            yield Workbook(book, sheet_rows)


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, ...]]:
    return (row for batch in batches for row in zip(*map(_for_excel, batch.columns), strict=True))


def _for_excel(column: pa.Array) -> list[Any]:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())
    values: list[Any] = column.to_pylist()
    if pa.types.is_integer(column.type):  # Excel keeps 15 digits, and a long integer is an id
        return [str(value) if value and abs(value) >= 10**15 else value for value in values]
    return values
