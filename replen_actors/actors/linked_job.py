"""The actor that does a linked job's work."""

import logging
import os
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from replen_actors.actors.allocator import reuse_freed_memory
from replen_actors.actors.process import preload, prepare_process, start_logging, whereabouts
from replen_actors.base.tasks import Task
from replen_actors.engine import messages as m
from replen_actors.errors import InputError
from replen_actors.jobs.user_code import forget_user_code
from replen_actors.state.statuses import Cause

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Briefing:
    """What an actor is told when it takes on an assignment."""

    run_id: str
    lease: int
    assignment: m.Assignment
    master: Any
    beat_sec: float
    must_see: tuple[tuple[str, str], ...]
    """Pairs of a folder's URI and a name in it, which must exist as seen from the actor's node."""
    log: tuple[Path, bool]
    """The folder, and whether the run belongs to the service. Together they name the log file."""


# Three threads: one works, while the others answer a new master and a release.
@ray.remote(num_cpus=0, max_concurrency=3)
class LinkedJobActor:
    """Runs the tasks that a master sends it, one at a time, and sends that master heartbeats.

    As a tier it serves one assignment after another. As a session it is killed after its only one.
    """

    def __init__(self, title: str, warm_up: bool) -> None:
        prepare_process()
        self._title = title
        self._briefing: Briefing | None = None
        self._released = threading.Event()
        self._chunk: int | None = None
        self._items_done = self._steps = 0
        self._worker = ThreadPoolExecutor(1)  # always the same thread, as each has its own heap
        reuse_freed_memory()
        if warm_up:
            from replen_actors.actors.warm_up import warm_up_linked_job

            self._worker.submit(warm_up_linked_job).result()

    def __repr__(self) -> str:
        return self._title

    def ready(self, modules: Sequence[str] = ()) -> None:
        """Returns once the constructor has, and `modules` are imported."""
        preload(modules)

    def begin(self, briefing: Briefing, title: str) -> m.Started | m.Failed | None:
        """Start sending heartbeats. Returns None if it is still busy for a master that has gone."""
        if self._chunk is not None:
            return None
        if unseen := _first_unseen(briefing.must_see):
            why = f"Node {socket.gethostname()} cannot see {unseen}. Every node needs it at that path, or use s3://."
            return m.Failed(briefing.assignment, why, Cause.BAD_INPUT)
        if not self._briefing or self._briefing.run_id != briefing.run_id:
            forget_user_code()
        self._released.set()
        self._briefing, self._released = briefing, threading.Event()
        threading.Thread(target=self._beat, args=(briefing, self._released), daemon=True).start()
        start_logging(*briefing.log, briefing.run_id)
        logger.info("Run %s: %s", briefing.run_id, title)
        return m.Started(briefing.assignment, **whereabouts())

    def work(self, assignment: m.Assignment, chunk: int, task: Task) -> m.ChunkDone | m.Failed:
        self._chunk, self._items_done = chunk, 0
        try:
            return m.ChunkDone(assignment, chunk, self._worker.submit(task.run, self._progress).result())
        except (Exception, SystemExit) as error:
            if not isinstance(error, InputError):
                logger.exception("Chunk %d failed", chunk)
            return m.Failed.of(assignment, error)
        finally:
            self._chunk = None

    def end(self, run_id: str, assignment: m.Assignment) -> None:
        if self._briefing and (self._briefing.run_id, self._briefing.assignment) == (run_id, assignment):
            self._released.set()

    def _progress(self, items_done: int) -> None:
        self._items_done = items_done
        self._steps += 1

    def _beat(self, briefing: Briefing, released: threading.Event) -> None:
        send = briefing.master.heartbeat.options(enable_task_events=False).remote
        while not released.wait(briefing.beat_sec):
            beat = m.Heartbeat(briefing.assignment, self._chunk, self._items_done, self._steps)
            try:
                if not ray.get(send(briefing.run_id, briefing.lease, beat)):
                    break
            except ray.exceptions.ActorUnavailableError:
                continue
            except ray.exceptions.RayError:
                break
        if self._chunk is not None and not released.is_set():
            # Otherwise nobody would end it, and it would go on working beside its own retry.
            logger.warning("The master has gone, so this process ends")
            os._exit(1)


def _first_unseen(places: tuple[tuple[str, str], ...]) -> str | None:
    if not places:
        return None
    from replen_actors.base.storage import Storage

    return next((uri for uri, name in places if not Storage(uri).exists(name)), None)
