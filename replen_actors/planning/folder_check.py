"""`replen check`: read a whole input folder without storing it, and say what is wrong and what looks wrong.

The ledger may not fit in memory, so only each SKU's stock is kept of it. The planning pipeline then runs on that, and
so finds what a run would refuse.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import (
    QUANTITY,
    SKU,
    day_from_number,
    from_numbers,
    numbers,
    plain,
    repeated,
    sort_rows,
    whole,
)
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.checks.ledger_dates import refuse_stale, review_trading
from replen_actors.ingest.checks.repeats import find_repeats
from replen_actors.ingest.cleaning import Cleaner
from replen_actors.ingest.files import InputFile, Listing, cleaner_of, list_input, read_file
from replen_actors.ingest.subjob_sources import subjobs_filling, table_to_fill
from replen_actors.planning.input_check import check_input
from replen_actors.planning.inventory.entries import COLUMNS
from replen_actors.planning.local_runner import run_pipeline
from replen_actors.planning.memory_input import LedgerFacts, MemoryInput, pack_entries, sorted_without_repeats
from replen_actors.planning.parameters import refuse_bad_rows
from replen_actors.settings.folder import Folder
from replen_actors.tables.inputs import LEDGER, PARAMETERS, TABLES
from replen_actors.tables.schemas import schema_of

OVERDUE_DAYS = 60
OLDER_DAYS = 2
NEGATIVE_SHARE = 0.2
"""With more SKUs than this below zero, the ledger probably starts after the stock came in."""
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


def _summed(moves: list[pa.Table]) -> pa.Table:
    """Each SKU's stock."""
    rows = sort_rows(pa.concat_tables(moves), SKU)
    firsts = np.flatnonzero(np.any([np.diff(numbers(rows[name]), prepend=np.int32(-1)) != 0 for name in SKU], axis=0))
    return rows.select(SKU).take(firsts).append_column("stock", [np.add.reduceat(numbers(rows["stock"]), firsts)])


class FolderCheck:
    """Checks a folder's input, and holds what it found: `files`, `problems` that would stop a run, and `warnings`."""

    def __init__(self, folder: Folder, today: date) -> None:
        self._settings, self._input, self._today = folder.settings, Storage(folder.input), today
        has_input = folder.needs_input or self._input.exists()
        listing = list_input(self._input, folder.settings.reading) if has_input else Listing((), (), ())
        self.filled = {name: subjobs for name in TABLES if (subjobs := subjobs_filling(folder.settings, name))}
        """By table, the subjobs that fill it."""
        self.files = [FileReport(file, cleaner_of(file)) for file in listing.files]
        self.problems = list(listing.problems)
        self.warnings = list(listing.warnings)
        self._tables = {name: table.schema.empty_table() for name, table in TABLES.items() if table is not LEDGER}
        self._facts = LedgerFacts()
        self._balances: list[pa.Table] = []

        self._check_subjobs()
        for report in self.files:
            with self._noting(self.problems):
                self._read(report)
        for name, rows in self._tables.items():
            with self._noting(self.problems):
                self._tables[name] = sorted_without_repeats(TABLES[name], rows)
        with self._noting(self.problems):
            refuse_bad_rows(self._tables[PARAMETERS.name], self._settings.sales_profiles)
        if all(report.is_readable for report in self.files if report.file.table == LEDGER.name):
            with self._noting(self.problems):
                self._try_planning(self._check_ledger())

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
            if name != LEDGER.name:
                self._tables[name] = pa.concat_tables([self._tables[name], rows]).combine_chunks()
                continue
            self._facts.note(rows)
            self._balances.append(rows.select(SKU).append_column("stock", pa.array(numbers(rows["quantity"]))))
            if sum(map(len, self._balances)) > 3 * len(self._balances[0]):  # seldom, or the work would be quadratic
                self._balances = [_summed(self._balances)]
        report.is_readable = True
        if name == PARAMETERS.name and report.cleaner.unread:
            self.warnings.append(
                f"{source}: these columns are no parameters, and have no effect: {', '.join(report.cleaner.unread)}. "
                "`replen init` lists the parameters. Start a header with # to mark it as a note."
            )

    def _check_ledger(self) -> list[pa.Table]:
        """Returns a packed stand-in for the ledger, with one entry for each SKU."""
        if not self._balances and LEDGER.name in self.filled:
            return []
        if not self._balances:
            raise InputError(f"The ledger is empty: {self._input.uri} has no {LEDGER.name} with rows.")
        balances = _summed(self._balances)
        self._warn(balances)
        self._facts.refuse_second_exports()
        if len(twice := pa.array(self._facts.repeated_entry_nos())):
            files = (report.file for report in self.files if report.file.table == LEDGER.name)
            parts = (rows for file in files for rows in read_file(self._input, file))
            find_repeats(LEDGER, pa.concat_tables(rows.filter(pc.is_in(rows["entry_no"], twice)) for rows in parts))
        stock, count = from_numbers(numbers(balances["stock"]), QUANTITY), len(balances)
        entries = [*balances.select(SKU).columns, pa.repeat(self._today, count), repeated("Purchase", count), stock]
        return [pack_entries(pa.table(entries, COLUMNS))]

    def _try_planning(self, ledger: list[pa.Table]) -> None:
        given = MemoryInput(ledger, self._facts.trading_days, self._tables)
        overview = given.overview()
        # What a subjob is yet to fill is not at hand, so nothing is checked against it.
        known = {name: codes for name, codes in overview.known_codes.items() if ledger and name not in self.filled}
        rules, warnings = check_input(replace(overview, known_codes=known), self._settings, self._today, None)
        self.warnings += warnings
        if not self._settings.reading.leading_zeros_matter:
            given.refuse_item_codes_without_zeros()
        if not self.filled.keys().isdisjoint(("items", "item_units_of_measure")):  # the lines' units are unknown
            self._tables.update(
                {name: table.schema.empty_table() for name, table in TABLES.items() if table.has_document_lines}
            )
        if not self.problems:  # the pipeline takes only input that is otherwise sound
            run_pipeline(given, rules)

    def _warn(self, balances: pa.Table) -> None:
        trading = review_trading(self._facts.trading_days, self._today)
        with self._noting(self.warnings):
            refuse_stale(trading, self._today, self._settings.max_ledger_age_days, "--work-date")
        if (negative := int((numbers(balances["stock"]) < 0).sum())) > NEGATIVE_SHARE * len(balances):
            self.warnings.append(
                f"{negative:,} of {len(balances):,} SKUs end below zero. The ledger looks as if it lacks opening "
                "balances: export it from its first entry, or add each SKU's stock at the start."
            )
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
        written = {report.file.source: self._input.modified_at(report.file.name) for report in self.files}
        files = [report.file for report in self.files]
        newest = max(written[file.source] for file in files if file.table == LEDGER.name)
        for file in files:
            is_snapshot = TABLES[file.table].has_document_lines or file.table == "unposted_sales"
            if is_snapshot and (days := int((newest - written[file.source]) / 86_400)) >= OLDER_DAYS:
                self.warnings.append(
                    f"{file.source} is {days} days older than the ledger. What was posted since would count twice."
                )
