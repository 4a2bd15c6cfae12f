"""Commands for the service and its users."""

import json
import os
import signal
import time
from argparse import Namespace
from typing import TYPE_CHECKING

from cluster.client import ServiceFiles
from cluster.display import print_table
from replen_actors.errors import ReplenError

if TYPE_CHECKING:
    from replen_actors.jobs.database import Database

_STOP_SEC = 60


def up(args: Namespace) -> None:
    from cluster.service import serve_forever, start_in_background

    def announce() -> None:
        found = ServiceFiles(args.folder).read() or {}
        shown = {name: found.get(name) for name in ("url", "console_url", "dashboard_url", "pid")}
        lines = f"The service is up.\n  API            {shown['url']}\n  Ray dashboard  {shown['dashboard_url']}"
        print(json.dumps(shown) if args.json else lines, flush=True)

    if args.foreground:
        serve_forever(args.folder, args.port, args.dashboard_port, announce)
    else:
        start_in_background(args.folder, args.port, args.dashboard_port)
        announce()


def down(args: Namespace) -> None:
    files = ServiceFiles(args.folder)
    if (pid := files.owner()) is None:
        return print("The service is not up.")
    os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SEC
    while files.owner() == pid:
        if time.monotonic() > deadline:
            raise ReplenError(f"The service (process {pid}) has not stopped after {_STOP_SEC} s. See {files.log}.")
        time.sleep(0.05)
    return print("The service is down.")


def _database(args: Namespace) -> "Database":
    from replen_actors.jobs.database import Database
    from replen_actors.settings.folder import Folder

    return Database(Folder.open(args.folder).database_url)


def add(args: Namespace) -> None:
    from replen_actors.jobs.users import add_user

    user = add_user(_database(args), args.name, args.description)
    if args.json:
        return print(json.dumps(user))
    print(f"Added {args.name}. The secret is shown only now.")
    return print_table([(name, user[name]) for name in ("client_id", "client_secret")])


def list(args: Namespace) -> None:
    from replen_actors.jobs.users import list_users

    users = list_users(_database(args))
    if args.json:
        return print(json.dumps(users))
    return print_table([("Name", "Client id", "Description"), *(tuple(user.values()) for user in users)])


def remove(args: Namespace) -> None:
    from replen_actors.jobs.users import remove_user

    remove_user(_database(args), args.name)
    print(f"Removed {args.name}.")
