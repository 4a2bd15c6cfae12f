"""Carry out a run without Ray: the real queue, runner and store, with each chunk's task run in this process."""

import pickle
import threading
import time
from collections.abc import Callable
from pathlib import Path

from replen_actors.engine import messages as m
from replen_actors.engine.runner import Runner
from replen_actors.errors import StartOver
from replen_actors.jobs.plans import plan_of
from replen_actors.queue import leasing, manager
from replen_actors.queue.runs import get_run
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.database import Database
from replen_actors.state.records import Run

Hook = Callable[[object], None]


class MasterDied(BaseException):
    """Raised by a hook, it ends the master there. Another takes the run over, up to the job's `max_attempts`."""


def run(
    path: Path,
    job: str = "nightly",
    before: Hook = lambda task: None,
    after: Hook = lambda task: None,
    clock: Callable[[], float] = time.time,
    queued_with: Folder | None = None,
    **options,
) -> Run:
    """`before` and `after` are given each task. An exception from them fails its attempt, as one from the task does.

    `clock` is what plans see. `options` are those of `RunOptions`.
    """
    folder, owner = queued_with or Folder.open(path), manager.new_owner()
    if "://" not in folder.store:
        Path(folder.store).mkdir(parents=True, exist_ok=True)
    database, threads = Database(folder.database_url), set(threading.enumerate())
    try:
        run_id = manager.enqueue(database, folder, job, RunOptions(**options), time.time(), owner)
        while claims := leasing.claim(database, path, owner, False, time.time()):
            for claim in claims:
                runner = Runner(
                    claim, database, plan_of, lambda post: _WorkerPool(post, before, after), {"node": "here", "pid": 0}
                )
                runner._context.clock = clock
                try:
                    runner.run()
                except MasterDied:
                    leasing.revoke(database, claim, "Its master died", time.time())
                except StartOver as error:
                    leasing.revoke(database, claim, str(error), time.time())
        return get_run(database, run_id, time.time())
    finally:
        for keeper in set(threading.enumerate()) - threads:
            if keeper.name == "lease":  # its last renewal would open the database again
                keeper.join()
        database.close()


class _WorkerPool:
    cpus = 1.0

    def __init__(self, post, before, after):
        self._post, self._before, self._after = post, before, after

    def start(self, assignment, linked, tier):
        self._post(m.Started(assignment, "here", 0))

    def send(self, assignment, index, chunk, title):
        task = _sent(chunk.task)
        try:
            self._before(task)
            result = task.run(lambda items_done: None)
            self._after(task)
        except Exception as error:
            return self._post(m.Failed.of(assignment, error))
        return self._post(m.ChunkDone(assignment, index, _sent(result)))

    def _nothing(self, *args, **options):
        return None

    tier_group = offer = release = settle = observe = _nothing


def _sent(value):
    return pickle.loads(pickle.dumps(value))
