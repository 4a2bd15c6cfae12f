"""Queue entries as users see them: runs, and the linked jobs that a user starts."""

import sqlalchemy as sa

from replen_actors.errors import NotFound
from replen_actors.queue import manager, slots
from replen_actors.state.database import Database
from replen_actors.state.records import Entry, Report
from replen_actors.state.schema import runs
from replen_actors.state.statuses import Status


def _entry(run: sa.Row, status: str, user: str | None, linked_job: str | None = None) -> Entry:
    return {
        "entry_id": slots.entry_id(run.id, linked_job) if linked_job else run.id,
        "linked_job": linked_job,
        "status": Status(status),
        "user": user,
        "run_id": run.id,
        "job": run.job,
        "priority": getattr(run, "priority", None),  # a run that has left the queue has none
        "start_at": run.start_at,
        "waits_for": [],
    }


def list_entries(database: Database) -> list[Entry]:
    """The entries that are running, and then the others in queue order. Linked jobs follow their run."""
    with database.read() as connection:
        rows = sorted(connection.execute(manager.ENTRIES), key=lambda row: not row.leased)
        linked = [slot for slot in connection.execute(slots.SLOTS) if slot.user]
    taken = {name for row in rows if row.leased for name in row.holds}
    listed: list[Entry] = []
    for row in rows:
        waits_for = [] if row.leased or row.on_hold else sorted(taken & row.holds.keys())
        listed.append({**_entry(row, row.status, row.queued_by), "waits_for": waits_for})
        listed += (_entry(row, slot.status, slot.user, slot.linked_job) for slot in linked if slot.run_id == row.id)
    return listed


def get_entry(database: Database, entry_id: str) -> Entry:
    """The entry with this id, even if it has left the queue."""
    if found := [entry for entry in list_entries(database) if entry["entry_id"] == entry_id]:
        return found[0]
    run_id, _, linked_job = entry_id.partition(".")
    with database.read() as connection:
        run = connection.execute(sa.select(runs).where(runs.c.id == run_id)).first()
    if run and not linked_job:
        return _entry(run, run.status, run.queued_by)
    report: Report = run.report if run else {}
    if run and (own := [each for each in report.get("linked_jobs", []) if each["id"] == linked_job and each["user"]]):
        return _entry(run, own[0]["status"], own[0]["user"], linked_job)
    raise NotFound(f"There is no queue entry '{entry_id}'.")


def release(database: Database, entry_id: str) -> Entry:
    """Let a held entry start. Doing it again changes nothing."""
    entry = get_entry(database, entry_id)
    if entry["linked_job"]:
        slots.start(database, entry["run_id"], linked_job=entry["linked_job"])
    elif entry["status"] == Status.ON_HOLD:
        manager.set_hold(database, entry_id, False)
    return get_entry(database, entry_id)
