"""Turns raw rows into clean rows. Files, frames and replicated rows all go through it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, flags, from_numbers, is_any, numbers, repeated
from replen_actors.errors import InputError
from replen_actors.ingest.bad_values import BadValue, refuse
from replen_actors.ingest.conventions import Convention
from replen_actors.ingest.names import COMPANY, match_columns, system_field, unread_headers
from replen_actors.ingest.percents import clean_percents, without_percent_signs
from replen_actors.ingest.totals import are_labels, cells_of, data_rows, ends_in_unlabelled_total
from replen_actors.ingest.values import clean, trimmed
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import (
    HISTORIES,
    LEDGER,
    PARAMETERS,
    PLANNED_DEMAND,
    UNIT_COLUMNS,
    InputTable,
    missing,
    simplify,
)


class Cleaner:
    """Cleans the batches of one source, such as a file, into rows of its table's schema.

    A format's reader calls `begin` once, with the headers, and then `clean` is called for each batch. Every batch is
    read with the same columns and conventions. `replen check` shows what was decided: `matches` gives each column's
    header, `unread` lists the other headers, and `notes` holds remarks such as the encoding.
    """

    may_end_in_total = True
    """Whether last rows that hold only quantities are dropped as totals."""

    def __init__(self, table: InputTable, source: str, reading: Reading) -> None:
        self.table, self.source, self.reading = table, source, reading
        self.matches: dict[str, str] = {}
        self.unread: list[str] = []
        self.notes: list[str] = []
        self.outdated = np.zeros(0, np.int64)
        """The numbers of the rows that a later version of their record replaces. They are left out."""
        self._conventions: dict[str, Convention] = {}

    def begin(self, headers: Sequence[str], all_values: Callable[[str], pa.Array], **style: bool) -> None:
        """Match the headers to the table's columns.

        `all_values` reads one whole column of the source, and is only called if that is needed. `style` holds options
        for `Convention`.
        """
        self.matches = match_columns(self.table, headers, self.source, self.reading)
        self.unread = unread_headers(headers, self.matches)
        if self.table is LEDGER and (header := system_field(headers, "systemId")):
            self.matches["systemId"] = header

        def distinct(header: str) -> pa.Array:
            text = trimmed(pc.unique(all_values(header)).cast(pa.string()))
            return without_percent_signs(text) if header in self.percent_headers else text

        self._conventions = {
            name: Convention(self.reading, partial(distinct, header), **style) for name, header in self.matches.items()
        }
        if COMPANY in self.matches:
            self.choose_company(sorted(distinct(self.matches[COMPANY]).drop_null().to_pylist()))

    @property
    def conventions(self) -> dict[str, str]:
        """By column, the number or date format that was detected."""
        return {name: each.chosen for name, each in self._conventions.items() if each.chosen}

    @property
    def percent_headers(self) -> list[str]:
        return [self.matches[each.name] for each in self.table.columns if each.is_percent and each.name in self.matches]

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
        text, ids = cells_of(raw[COMPANY])
        return np.array([not wanted or each.casefold() == wanted for each in text.to_pylist()]).take(ids)

    def place(self, row_number: int) -> str:
        """How an error names a row."""
        return f"{self.source}, row {row_number}"

    def clean(self, raw: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        """Clean one batch. `row_numbers` are its rows' numbers as the user sees them in the source."""
        raw = raw.select(list(dict.fromkeys(self.matches.values())))
        if len(self.outdated):
            is_current = ~np.isin(row_numbers, self.outdated)
            raw, row_numbers = raw.filter(is_current), row_numbers[is_current]
        if COMPANY in self.matches and self.reading.company and raw:
            ours = self.of_our_company(raw)
            raw, row_numbers = raw.filter(ours), row_numbers[ours]
        if self.table.name in HISTORIES:  # converting fails on any row that is not data, so only then is it searched
            try:
                return self._convert(raw, row_numbers)
            except InputError:
                pass
            if "systemId" in self.matches:
                ids, items = (raw[self.matches[name]] for name in ("systemId", "item_no"))
                refuse_deleted_entries(ids, items, lambda index: self.place(int(row_numbers[index])))
        is_data = data_rows(self.table, raw, self.matches, self.says_total, self.may_end_in_total)
        raw, row_numbers = raw.filter(is_data), row_numbers[is_data]
        if self.table is PARAMETERS and self.may_end_in_total and ends_in_unlabelled_total(raw, self.matches):
            raise InputError(
                f"{self.place(int(row_numbers[-1]))} is the sum of the rows above it, but would apply to every item. "
                "If it is a total, remove it. If it is meant, move it to the top."
            )
        return self._convert(raw, row_numbers)

    def says_total(self, name: str, text: pa.Array, ids: np.ndarray) -> np.ndarray:
        """Which cells of column `name` read like the label of a total. `text` and `ids` are from `cells_of`."""
        return are_labels(text).take(ids)

    def _refuse_blank_types(self, raw: pa.Table, columns: Mapping[str, pa.Array], row_numbers: np.ndarray) -> None:
        """Refuse rows that would not count as sales or as open lines only because the export lost their type."""
        if self.table is LEDGER and is_any(columns["entry_type"][:1], "").all():
            header = self.matches["entry_type"]
            is_lost = not _is_filled(raw[header]).any() and numbers(columns["quantity"]).any()
            if is_lost and not self._conventions["entry_type"].all_values().drop_null():
                raise InputError(
                    f"{self.source}: column {header} is blank in every row, so no entry would count as a sale. "
                    "Export it with its values, such as Sale, Purchase or Positive Adjmt."
                )
        elif self.table.has_document_lines and "type" in self.matches:
            is_lost = is_any(columns["type"], "") & ~_blank(columns["item_no"]) & _has_quantity(columns)
            for row in row_numbers[is_lost][:1]:
                raise InputError(
                    f"{self.place(int(row))}, column {self.matches['type']}: it is blank, but the line has a number "
                    "and a quantity. Write Item, or what else the line is."
                )

    def _convert(self, raw: pa.Table, row_numbers: np.ndarray) -> pa.Table:
        table, count = self.table, len(raw)
        if not count:
            return table.schema.empty_table()
        unused = () if self._is_in_own_units() else UNIT_COLUMNS if table.has_document_lines else ()
        columns: dict[str, pa.Array] = {}
        try:
            for column in table.columns:
                if not (header := self.matches.get(column.name)) or column in unused:
                    columns[column.name] = missing(column, count)
                    continue
                convention = self._conventions[column.name]
                if column.is_percent:
                    rows_in_percent = (
                        is_any(columns["type"], "percent") if table is PLANNED_DEMAND else np.ones(1, bool)
                    )
                    columns[column.name] = clean_percents(raw[header], column, convention, rows_in_percent)
                else:
                    columns[column.name] = clean(raw[header], column, convention)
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
        self._refuse_blank_types(raw, columns, row_numbers)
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


