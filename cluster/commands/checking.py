"""`replen check`: read the settings and the input without Ray, and say what is wrong."""

import sys
import time
from argparse import Namespace

from replen_actors.errors import InputError
from replen_actors.notifications.recipients import address_problems
from replen_actors.planning.folder_check import FileReport, FolderCheck
from replen_actors.settings.folder import Folder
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


def check(args: Namespace) -> None:
    folder = Folder.open(args.folder)
    checked = FolderCheck(folder, folder.settings.today(time.time()))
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
