"""`replen export`."""

import os
import sys
from argparse import Namespace

from replen_actors.errors import InputError
from replen_actors.jobs.published import open_table
from replen_actors.settings.folder import Folder
from replen_actors.store.writing import WRITERS, write_csv


def export(args: Namespace) -> None:
    folder, target = Folder.open(args.folder), args.to
    if target and target.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write {target}: the file must end in {', '.join(WRITERS)}.")
    if target and not target.resolve().parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    rows = open_table(folder, args.table, args.items, args.locations, args.run)
    if target is None:
        return write_csv(rows, sys.stdout.buffer)
    # An export that fails half-way must not replace yesterday's file.
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with partial.open("wb") as sink:
            WRITERS[target.suffix.lower()](rows, sink)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return None