def refuse_deleted_entries(ids: pa.ChunkedArray, items: pa.ChunkedArray, place: Callable[[int], str]) -> None:
    """The ledger is loaded piece by piece, so a bc2adls row with an id and no item cannot take back an entry."""
    for index in np.flatnonzero(_is_filled(ids) & ~_is_filled(items))[:1]:
        raise InputError(
            f"{place(index)} deletes a ledger entry, as date compression does. "
            "Replace the ledger's deltas by bc2adls's consolidated data, or by a new full export."
        )


def _is_filled(column: pa.ChunkedArray) -> np.ndarray:
    text, ids = cells_of(column)
    return flags(pc.not_equal(text, "")).take(ids)


def _has_quantity(lines: Mapping[str, pa.Array]) -> np.ndarray:
    quantities = (column for name, column in lines.items() if name.endswith("_base"))
    return np.any([(numbers(column) != 0) & flags(column.is_valid()) for column in quantities], axis=0)


def _blank(column: pa.Array) -> np.ndarray:
    """Which rows are blank. If none is, the result is a single False, which NumPy broadcasts."""
    if column.type == CODE:
        blank = flags(pc.equal(column.dictionary, ""))
        return blank.take(numbers(column)) if blank.any() else np.zeros(1, bool)
    return flags(column.is_null()) if column.null_count else np.zeros(1, bool)
