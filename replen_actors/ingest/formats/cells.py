"""Reads workbooks and JSON. Their cells can differ in type within a column, so all are first turned into text."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from io import BytesIO
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from replen_actors.errors import InputError
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.formats import TITLE_ROWS, Batches, find_header
from replen_actors.ingest.names import TABLE_NUMBERS, table_named
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import TABLES

MAX_WORKBOOK_BYTES = 2 << 30
MAX_JSON_BYTES = 256 << 20
_OLD_OFFICE_FILE = bytes.fromhex("d0cf11e0")
_LARGEST_STORED_PERCENT = 50
"""That is 5,000%. The formats of a column of larger numbers, such as service levels, are not looked up."""
_LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].')
"""Matches the parts of a number format that are only shown. A percent sign in them does not multiply by 100."""


def _text(cell: Any, is_number: bool) -> str | None:
    if isinstance(cell, float | Decimal):
        number = Decimal(str(cell))
        if number == number.to_integral_value() and abs(number) < 10**15:  # past that, Excel has dropped digits
            return str(int(number))
        if is_number and number.is_finite():  # with no separator, so that it suits text cells of any convention
            sign, digits, exponent = number.as_tuple()
            return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
        return (
            f"{number:E}" if number.is_finite() and abs(number) >= 10**15 else str(cell)
        )  # a code in this form is refused as rounded
    return None if cell is None else str(cell.value if isinstance(cell, CellError) else cell)


def _batch(cleaner: Cleaner, headers: Sequence[str], column: Any, row_numbers: np.ndarray, **style: bool) -> Batches:
    """The whole sheet or document as one batch. `column` is a function that gives the cells under a header."""

    def text(header: str) -> pa.Array:
        kinds = {each.name: each.kind for each in cleaner.table.columns}
        is_number = any(kinds.get(name) == "quantity" for name, each in cleaner.matches.items() if each == header)
        return pa.array([_text(cell, is_number) for cell in column(header)], pa.string())

    cleaner.begin(headers, text, **style)
    yield pa.table({header: text(header) for header in cleaner.matches.values()}), row_numbers


@contextmanager
def _opened(content: bytes, name: str) -> Iterator[CalamineWorkbook]:
    """The workbook. A file that is cut short fails as a zip archive, so what fails after that is whole."""
    if content.startswith(_OLD_OFFICE_FILE):
        raise InputError(f"{name} has a password, or is in the old .xls format. Save it as .xlsx, without a password.")
    if sum(part.file_size for part in zipfile.ZipFile(BytesIO(content)).infolist()) > MAX_WORKBOOK_BYTES:
        raise InputError(f"{name} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB. Export it as CSV.")
    try:
        yield CalamineWorkbook.from_filelike(BytesIO(content))
    except CalamineError as error:
        raise InputError(
            f"{name} is written in a way that Replen cannot read ({str(error)[:200]}). "
            "Open it and save it again in Excel."
        ) from None


def _rows(workbook: CalamineWorkbook, sheet: str, count: int | None = None) -> Sequence[Sequence[Any]]:
    cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False)
    return cells.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)  # or #N/A would read as blank


def filled_sheets(content: bytes, name: str) -> list[str]:
    with _opened(content, name) as workbook:
        return [sheet for sheet in workbook.sheet_names if _rows(workbook, sheet, TITLE_ROWS)]


def sheets(content: bytes, name: str, table: str | None, reading: Reading) -> dict[str, str | None]:
    """The table in each sheet that has cells. `table` is the one that the file's name stands for."""
    with _opened(content, name) as workbook:
        if table and len(workbook.sheet_names) == 1:
            return {workbook.sheet_names[0]: table}
        tops = {sheet: _rows(workbook, sheet, TITLE_ROWS) for sheet in workbook.sheet_names}
    found = {}
    for sheet, top in tops.items():
        if top:
            # A configuration package has the table's number in C1, under a caption that may be translated.
            number = _text(top[0][2], False) if len(top) > 2 and len(top[0]) > 2 and not any(top[1]) else ""
            packaged = TABLE_NUMBERS.get(int(number)) if number and number.isdecimal() else None
            fitting = table if table and find_header(TABLES[table], top, reading)[0] > 1 else None
            found[sheet] = packaged or table_named(sheet, reading) or fitting
    return found if not table or any(found.values()) else {next(iter(found), workbook.sheet_names[0]): table}


