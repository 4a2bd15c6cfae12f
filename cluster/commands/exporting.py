"""`replen export` and `replen compare`."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import IO

import pyarrow.compute as pc

from cluster.display import print_table
from replen_actors.errors import InputError
from replen_actors.exports.formats import WRITERS
from replen_actors.exports.published import open_table, write_table
from replen_actors.settings.folder import Folder

_EXAMPLES = 3
_DIFFERENCE_HEADER = ("Item", "Variant", "Location", "", "LS Central", "Replen")


def _save(write: Callable[[str, IO[bytes]], None], target: Path) -> None:
    if target.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write {target}: the file must end in {', '.join(WRITERS)}.")
    if not target.resolve().parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    # An export that fails half-way must not replace yesterday's file.
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with partial.open("wb") as sink:
            write(target.suffix.lower(), sink)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def export(args: Namespace) -> None:
    folder = Folder.without_secrets(args.folder)

    def write(ending: str, sink: IO[bytes]) -> None:
        write_table(folder, args.table, args.items, args.locations, args.run, ending, sink, args.layout)

    if args.to:
        _save(write, args.to)
    else:
        write(".csv", sys.stdout.buffer)
    if args.to and args.table == "proposals":
        batches = open_table(folder, args.table, args.items, args.locations, args.run)
        if not any(map(len, batches)):
            print(
                f"Warning: {args.to} holds no proposals. If you expected some, see that [defaults] in replen.toml has "
                "a service_level_percent or a stock_cover_days, and run again. "
                "`replen explain ITEM LOCATION` says why an item has none.",
                file=sys.stderr,
            )


def compare(args: Namespace) -> None:
    from replen_actors.reports import ls_central

    folder = Folder.without_secrets(args.folder)
    ours = open_table(folder, "item_quantities", "", "", args.run).read_all()
    found = ls_central.compare(args.file, ours, folder.settings.reading)
    print(f"Compared {', '.join(found.columns)}.\n{found.equal:,} SKUs agree, and {len(found.differences):,} differ.")
    for cause in found.differences["cause"].unique():
        rows = found.differences.filter(pc.equal(found.differences["cause"], cause))
        print(f"\n{len(rows):,}: {cause}")
        examples = rows.drop_columns("cause").slice(0, _EXAMPLES).to_pylist()
        print_table([_DIFFERENCE_HEADER, *(tuple(row.values()) for row in examples)])
    if args.to:
        _save(lambda ending, sink: WRITERS[ending](found.differences.to_reader(), sink), args.to)
