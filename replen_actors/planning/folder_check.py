"""`replen check`: read a whole input folder without storing it, and say what is wrong and what looks wrong.

It calculates the night in memory, between the same guards as a run, and drops the results.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import (
    SKU,
    day_from_number,
    day_number,
    numbers,
    plain,
    sort_rows,
    whole,
)
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.checks.ledger_dates import refuse_stale, review_trading
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.files import InputFile, Listing, cleaner_of, list_input, read_file
from replen_actors.ingest.subjob_sources import subjobs_filling, table_to_fill
from replen_actors.planning.guards.input_files import file_findings
from replen_actors.planning.local_runner import run_night
from replen_actors.planning.memory_input import MemoryInput, PackedLedger, sorted_without_repeats
from replen_actors.planning.night import LastGoodNight, Night
from replen_actors.planning.parameters import refuse_bad_rows
from replen_actors.settings.folder import Folder
from replen_actors.tables.inputs import HISTORIES, LEDGER, PARAMETERS, STOCK_ON_HAND, TABLES, VENDOR_TERMS, VENDORS
from replen_actors.tables.schemas import schema_of

OVERDUE_DAYS = 60
_LIKE_A_TERM = re.compile(r"lead|days|multiple|^min|^mo[qv]$", re.IGNORECASE)
"""Tells the headers that may be meant as terms from the many others in an ERP's list of vendors."""
_DUE = {"purchase_lines": "expected_receipt_date", "sales_lines": "shipment_date", "transfer_lines": "receipt_date"}


@dataclass
class FileReport:
    """How one input file was read."""

    file: InputFile
    cleaner: Cleaner
    rows: int = 0
    dates: list[date] = field(default_factory=list)
    """The first and the last."""
    is_readable: bool = False


