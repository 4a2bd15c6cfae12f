"""The command that runs a back-test, and shows its report."""

import json
import sys
import textwrap
from argparse import Namespace
from pathlib import Path

from cluster import display
from cluster.commands.running import run_to_end
from replen_actors.errors import InputError
from replen_actors.planning.backtest.report import Report
from replen_actors.reports.backtest import as_page, as_table, heading
from replen_actors.settings.folder import FILE_NAME, Folder
from replen_actors.settings.jobs import BacktestJob, JobKind
from replen_actors.state.statuses import Status


def backtest(args: Namespace) -> int:
    chosen = {"from": args.first, "to": args.last, "locations": args.locations, "set": args.set}
    settings = Folder.without_secrets(args.folder).settings
    if not isinstance(job := settings.job(JobKind.BACKTEST), BacktestJob):
        raise InputError(f"{FILE_NAME} has a job of its own named backtest. Give that another name.")
    job.options(chosen).applied_to(settings)  # a slip is refused before anything starts
    if args.to_file:
        _refuse_bad_place(args.to_file)

    run = run_to_end(args.folder, JobKind.BACKTEST, {"items": args.items, "workers": args.workers, "args": chosen})
    if run["status"] != Status.FINISHED:
        display.print_run(run, args.json)
        return display.exit_status(run)
    display.print_warnings(run)
    report: Report = run["summary"]["backtest"]
    if args.to_file:
        args.to_file.write_text(as_page(report), "utf-8")
        print(f"Wrote {args.to_file}", file=sys.stderr)
    if args.json:
        print(json.dumps({"run_id": run["run_id"], **report, "warnings": run["warnings"]}, indent=2))
    else:
        print_report(report)
    return 0


def print_report(report: Report) -> None:
    print(heading(report), end="\n\n")
    display.print_table(as_table(report["policies"]))
    print("", *report["notes"], "", textwrap.fill(report["finding"], 120), sep="\n")


def _refuse_bad_place(file: Path) -> None:
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise InputError(f"--to-file writes a web page, so it takes a name such as report.html, not {file}.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent} to write {file.name} in.")