def read_sheet(content: bytes, sheet: str, cleaner: Cleaner) -> Batches:
    with _opened(content, cleaner.source) as workbook:
        rows = _rows(workbook, sheet)
    _, title_rows = find_header(cleaner.table, rows[:TITLE_ROWS], cleaner.reading)
    headers, body = [str(cell) for cell in rows[title_rows]] if rows else [], rows[title_rows + 1 :]
    cleaner.notes.append(f"header in row {title_rows + 1}")

    def column(header: str) -> Iterable[Any]:
        place = headers.index(header)
        cells = [row[place] for row in body]
        if header in cleaner.percent_headers and any(map(_may_be_shown_as_percent, cells)):
            return _as_shown(cells, content, sheet, title_rows + 2, place + 1)
        return cells

    return _batch(cleaner, headers, column, np.arange(len(body)) + title_rows + 2, point_is_usual=False)


def _may_be_shown_as_percent(cell: Any) -> bool:
    return isinstance(cell, int | float) and 0 < abs(cell) < _LARGEST_STORED_PERCENT


def _as_shown(cells: list[Any], content: bytes, sheet: str, first_row: int, column: int) -> list[Any]:
    """A column's cells, with "20%" for one that is stored as 0.2. Calamine is faster, but gives no formats."""
    from openpyxl import load_workbook

    with closing(load_workbook(BytesIO(content), read_only=True, data_only=True)) as workbook:
        rows = workbook[sheet].iter_rows(first_row, first_row + len(cells) - 1, column, column)
        formats = [_LITERAL_TEXT.sub("", cell.number_format or "") for (cell,) in rows]
    return [
        f"{_text(Decimal(str(cell)) * 100, True)}%" if "%" in shown and type(cell) in (int, float) else cell
        for cell, shown in zip_longest(cells, formats, fillvalue="")
    ]


def read_json(source: pa.NativeFile, cleaner: Cleaner, as_lines: bool, is_alone: bool) -> Batches:
    """Read a list of objects, an OData page, or one object on each line.

    `is_alone` says that the file is not in a subfolder, where further OData pages could be.
    """
    name, content = cleaner.source, source.read(MAX_JSON_BYTES + 1)
    if len(content) > MAX_JSON_BYTES:
        raise InputError(f"{name} is over {MAX_JSON_BYTES >> 20} MiB. Split it, or export it as CSV.")
    if as_lines:
        rows = dict(_json_lines(content, name))
    else:
        document = json.loads(content, parse_float=Decimal)
        if isinstance(document, dict) and "@odata.nextLink" in document and is_alone:
            raise InputError(f"{name} is only the first of several OData pages. Put them all in a folder.")
        listed = document.get("value") if isinstance(document, dict) else document
        rows = dict(enumerate(listed, 1)) if isinstance(listed, list) else {1: None}
    for number in (number for number, row in rows.items() if not isinstance(row, dict)):
        raise InputError(f"{name}, row {number}: expected a list of objects, alone or under `value`.")
    if rows:
        headers = list(dict.fromkeys(key for row in rows.values() for key in row))
        yield from _batch(cleaner, headers, lambda key: (row.get(key) for row in rows.values()), np.array(list(rows)))


def _json_lines(content: bytes, name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(content.decode(json.detect_encoding(content)).split("\n"), 1):
        try:
            if line.strip():
                yield number, json.loads(line, parse_float=Decimal)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, row {number}: this is not JSON: {error.msg}.") from None