class FolderCheck:
    """Checks a folder's input, and holds what it found: `files`, `problems` that would stop a run, and `warnings`."""

    def __init__(
        self, folder: Folder, today: date, last: LastGoodNight | None = None, figures: pa.Table | None = None
    ) -> None:
        """`figures` are the `item_quantities` of the `last` good night."""
        self._settings, self._input, self._today = folder.settings, Storage(folder.input), today
        has_input = folder.needs_input or self._input.exists()
        self._listing = listing = list_input(self._input, folder.settings.reading) if has_input else Listing((), (), ())
        self.filled = {name: subjobs for name in TABLES if (subjobs := subjobs_filling(folder.settings, name))}
        """By table, the subjobs that fill it."""
        self.files = [FileReport(file, cleaner_of(file)) for file in listing.files]
        self.problems = list(listing.problems)
        self.warnings = list(listing.warnings)
        self._tables = {name: table.schema.empty_table() for name, table in TABLES.items() if name not in HISTORIES}
        self._ledger = PackedLedger()

        self._check_subjobs()
        for report in self.files:
            with self._noting(self.problems):
                self._read(report)
        for name, rows in self._tables.items():
            with self._noting(self.problems):
                self._tables[name] = sorted_without_repeats(TABLES[name], rows)
        with self._noting(self.problems):
            refuse_bad_rows(self._tables[PARAMETERS.name], self._settings.sales_profiles)
        if all(report.is_readable for report in self.files if report.file.table in HISTORIES):
            with self._noting(self.problems):
                self._try_night(last, figures)

    @staticmethod
    @contextmanager
    def _noting(messages: list[str]) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            messages.append(str(error))

    def _check_subjobs(self) -> None:
        for name, subjob in self._settings.subjobs.items():
            for rules in subjob.tables:
                try:
                    if subjob.to.connection is None:
                        table_to_fill(rules.to.table)
                    if subjob.source.connection is None:
                        schema_of(rules.source.table)
                except InputError as error:
                    self.problems.append(f"Subjob {name}: {error}")
        for file in (report.file for report in self.files if report.file.table in self.filled):
            self.warnings.append(
                f"{file.source} holds {file.table}, which subjob {self.filled[file.table][0]} is to fill. "
                "Its first run is refused while the file is there, and after that the file is not read."
            )

    def _read(self, report: FileReport) -> None:
        name, source = report.file.table, report.file.source
        dated = next((column.name for column in TABLES[name].columns if column.kind == "date"), None)
        for rows in read_file(self._input, report.file, cleaner=report.cleaner):
            report.rows += len(rows)
            if days := [*report.dates, *filter(None, pc.min_max(rows[dated]).as_py().values() if dated else ())]:
                report.dates = [min(days), max(days)]
            if name not in HISTORIES:
                self._tables[name] = pa.concat_tables([self._tables[name], rows]).combine_chunks()
                continue
            self._ledger.add(name, rows)
        report.is_readable = True
        if name == PARAMETERS.name and report.cleaner.unread:
            self.warnings.append(
                f"{source}: these columns are no parameters, and have no effect: {', '.join(report.cleaner.unread)}. "
                "`replen init` lists the parameters. Start a header with # to mark it as a note."
            )
        if name == VENDORS.name and (unread := list(filter(_LIKE_A_TERM.search, report.cleaner.unread))):
            self.warnings.append(
                f"{source}: these columns have no effect: {', '.join(unread)}. A vendor's terms are "
                f"{', '.join(column.name for column in VENDOR_TERMS)}. Other values go in parameters."
            )

    def _try_night(self, last: LastGoodNight | None, figures: pa.Table | None) -> None:
        if not self._ledger.blocks and self.filled.keys().isdisjoint(HISTORIES):
            raise InputError(f"The ledger is empty: {self._input.uri} has no {' or '.join(HISTORIES)} with rows.")
        if self._ledger.blocks:
            self._warn_of_dates()
        readers = [partial(read_file, self._input, each.file) for each in self.files if each.file.table == LEDGER.name]
        given = MemoryInput(self._ledger.without_repeats([*readers]), self._tables)
        if not self._settings.reading.leading_zeros_matter:
            given.refuse_item_codes_without_zeros()
        if self.problems:  # the pipeline takes only input that is otherwise sound
            return

        # What subjobs fill is not at hand, so nothing is checked against it.
        if STOCK_ON_HAND.name in self.filled and given.ledger.blocks:  # the entries alone do not give the stock
            return
        if not self.filled.keys().isdisjoint(("items", "item_units_of_measure")):  # the lines' units are unknown
            self._tables |= {
                name: table.schema.empty_table() for name, table in TABLES.items() if table.has_document_lines
            }
        overview = given.overview()
        overview = replace(
            overview,
            rows={report.file.table: overview.rows[report.file.table] for report in self.files},
            known_codes={
                name: codes
                for name, codes in overview.known_codes.items()
                if given.ledger.blocks and name not in self.filled
            },
            doubts=list(file_findings(self._input, self._listing, self.filled)),
            stock_list_versions=frozenset(f.version for f in self._listing.files if f.table == STOCK_ON_HAND.name),
        )
        if last:
            rows = {name: count for name, count in last.input.rows.items() if name not in self.filled}
            last = replace(last, input=replace(last.input, rows=rows))
        if figures and not self.filled:
            self._tables["item_quantities"] = sort_rows(figures, SKU)
        run_night(given, overview, self._night(last), self.warnings)

    def _night(self, last: LastGoodNight | None) -> Night:
        """Tonight; or, as an old ledger is only a warning here, the ledger's last night or the published one."""
        ends = review_trading(self._ledger.trading_days, self._today).last_posting_day
        if ends is None or day_number(self._today) - ends <= self._settings.max_ledger_age_days:
            return Night(self._settings, self._today, is_today=ends is not None, last=last)
        return Night(
            self._settings, day_from_number(max(ends, last.rules.work_day if last else ends)), False, last=last
        )

    def _warn_of_dates(self) -> None:
        trading = review_trading(self._ledger.trading_days, self._today)
        with self._noting(self.warnings):
            refuse_stale(trading, self._today, self._settings.max_ledger_age_days, "--work-date")
        last = self._today if trading.last_posting_day is None else day_from_number(trading.last_posting_day)
        for name, column in _DUE.items():
            lines = self._tables[name]
            is_open = pa.array(numbers(lines["outstanding_qty_base"]) != 0)
            if late := lines.filter(pc.and_(is_open, pc.less(whole(lines[column]), last - timedelta(OVERDUE_DAYS)))):
                line = plain(late[:1]).to_pylist()[0]
                self.warnings.append(
                    f"{len(late):,} of {name} are over {OVERDUE_DAYS} days overdue, such as {line['source']}, row "
                    f"{line['source_row']}, due {line[column]}. calculation.documents can leave them out."
                )
