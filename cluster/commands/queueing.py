"""Commands for the entries of the queue."""

import json
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from datetime import datetime

from cluster.display import print_table
from replen_actors.queue import entries, manager
from replen_actors.queue.leasing import end_abandoned
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.state.records import Entry


def _open(args: Namespace) -> tuple[Folder, Database]:
    folder = Folder.without_secrets(args.folder)
    database = Database.existing(folder)
    end_abandoned(database, time.time())
    return folder, database


def _print(folder: Folder, listed: Sequence[Entry]) -> None:
    def waits_for(entry: Entry) -> str:
        if entry["start_at"] > time.time():
            return f"{datetime.fromtimestamp(entry['start_at'], folder.settings.time_zone):%Y-%m-%d %H:%M:%S}"
        return ", ".join(entry["waits_for"])

    rows = [(e["entry_id"], e["job"], e["status"], e["priority"] or "", e["user"] or "", waits_for(e)) for e in listed]
    print_table([("Entry", "Job", "Status", "Priority", "User", "Waits for"), *rows])


def _change(args: Namespace, change: Callable[..., object], *values: object) -> None:
    """Call `change` with the database, the entry's id and `values`, and show the entry as it then is."""
    folder, database = _open(args)
    change(database, args.entry, *values)
    entry = entries.get_entry(database, args.entry)
    return print(json.dumps(entry, indent=2)) if args.json else _print(folder, [entry])


def list(args: Namespace) -> None:
    folder, database = _open(args)
    listed = entries.list_entries(database)
    if args.json:
        return print(json.dumps({"entries": listed}, indent=2))
    return _print(folder, listed) if listed else print("The queue is empty.")


def hold(args: Namespace) -> None:
    _change(args, manager.set_hold, True)


def release(args: Namespace) -> None:
    _change(args, entries.release)


def priority(args: Namespace) -> None:
    _change(args, manager.set_priority, args.priority)
