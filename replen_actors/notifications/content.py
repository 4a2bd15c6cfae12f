"""What a notification says, and the files that go with it."""

import threading
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from replen_actors.reports import run_summary
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.state.records import Run
from replen_actors.state.schema import publications, runs
from replen_actors.state.statuses import Status

FAILURE = "The notification to"
"""How a warning about a notification begins. Such warnings are left out of later notifications."""
_LINE_LENGTH = 1000
_MAX_WARNINGS = 10
_HAPPENED: dict[str, str] = {Status.ERROR: "failed", Status.TIMED_OUT: "timed out", Status.CANCELLED: "was cancelled"}
_exporting = threading.Lock()
"""One export runs at a time, so that many recipients do not multiply the service's memory."""


def _summary(summary: dict[str, Any]) -> list[str]:
    lines = [f"{caption}: {figure}" for caption, figure in run_summary.of_calculation(summary)]
    table = run_summary.of_subjobs(summary)
    for name, *counts in table[1:]:
        said = (f"{caption.lower()} {count}" for caption, count in zip(table[0][1:], counts, strict=True) if count)
        lines.append(f"Subjob {name}: {', '.join(said)}")
    return lines


def message(run: Run, event: str, folder: Folder) -> tuple[str, str]:
    """The title and the body."""
    happened = _HAPPENED.get(event, event)
    if event == "overrun":
        happened = f"{'has not started' if run['seconds'] is None else 'is still going'} at its next scheduled time"
    facts = {
        "Job": run["job"],
        "Status": run["status"],
        "Error": run["error"],
        "Run": run["run_id"],
        "Queued": f"{datetime.fromtimestamp(run['queued_at'], folder.settings.time_zone):%Y-%m-%d %H:%M:%S}",
        "Duration": None if run["seconds"] is None else f"{run['seconds']:.1f} s",
        "Work date": run["work_date"],
        "Folder": folder.path,
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value is not None]
    lines += _summary(run["summary"])
    warnings = [warning for warning in run["warnings"] if not warning.startswith(FAILURE)]
    lines += [f"Warning: {warning}" for warning in warnings[:_MAX_WARNINGS]]
    body = "\n".join(line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]}…" for line in lines)
    return f"Replen: {run['job']} {happened}", body


def export(database: Database, folder: Folder, run_id: str, target: Path) -> None:
    """Write the table that `target` is named after, as it stood when the run ended."""
    from replen_actors.exports.published import write_table

    ended_at = sa.select(runs.c.ended_at).where(runs.c.id == run_id).scalar_subquery()
    by_then = (publications.c.run_id == run_id) | (publications.c.created_at <= ended_at)
    latest = sa.select(publications.c.run_id).where(by_then).order_by(publications.c.id.desc()).limit(1)
    with database.read() as connection:
        publisher = connection.scalar(latest)
    with _exporting, target.open("wb") as sink:
        write_table(folder, target.stem, "", "", publisher or run_id, target.suffix, sink)
