"""Runs on the terminal: progress on standard error, and the result on standard output."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from replen_actors.reports import run_summary
from replen_actors.state.records import Run, is_over
from replen_actors.state.statuses import INPUT_CAUSES, Status

_LOG_EVERY_SEC = 2


def exit_status(run: Run) -> int:
    if not is_over(run) or run["status"] == Status.FINISHED:
        return 0
    return 2 if run["cause"] in INPUT_CAUSES else 1


def _activity(run: Run) -> str:
    if run["status"] == Status.WAITING:
        return "waiting for its turn"
    if run["status"] == Status.ON_HOLD:
        return f"on hold, until `replen queue release {run['run_id']}`"
    stage = run["stage"]
    if not stage or not stage["chunks"]:
        return "starting"
    return f"{stage['name']}, {stage['chunks_done']} of {stage['chunks']} chunks"


@contextmanager
def progress() -> Iterator[Callable[[Run], None]]:
    """Bars on a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        tasks: dict[str, TaskID] = {}

        def draw(key: str, title: str, done: int, total: int, note: str) -> None:
            if key not in tasks:
                tasks[key] = bars.add_task(title, total=None, note="")
            bars.update(tasks[key], description=title, completed=done, total=total or None, note=note)

        def show(run: Run) -> None:
            draw("", run["job"], 0, 0, _activity(run))
            for linked in run["linked_jobs"]:
                title = f"  {linked['id']} {linked['filter'][:30]}"
                draw(linked["id"], title, linked["items_done"], linked["items_total"], linked["message"])

        yield show


def _log_lines() -> Callable[[Run], None]:
    said_at, said_stage = 0.0, None

    def show(run: Run) -> None:
        nonlocal said_at, said_stage
        stage = (is_over(run), _activity(run).partition(",")[0])
        if stage != said_stage or time.time() > said_at + _LOG_EVERY_SEC:
            said_at, said_stage = time.time(), stage
            busy = (each for each in run["linked_jobs"] if each["items_total"] or each["message"].endswith(" rows"))
            linked = "".join(f"; {each['id']}: {each['message']}" for each in busy)
            state = run["status"] if is_over(run) else _activity(run)
            print(f"{run['job']}: {state}{linked}", file=sys.stderr, flush=True)

    return show


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.1f} s"


def print_warnings(run: Run) -> None:
    for warning in run["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)


def print_run(run: Run, as_json: bool, with_linked_jobs: bool = False) -> None:
    print_warnings(run)
    if run["error"]:
        print(f"Error: {run['error']}", file=sys.stderr)
    if as_json:
        return print(json.dumps(run, indent=2))
    took = f" in {run['seconds']:.1f} s" if is_over(run) and run["seconds"] is not None else ""
    day = f" for {run['work_date']}" if run["work_date"] else ""
    print(f"Run {run['run_id']} of {run['job']}{day}: {run['status'].replace('_', ' ')}{took}")
    if steps := run.get("steps"):
        print_table([(each["job"], each["status"], _seconds(each["seconds"]), each["run_id"]) for each in steps])
    print_table(run_summary.of_subjobs(run["summary"]))
    print_table(run_summary.of_calculation(run["summary"]))
    if with_linked_jobs and run["linked_jobs"]:
        print()
        rows = [
            (e["id"], e["status"], f"{e['share_percent']:g}%", e["filter"], e["attempts"], e["message"])
            for e in run["linked_jobs"]
        ]
        print_table([("Linked job", "Status", "Share", "Filter", "Attempts", "Progress"), *rows])
        for each in run["attempt_log"]:
            if each["status"] != Status.FINISHED:
                print(f"  {each['linked_job']}, attempt {each['attempt']}: {each['status']}: {each['message']}")


def print_history(runs: Sequence[Run], statistics: dict[str, dict[str, Any]]) -> None:
    if not runs:
        return print("There are no runs yet. `replen run` starts one.")
    rows = [("Run", "Job", "Status", "Work date", "Took", "Error")]
    for run in runs:
        took, error = _seconds(run["seconds"]), (run["error"] or "")[:60]
        rows.append((run["run_id"], run["job"], run["status"], run["work_date"] or "", took, error))
    print_table(rows)
    print()
    totals = [["Job", "Runs", "Median wait", "Median", "Slowest"]]
    for job, each in statistics.items():
        counts = ", ".join(f"{count} {status}" for status, count in each["counts"].items())
        times = each["median_wait_seconds"], each["median_seconds"], each["slowest_seconds"]
        totals.append([job, counts, *map(_seconds, times)])
    return print_table(totals)
