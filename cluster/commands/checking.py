"""`replen check`: read the settings and the input without Ray, and say what is wrong."""

import sys
import time
from argparse import Namespace
from contextlib import closing, suppress

import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.errors import DamagedFile, InputError, NotFound
from replen_actors.jobs.last_good_night import baseline_of
from replen_actors.notifications.recipients import address_problems
from replen_actors.planning.folder_check import FileReport, FolderCheck
from replen_actors.planning.night import LastGoodNight
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from replen_actors.store.files import read_rows
from replen_actors.tables.inputs import TABLES


def _print_file(report: FileReport) -> None:
    dates = ", {} to {}".format(*report.dates) if report.dates else ""
    print(f"  {report.file.source}: {f'{report.rows:,} rows{dates}' if report.is_readable else 'cannot be read'}")
    cleaner = report.cleaner
    columns = [name if name == header else f"{name} = {header}" for name, header in cleaner.matches.items()]
    read_as = [*cleaner.notes, *(f"{name}: {chosen}" for name, chosen in cleaner.conventions.items())]
    for label, parts in (("columns", columns), ("read as", read_as)):
        if parts:
            print(f"    {label}  {', '.join(parts)}")


def last_good_night(folder: Folder) -> tuple[LastGoodNight | None, pa.Table | None]:
    try:
        with suppress(NotFound), closing(Database.existing(folder)) as database:
            catalog = Catalog(database, Storage(folder.store))
            if baseline := baseline_of(catalog, catalog.current()):
                figures = baseline.figures and read_rows(catalog.store, "item_quantities", baseline.figures.files)
                return baseline.night, figures
    except DamagedFile as error:
        print(f"Warning: The input is not compared with the last good night. {error}", file=sys.stderr)
    return None, None


def check(args: Namespace) -> None:
    folder = Folder.open(args.folder)
    checked = FolderCheck(folder, folder.settings.today(time.time()), *last_good_night(folder))
    print(f"Jobs: {', '.join(folder.settings.jobs)}\nInput: {folder.input}")
    for name in TABLES:
        reports = [report for report in checked.files if report.file.table == name]
        if reports or name in checked.filled:
            print(f"\n{name}")
            for subjob in checked.filled.get(name, ()):
                print(f"  subjob {subjob}: checked when it runs")
            for report in reports:
                _print_file(report)
    print(flush=True)
    for warning in checked.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if problems := [*checked.problems, *address_problems(folder.settings)]:
        raise InputError("\nError: ".join(problems))
    for name, job in folder.settings.jobs.items():
        if job.named("subjobs"):
            print(f"The connections of {name} were not tried. `replen run {name} --dry-run` does that.")
    print("No problems found." + (" Read the warnings above before you order." if checked.warnings else ""))
