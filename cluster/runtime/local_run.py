"""Run a job without the service: on the cluster that the command is in, or on a Ray of its own."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from cluster.runtime import ray_setup
from cluster.runtime.signals import Interrupt
from replen_actors.base.home import make_home
from replen_actors.base.logs import log_to
from replen_actors.notifications.sending import send_for_run
from replen_actors.queue import manager
from replen_actors.queue.runs import get_run
from replen_actors.settings.base import validate
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import DistributedJob, RunOptions
from replen_actors.state.database import Database, DatabaseDown
from replen_actors.state.records import Run, is_over

_OUTAGE = stop_after_delay(20)
"""How many seconds the command waits for a state database that has stopped answering."""


def run_locally(path: Path, job_name: str, given: dict[str, Any], show: Callable[[Run], None]) -> Run:
    folder, options = Folder.open(path), validate(RunOptions, given, "replen run")
    job, address = folder.settings.job(job_name), ray_setup.cluster_address()
    ray_setup.refuse_temporary_copy(folder.store, folder.database_url)
    family = [each for each in folder.settings.family(job_name).values() if isinstance(each, DistributedJob)]
    if job.works_on_items:
        folder.require_input()
    ray_setup.prepare_environment(own_head=address is None)

    with suppress(OSError):  # a folder that is read-only can still run, without a log
        make_home(folder.path)
    log_to(folder.path, is_service=False)
    interrupt = Interrupt()
    database, owner = Database(folder.database_url), manager.new_owner()
    run_id = manager.enqueue(database, folder, job_name, options, time.time(), owner)
    try:
        show(get_run(database, run_id, time.time()))
        from replen_actors.actors.dispatcher import Dispatcher
        from replen_actors.actors.process import namespace_of
        from replen_actors.actors.tiers import warm_tiers

        # What a user's function prints is passed on, but standard output is kept for the result.
        prints = any(each.runs_user_code for each in family)
        settings: dict[str, Any] = {"namespace": namespace_of(database.id), "log_to_driver": prints}
        cluster = ray_setup.joined(address, **settings) if address else ray_setup.own_head(**settings)
        with redirect_stdout(sys.stderr), cluster, ExitStack() as serving:
            interrupt.catch()
            url = None
            if any(each.launch == "web_service" for each in family):
                from serve.app import api_only

                url = serving.enter_context(api_only(folder.path, folder.database_url))
            dispatcher = Dispatcher(folder.path, folder.database_url, database, owner, False, url)
            if address is None and isinstance(job, DistributedJob) and job.uses_kernels and job.launch == "tier":
                warm_tiers(options.workers or (job.linked_jobs if isinstance(job.linked_jobs, int) else None))
            run = _attend(dispatcher, database, run_id, interrupt, show)
        return {**run, "warnings": run["warnings"] + send_for_run(database, folder, run_id)}
    except DatabaseDown:
        raise
    except BaseException:
        manager.cancel(database, run_id, time.time())
        raise
    finally:
        database.close()


def _attend(dispatcher: Any, database: Database, run_id: str, interrupt: Interrupt, show: Callable[[Run], None]) -> Run:
    """Dispatch the command's run, and show its progress until it ends."""

    @retry(retry=retry_if_exception_type(DatabaseDown), stop=_OUTAGE, wait=wait_fixed(0.2), reraise=True)
    def step() -> Run:
        if interrupt.happened:
            manager.cancel(database, run_id, time.time())
        dispatcher.step()
        show(run := get_run(database, run_id, time.time()))
        return run

    while not is_over(run := step()):
        dispatcher.wait()
    return run
