"""The master actor. It decides and watches, one run at a time, and never calculates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ray

from replen_actors.actors.process import preload, prepare_process, whereabouts
from replen_actors.engine.messages import Heartbeat
from replen_actors.queue.manager import Claim
from replen_actors.state.database import Database

if TYPE_CHECKING:
    from replen_actors.engine.runner import Runner


# A second thread takes heartbeats while the first carries out the run.
@ray.remote(num_cpus=0, max_concurrency=2)
class Master:
    def __init__(self, database_url: str, service_url: str | None) -> None:
        prepare_process()
        # Imported here, as the process that starts a master needs none of the data libraries.
        from replen_actors.actors import worker_pool  # noqa: F401
        from replen_actors.engine import runner  # noqa: F401
        from replen_actors.jobs import plans  # noqa: F401
        from replen_actors.store import delta  # noqa: F401

        self._database_url, self._service_url = database_url, service_url
        self._database: Database | None = None
        self._running: dict[tuple[str, int], Runner] = {}
        self._warm_tiers: dict[str, Any] = {}

    def __repr__(self) -> str:
        return "master"

    def ready(self, modules: Sequence[str] = ()) -> None:
        """Returns once the constructor has, and `modules` are imported."""
        preload(modules)

    def run(self, claim: Claim) -> None:
        from replen_actors.actors.worker_pool import RayWorkerPool
        from replen_actors.engine.runner import Runner
        from replen_actors.jobs.plans import plan_of

        print(f"Run {claim.run_id}: master of {claim.job_name}")
        database = self._database = self._database or Database(self._database_url)
        runner = Runner(
            claim,
            database,
            plan_of,
            lambda it: RayWorkerPool(claim, it.post, self._warm_tiers, database, self._service_url),
            whereabouts(),
        )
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
