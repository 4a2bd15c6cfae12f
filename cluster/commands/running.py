"""Commands that start runs and look at them. With the service up they import no heavy library."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cluster import display
from cluster.client import Client, ServiceFiles, ServiceGone
from cluster.runtime.signals import Interrupt
from replen_actors.errors import InputError
from replen_actors.state.records import Run, is_over

_REFRESH_SEC = 0.25
_LOG_REFRESH_SEC = 1
"""Without a terminal the command asks less often, as each request takes time from the run."""
_OUTAGE_SEC = 60
"""How long a command waits for a service that is alive but not answering."""


class _Direct:
    """Stands in for the client while the service is down, by using the state database directly."""

    def __init__(self, path: Path) -> None:
        from replen_actors.base.logs import log_to
        from replen_actors.settings.folder import Folder
        from replen_actors.state.database import Database

        self._files = ServiceFiles(path)
        self.database = Database.existing(Folder.without_secrets(path))
        log_to(path, is_service=False)

    def get(self, run_id: str | None, wait_sec: float = 0) -> Run:
        from replen_actors.queue.leasing import end_abandoned
        from replen_actors.queue.runs import get_run

        if wait_sec and self._files.owner() is None and self._needs_service(run_id):
            raise ServiceGone("The run waits for the service, which is not up. `replen up` resumes its runs.")
        time.sleep(wait_sec)
        end_abandoned(self.database, time.time())
        return get_run(self.database, run_id, time.time())

    def _needs_service(self, run_id: str | None) -> bool:
        """Whether the run is the service's, and no service is at work on the queue from another machine."""
        from replen_actors.queue.manager import entries, is_abandoned

        waiting = [entry for entry in entries(self.database) if entry.for_service]
        is_served = any(entry.owner and not is_abandoned(entry, time.time()) for entry in waiting)
        return not is_served and any(entry.run_id == run_id for entry in waiting)

    def cancel(self, run_id: str) -> Run:
        from replen_actors.queue.manager import cancel

        cancel(self.database, run_id, time.time())
        return self.get(run_id)


def _follow(
    runs: Client | _Direct, path: Path, run: Run, show: Callable[[Run], None], interrupt: Interrupt | None = None
) -> Run:
    answered_at = time.monotonic()
    wait_sec = _REFRESH_SEC if sys.stderr.isatty() or isinstance(runs, _Direct) else _LOG_REFRESH_SEC
    while not is_over(run):
        show(run)
        try:
            if interrupt and interrupt.happened:
                runs.cancel(run["run_id"])
            run, answered_at = runs.get(run["run_id"], wait_sec), time.monotonic()
        except ServiceGone:
            if ServiceFiles(path).owner() is None or time.monotonic() > answered_at + _OUTAGE_SEC:
                raise
            time.sleep(_REFRESH_SEC)
    show(run)
    return run


def _job_argument(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not equals:
        raise InputError(f"--arg takes NAME=VALUE, not '{pair}'.")
    return name, value


def run_to_end(path: Path, job: str, options: dict[str, Any]) -> Run:
    """Run a job and show its progress, through the service if that is up."""
    if client := Client.of(path):
        interrupt, queued = Interrupt(), client.start(job, options)
        with display.progress() as show:
            return _follow(client, path, queued, show, interrupt)
    from cluster.runtime.local_run import run_locally

    with display.progress() as show:
        return run_locally(path, job, options, show)


def run(args: Namespace) -> int:
    given = {"work_date": args.work_date, "items": args.items, "workers": args.workers}
    given |= {"start_at": args.start_at, "priority": args.priority, "group": args.group, "notify": args.notify}
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"args": dict(map(_job_argument, args.arg)), "allow_shrink": args.allow_shrink}
    options |= {"dry_run": args.dry_run, "reconcile": args.reconcile}
    if not args.detach:
        result = run_to_end(args.folder, args.job, options)
    elif client := Client.of(args.folder):
        result = client.start(args.job, options)
    else:
        raise InputError("--detach leaves the run to the service, which is not up. Start it with `replen up`.")
    display.print_run(result, args.json)
    return display.exit_status(result)


def status(args: Namespace) -> None:
    from cluster.quick_status import read_quickly

    client = Client.of(args.folder)
    if client or args.watch or not (result := read_quickly(args.folder, args.run)):
        runs = client or _Direct(args.folder)
        result = runs.get(args.run)
        if args.watch:
            with display.progress() as show:
                result = _follow(runs, args.folder, result, show)
    display.print_run(result, args.json, with_linked_jobs=True)


def cancel(args: Namespace) -> None:
    runs = Client.of(args.folder) or _Direct(args.folder)
    result = runs.cancel(args.run)
    while not is_over(result):  # asking again ends it here if its master has gone meanwhile
        time.sleep(_REFRESH_SEC)
        result = runs.cancel(args.run)
    display.print_run(result, args.json)


def history(args: Namespace) -> None:
    from replen_actors.queue.runs import list_runs, statistics

    database = _Direct(args.folder).database
    runs, by_job = list_runs(database, args.job, max(args.limit, 0), time.time()), statistics(database, args.job)
    if args.json:
        return print(json.dumps({"runs": runs, "statistics": by_job}, indent=2))
    return display.print_history(runs, by_job)
