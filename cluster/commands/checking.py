"""`replen check`."""

import sys
import time
from argparse import Namespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster.display import print_table
from replen_actors.arrays import day_from_number, numbers
from replen_actors.calc.parameters import refuse_bad_rows
from replen_actors.calc.rules import Rules
from replen_actors.calc.trading import refuse_stale, review_trading, trading_days
from replen_actors.errors import InputError
from replen_actors.inputs.files import InputFile, list_input, read_file
from replen_actors.inputs.repeats import find_repeats, repeated_numbers
from replen_actors.inputs.tables import LEDGER, PARAMETERS, TABLES
from replen_actors.settings.folder import Folder
from replen_actors.storage import Storage


class _Check:
    def __init__(self, folder: Folder) -> None:
        self._settings, self._input = folder.settings, Storage(folder.input)
        listing = list_input(self._input)
        self.lines: list[tuple[object, ...]] = []
        self.problems: list[str] = []
        self.warnings = list(listing.warnings)
        for name in TABLES:
            try:
                self._table(name, [file for file in listing.files if file.table == name])
            except InputError as error:
                self.problems.append(str(error))

    def _table(self, name: str, files: list[InputFile]) -> None:
        """Of the ledger only the entry numbers and trading days are kept, as it may not fit in memory."""
        table, kept, days, known_problems = TABLES[name], [], [], len(self.problems)
        for file in files:
            count = 0
            try:
                for rows in filter(None, read_file(self._input, file)):
                    count += len(rows)
                    kept.append(rows.select(["entry_no"]) if table is LEDGER else rows)
                    days += [trading_days(rows)] if table is LEDGER else []
                self.lines.append((name, file.name, f"{count:,} rows"))
            except InputError as error:
                self.lines.append((name, file.name, "cannot be read"))
                self.problems.append(str(error))
        if len(self.problems) > known_problems:
            return
        if table is LEDGER:
            self._ledger(files, kept, days)
        elif kept:
            rows = pa.concat_tables(kept).combine_chunks()
            find_repeats(table, rows)
            if table is PARAMETERS:
                refuse_bad_rows(rows, self._settings.sales_profiles)

    def _ledger(self, files: list[InputFile], entry_nos: list[pa.Table], days: list[pa.Table]) -> None:
        if not days:
            raise InputError(f"The ledger is empty: {self._input.uri} has no {LEDGER.name} with rows.")
        twice = pa.array(repeated_numbers(np.concatenate([numbers(part[0].drop_null()) for part in entry_nos])))
        if len(twice):
            parts = (rows for file in files for rows in read_file(self._input, file))
            find_repeats(LEDGER, pa.concat_tables(rows.filter(pc.is_in(rows["entry_no"], twice)) for rows in parts))
        posted = numbers(pa.concat_tables(days)["day"])
        self.lines.append(
            (LEDGER.name, "posting dates", f"{day_from_number(posted.min())} to {day_from_number(posted.max())}")
        )
        today = self._settings.today(time.time())
        Rules.resolve(self._settings, today, {})
        try:
            refuse_stale(review_trading(days, today), today, self._settings.max_ledger_age_days, "--work-date")
        except InputError as stale:
            self.warnings.append(str(stale))


def check(args: Namespace) -> None:
    folder = Folder.open(args.folder)
    found = _Check(folder)
    print(f"Jobs: {', '.join(folder.settings.jobs)}\nInput in {folder.input}:")
    print_table(found.lines)
    for warning in found.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if found.problems:
        raise InputError("\nError: ".join(found.problems))
    print("No problems found.")
