"""`replen backup` and `replen restore`."""

import sys
from argparse import Namespace

from cluster.client import ServiceFiles
from replen_actors.backup import restoring
from replen_actors.backup.contents import Contents
from replen_actors.backup.making import back_up
from replen_actors.errors import InputError
from replen_actors.settings.folder import Folder


def _described(contents: Contents) -> str:
    made_at = contents.made_at.astimezone()
    return f"the state as of {made_at:%Y-%m-%d %H:%M:%S}, and {len(contents.checksums):,} stored files"


def backup(args: Namespace) -> None:
    contents, warnings = back_up(Folder.without_secrets(args.folder), args.to)
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{args.to} holds {_described(contents)}.")


def restore(args: Namespace) -> None:
    if args.dry_run:
        print(f"{args.source} is sound. It holds {_described(Contents.checked(args.source))}.")
        return
    if ServiceFiles(args.folder).owner():
        raise InputError("The service is up. Stop it with `replen down`, and then restore.")
    contents = restoring.restore(Folder.without_secrets(args.folder), args.source, args.replace)
    print(f"Restored {_described(contents)}. `replen run` brings the tables up to date.")
