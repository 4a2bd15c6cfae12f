"""The master actor. It decides and watches, one run at a time, and never calculates."""

import logging
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import ray

from replen_actors.actors.process import preload, prepare_process, start_logging, whereabouts
from replen_actors.engine.messages import Heartbeat
from replen_actors.queue.manager import Claim
from replen_actors.state.database import Database

logger = logging.getLogger(__name__)
if TYPE_CHECKING:
    from replen_actors.engine.runner import Runner


# A second thread takes heartbeats while the first carries out the run.
@ray.remote(num_cpus=0, max_concurrency=2)
class Master:
    """Runs a `Runner` for each claim that the dispatcher gives it. It is kept warm between runs."""

    def __init__(self, database_url: str, service_url: str | None) -> None:
        prepare_process()
        # Imported here, as the process that starts a master needs none of the data libraries.
        for module in ("actors.worker_pool", "engine.runner", "jobs.plans", "store.delta"):
            import_module(f"replen_actors.{module}")
        self._database_url, self._service_url = database_url, service_url
        self._database: Database | None = None
        self._running: dict[tuple[str, int], Runner] = {}
        self._warm_tiers: dict[str, Any] = {}

    def __repr__(self) -> str:
        return "master"

    def ready(self, modules: Sequence[str] = ()) -> None:
        """Returns once the constructor has, and `modules` are imported."""
        preload(modules)

    def run(self, claim: Claim, is_service: bool) -> None:
        from replen_actors.actors.worker_pool import RayWorkerPool
        from replen_actors.engine.runner import Runner
        from replen_actors.jobs.plans import plan_of

        start_logging(claim.folder.path, is_service, claim.run_id)
        logger.info("Run %s: master of %s", claim.run_id, claim.job_name)
        database = self._database = self._database or Database(self._database_url)
        pool_for = partial(RayWorkerPool, claim, self._warm_tiers, database, self._service_url, is_service)
        runner = Runner(claim, database, plan_of, pool_for, whereabouts())
        self._running = {(claim.run_id, claim.lease): runner}
        try:
            runner.run()
        finally:
            self._running = {}

    def heartbeat(self, run_id: str, lease: int, beat: Heartbeat) -> bool:
        """Returns whether the run is still going."""
        if runner := self._running.get((run_id, lease)):
            runner.post(beat)
        return runner is not None
