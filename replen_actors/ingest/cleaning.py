"""Turns raw rows into clean rows. Files, frames and replicated rows all go through it."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, flags, from_numbers, is_any, numbers, repeated, value_type, whole
from replen_actors.errors import InputError
from replen_actors.ingest.bad_values import BadValue, refuse
from replen_actors.ingest.conventions import Convention
from replen_actors.ingest.names import COMPANY, match_columns, unread_headers
from replen_actors.ingest.values import clean, trimmed
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import LEDGER, UNIT_COLUMNS, InputTable, missing, simplify

TOTAL = re.compile(r"(?i)^\W*(grand |sub)?(total[est]?|sum(me|ma)?|gesamt\w*|totaal|i alt|samtals)\b")
"""Matches the label of a row of totals, in several languages."""


class Cleaner:
    """Cleans the batches of one source, such as a file, into rows of its table's schema.

    A format's reader calls `begin` once, with the headers, and then `clean` is called for each batch. Every batch is
    read with the same columns and conventions. `replen check` shows what was decided: `matches` gives each column's
    header, `unread` lists the other headers, and `notes` holds remarks such as the encoding.
    """

    may_end_in_total = True
    """Whether a last row that holds only quantities is dropped as a row of totals."""

    def __init__(self, table: InputTable, source: str, reading: Reading) -> None:
        self.table, self.source, self.reading = table, source, reading
        self.matches: dict[str, str] = {}
        self.unread: list[str] = []
        self.notes: list[str] = []
        self._conventions: dict[str, Convention] = {}

    def begin(self, headers: Sequence[str], all_values: Callable[[str], pa.Array], **style: bool) -> None:
        """Match the headers to the table's columns.

        `all_values` reads one whole column of the source, and is only called if that is needed. `style` holds options
        for `Convention`.
        """
        self.matches = match_columns(self.table, headers, self.source, self.reading)
        self.unread = unread_headers(headers, self.matches)

        def distinct(header: str) -> pa.Array:
            return trimmed(pc.unique(all_values(header)).cast(pa.string()))

        self._conventions = {
            name: Convention(self.reading, partial(distinct, header), **style) for name, header in self.matches.items()
        }
        if COMPANY in self.matches:
            self.choose_company(sorted(distinct(self.matches[COMPANY]).drop_null().to_pylist()))

    @property
    def conventions(self) -> dict[str, str]:
        """By column, the number or date format that was detected."""
        return {name: each.chosen for name, each in self._conventions.items() if each.chosen}

    def choose_company(self, companies: list[str]) -> None:
        """Refuse a source that mixes companies, unless `reading.company` chooses one."""
        wanted = self.reading.company
        if wanted is None and len(companies) > 1:
            raise InputError(f"{self.source} holds the companies {', '.join(companies)}. Set reading.company to one.")
        if wanted and companies and wanted.casefold() not in map(str.casefold, companies):
            self.notes.append(f"no rows of company {wanted}, only of {', '.join(companies)}")

    def of_our_company(self, raw: pa.Table) -> np.ndarray:
        """Which rows belong to `reading.company`. All do if that is not set."""
        wanted = (self.reading.company or "").casefold()
        text, ids = _cells(raw[COMPANY])
        return np.array([not wanted or each.casefold() == wanted for each in text.to_pylist()]).take(ids)

    def place(self, row_number: int) -> str:
        """How an error names a row."""
        return f"{self.source}, row {row_number}"

    def clean(self, raw: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        """Clean one batch. `row_numbers` are its rows' numbers as the user sees them in the source."""
        raw = raw.select(list(dict.fromkeys(self.matches.values())))
        if COMPANY in self.matches and self.reading.company and raw:
            ours = self.of_our_company(raw)
            raw, row_numbers = raw.filter(ours), row_numbers[ours]
        if self.table is LEDGER:  # converting fails on any row that is not data, so only then is it searched
            try:
                return self._convert(raw, row_numbers)
            except InputError:
                pass
        is_data = self._data_rows(raw)
        return self._convert(raw.filter(is_data), row_numbers[is_data])

    def _data_rows(self, raw: pa.Table) -> np.ndarray:
        """Which rows hold data, as opposed to being empty, a repeated header or a total."""
        empty, is_header, unnamed = (np.ones(len(raw), bool) for _ in range(3))
        says_total = np.zeros(len(raw), bool)
        for column in self.table.columns:
            if (header := self.matches.get(column.name)) and (empty | is_header | unnamed).any():
                text, ids = _cells(raw[header])
                blank = flags(pc.equal(text, "")).take(ids)
                empty &= blank
                is_header &= flags(pc.equal(text, header.strip())).take(ids)
                if column.kind != "quantity":
                    total = self.says_total(column.name, text, ids)
                    unnamed &= blank | total
                    says_total |= total
        is_total = unnamed & says_total
        # A total may have no label, or have it in a column that is not read. That is accepted only in the last row.
        filled = np.flatnonzero(~empty)
        if self.may_end_in_total and len(filled) > 1 and any(column.never_blank for column in self.table.columns):
            is_total[filled[-1]] = unnamed[filled[-1]]
        return ~(empty | is_header | is_total)

    def says_total(self, name: str, text: pa.Array, ids: np.ndarray) -> np.ndarray:
        """Which cells of column `name` read like the label of a total. `text` and `ids` are from `_cells`."""
        found = flags(pc.match_substring_regex(text, TOTAL.pattern)).copy()  # a superset: Arrow's \b is ASCII only
        found[found] = [bool(TOTAL.match(each)) and len(each.split()) < 3 for each in text.filter(found).to_pylist()]
        return found.take(ids)

    def _convert(self, raw: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        table, count = self.table, len(raw)
        if not count:
            return table.schema.empty_table()
        unused = () if self._is_in_own_units() else UNIT_COLUMNS if table.has_document_lines else ()
        columns: dict[str, pa.Array] = {}
        try:
            for column in table.columns:
                if (header := self.matches.get(column.name)) and column not in unused:
                    columns[column.name] = clean(raw[header], column, self._conventions[column.name])
                else:
                    columns[column.name] = missing(column, count)
            # A document's comment and account lines name no item, so they may be blank and are then dropped.
            has_types = table.has_document_lines and "type" in columns
            keep = is_any(columns["type"], "Item") if has_types else np.ones(1, bool)
            if table.has_document_lines:  # so is a new line with neither item nor quantity
                keep = keep & (~_blank(columns["item_no"]) | _has_quantity(columns))
            unfilled = np.zeros(1, bool)
            for column in table.columns:
                if column.never_blank:
                    header, blank = self.matches[column.name], _blank(columns[column.name])
                    refuse(blank & keep, "it must not be blank")
                    unfilled = unfilled | blank
        except BadValue as bad:
            value = str(raw[header][bad.index].as_py() if raw[header][bad.index].is_valid else "")
            place = f"{self.place(int(row_numbers[bad.index]))}, column {header}"
            raise InputError(f"{place}: cannot use {value[:60]!r}: {bad.why}.") from None
        if table.has_document_lines:
            columns["variant_shown"] = pa.repeat("variant_code" in self.matches, count)
        columns |= {"source": repeated(self.source, count), "source_row": from_numbers(row_numbers, pa.int64())}
        rows = pa.table(columns)
        return pa.table((rows.filter(~unfilled) if unfilled.any() else rows).columns, schema=table.schema)

    def _is_in_own_units(self) -> bool:
        """Whether quantities are in each line's own unit. Business Central's headers then lack the word "base"."""
        mapped = {simplify(header) for header in self.reading.columns}
        headers = [simplify(header) for name, header in self.matches.items() if name.endswith("_base")]
        own = {"base" not in header and header not in mapped for header in headers}
        if len(own) > 1 and not self.reading.lines_in_base_units:
            raise InputError(f"{self.source} has one quantity in base units and one in the line's. Export both alike.")
        return own == {True} and not self.reading.lines_in_base_units


def clean_rows(table: InputTable, raw: pa.Table, source: str, first_row: int) -> pa.Table:
    """Clean a whole table at once, with the default reading settings."""
    cleaner = Cleaner(table, source, Reading())
    cleaner.begin(raw.column_names, raw.column)
    return cleaner.clean(raw, np.arange(first_row, first_row + len(raw)))


def _cells(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct texts, trimmed, and each row's id among them.

    For a column that is not text, the result only tells blank cells from others.
    """
    kind = value_type(column.type)
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return pa.array(["\0", ""]), flags(column.is_null(nan_is_null=True)).view(np.int8)
    encoded = pc.dictionary_encode(whole(column))
    text = pa.concat_arrays([trimmed(encoded.dictionary).fill_null(""), pa.array([""])])
    return text, numbers(encoded.indices.cast(pa.int32()).fill_null(len(text) - 1))


def _has_quantity(lines: Mapping[str, pa.Array]) -> np.ndarray:
    quantities = (column for name, column in lines.items() if name.endswith("_base"))
    return np.any([(numbers(column) != 0) & flags(column.is_valid()) for column in quantities], axis=0)


def _blank(column: pa.Array) -> np.ndarray:
    """Which rows are blank. If none is, the result is a single False, which NumPy broadcasts."""
    if column.type == CODE:
        blank = flags(pc.equal(column.dictionary, ""))
        return blank.take(numbers(column)) if blank.any() else np.zeros(1, bool)
    return flags(column.is_null()) if column.null_count else np.zeros(1, bool)
