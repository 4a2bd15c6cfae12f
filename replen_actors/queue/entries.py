"""Queue entries as users see them: runs, and the linked jobs that a user starts."""

from typing import Any

import sqlalchemy as sa

from replen_actors.errors import NotFound
from replen_actors.queue import manager, slots
from replen_actors.state.database import Database
from replen_actors.state.schema import runs

Entry = dict[str, Any]


def list_entries(database: Database) -> list[Entry]:
    """Those that run, and then the others in the order of their turns. Linked jobs follow their run."""
    with database.read() as connection:
        rows = sorted(connection.execute(manager.ENTRIES), key=lambda row: not row.leased)
        linked = [slot for slot in connection.execute(slots.SLOTS) if slot.user]
    taken = {name for row in rows if row.leased for name in row.holds}
    listed = []
    for row in rows:
        own = {"run_id": row.id, "job": row.job, "priority": row.priority, "start_at": row.start_at}
        waits_for = [] if row.leased or row.on_hold else sorted(taken & row.holds.keys())
        run = {"entry_id": row.id, "linked_job": None, "status": row.status, "user": row.queued_by}
        listed.append(run | own | {"waits_for": waits_for})
        for slot in (slot for slot in linked if slot.run_id == row.id):
            entry = {"entry_id": slots.entry_id(row.id, slot.linked_job), "linked_job": slot.linked_job}
            listed.append(entry | {"status": slot.status, "user": slot.user} | own | {"waits_for": []})
    return listed


def get_entry(database: Database, entry_id: str) -> Entry:
    """Also one that has left the queue."""
    if found := [entry for entry in list_entries(database) if entry["entry_id"] == entry_id]:
        return found[0]
    run_id, _, linked_job = entry_id.partition(".")
    with database.read() as connection:
        run = connection.execute(sa.select(runs).where(runs.c.id == run_id)).first()
    known = {each["id"]: each for each in run.report.get("linked_jobs", []) if each["user"]} if run else {}
    if run is None or (linked_job and linked_job not in known):
        raise NotFound(f"There is no queue entry '{entry_id}'.")
    user, status = (
        (known[linked_job]["user"], known[linked_job]["status"]) if linked_job else (run.queued_by, run.status)
    )
    entry = {"entry_id": entry_id, "linked_job": linked_job or None, "status": status, "user": user}
    return entry | {"run_id": run_id, "job": run.job, "priority": None, "start_at": run.start_at, "waits_for": []}


def release(database: Database, entry_id: str) -> Entry:
    """Let a held entry start. Doing it again changes nothing."""
    entry = get_entry(database, entry_id)
    if entry["linked_job"]:
        slots.start(database, entry["run_id"], linked_job=entry["linked_job"])
    elif entry["status"] == "on_hold":
        manager.set_hold(database, entry_id, False)
    return get_entry(database, entry_id)
