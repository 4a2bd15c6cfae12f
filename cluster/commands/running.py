"""Commands that start runs and look at them."""

import time
from argparse import Namespace
from typing import Any

from cluster import display
from replen_actors.errors import InputError


def _job_argument(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise InputError(f"--arg takes NAME=VALUE, not '{pair}'.")
    return name, value


def run(args: Namespace) -> int:
    from cluster.local_run import run_locally

    given = {"work_date": args.work_date, "items": args.items, "workers": args.workers}
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"args": dict(map(_job_argument, args.arg)), "allow_shrink": args.allow_shrink}
    with display.progress() as show:
        result = run_locally(args.folder, args.job, options, show)
    display.print_run(result, args.json)
    return display.exit_status(result)


def status(args: Namespace) -> None:
    from replen_actors.jobs.database import Database
    from replen_actors.jobs.runs import get_run
    from replen_actors.settings.folder import Folder

    result = get_run(Database.existing(Folder.open(args.folder)), args.run, time.time())
    display.print_run(result, args.json, with_linked_jobs=True)
