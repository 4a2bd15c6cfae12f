"""The Ray side of a run's linked jobs: start their actors, hand them chunks, end them."""

import logging
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

import ray

from replen_actors.actors import metrics, tiers
from replen_actors.actors.linked_job import Briefing, LinkedJobActor
from replen_actors.actors.process import this_node
from replen_actors.actors.starters import Listener, call_start_endpoint
from replen_actors.base.tasks import Chunk
from replen_actors.engine import messages as m
from replen_actors.errors import describe
from replen_actors.queue.manager import Claim
from replen_actors.settings.jobs import LinkedJobSettings
from replen_actors.state.database import Database
from replen_actors.state.outcome import Outcome
from replen_actors.state.records import Report
from replen_actors.state.statuses import Status
from replen_actors.store.catalog import MARKER

logger = logging.getLogger(__name__)
START_SEC = 600
"""A new actor may have to wait for a node, or for its runtime environment to be installed."""
_ANSWER_SEC = 3
_SETTLE_SEC = 2


class RayWorkerPool:
    """The `WorkerPool` of one run on Ray. Its methods do not wait for actors: their answers are posted as events."""

    def __init__(
        self, claim: Claim, warm: dict[str, Any], database: Database, url: str | None, is_service: bool, post: m.Post
    ) -> None:
        """`warm` holds the tiers that this master has used before, by name. `url` is that of the API, if it is up."""
        self._claim, self._post, self._warm = claim, post, warm
        self._database, self._service_url, self._is_service = database, url, is_service
        self._listeners: dict[str, Any] = {}
        self._master = ray.get_runtime_context().current_actor
        self._nodes = [node for node in ray.nodes() if node["Alive"]]
        self.cpus = sum(node["Resources"].get("CPU", 0) for node in self._nodes)
        self._lock = threading.Lock()
        self._actors: dict[m.Assignment, Any] = {}
        self._tiers: dict[m.Assignment, str | None] = {}
        """The assignments that have not ended, and the tier of each."""
        self._calls: set[Future[Any]] = set()

    def tier_group(self, linked: LinkedJobSettings) -> str | None:
        return tiers.tier_group(linked.node_labels) if self._claim.job.launch == "tier" else None

    def offer(self, assignment: m.Assignment, linked: LinkedJobSettings) -> None:
        """Have the linked job's user start its held entry."""
        user = linked.user or ""
        if self._claim.job.launch == "web_service":
            threading.Thread(target=self._call_service, args=(assignment, linked.id, user), daemon=True).start()
        elif user not in self._listeners:
            name = f"listener {user} of {self._claim.run_id} ({self._claim.lease})"
            self._listeners[user] = Listener.options(name=name, label_selector=this_node()).remote(user)  # type: ignore[attr-defined]
            call = self._listeners[user].listen.remote(self._claim, self._database.url).future()
            call.add_done_callback(self._listener_ended)

    def _call_service(self, assignment: m.Assignment, linked_job: str, user: str) -> None:
        try:
            call_start_endpoint(self._service_url or "", self._claim, self._database, linked_job, user)
        except Exception as error:
            self._post(m.Failed(assignment, f"it was not started: {describe(error)}"))

    def _listener_ended(self, call: Future[str | None]) -> None:
        error = call.exception()
        if why := f"A listener failed: {_reason(error)}" if error else call.result():
            self._post(m.Ended(Outcome(Status.ERROR, why)))

    def start(self, assignment: m.Assignment, linked: LinkedJobSettings, tier: str | None) -> None:
        self._tiers[assignment] = tier
        threading.Thread(target=lambda: self._post(self._start(assignment, linked, tier)), daemon=True).start()

    def _start(self, assignment: m.Assignment, linked: LinkedJobSettings, tier: str | None) -> m.Event:
        job, labels = self._claim.job, linked.node_labels
        try:
            if labels and not any(n["Alive"] and labels.items() <= n["Labels"].items() for n in ray.nodes()):
                return m.Failed(assignment, f"no live node has the node_labels {labels}")
            if tier and (found := self._warm.pop(tier, None) or tiers.find_tier(tier)):
                with suppress(ray.exceptions.RayError):
                    if answer := self._begin(assignment, linked, found, self._patience(found)):
                        return answer
                logger.warning("%s is dead, frozen or busy, so it is replaced", tier)
                ray.kill(found)  # this is not the linked job's fault, so it does not count as an attempt
            if tier:
                actor = tiers.start_tier(tier, labels, warm_up=job.uses_kernels)
            else:
                cpus = min(job.cpus, max(node["Resources"].get("CPU", 0) for node in self._nodes))
                name = f"{linked.id} of {self._claim.run_id} ({self._claim.lease}.{assignment.number})"
                session = LinkedJobActor.options(name=name, num_cpus=cpus, label_selector=labels)  # type: ignore[attr-defined]
                actor = session.remote(f"session {linked.id}", job.uses_kernels)
            return self._begin(assignment, linked, actor, START_SEC) or m.Failed(
                assignment, "it was ended as it started"
            )
        except Exception as error:
            return m.Failed(assignment, f"it did not start: {_reason(error)}")

    def _patience(self, tier: Any) -> float:
        """A tier that is up answers at once, but one that is still starting may take long."""
        return _ANSWER_SEC if tiers.is_up(tier) else START_SEC

    def _begin(
        self, assignment: m.Assignment, linked: LinkedJobSettings, actor: Any, timeout_sec: float
    ) -> m.Event | None:
        """Brief the actor and return its answer, which is None if it is still busy for another master."""
        claim, job = self._claim, self._claim.job
        with self._lock:
            if assignment not in self._tiers:
                return m.Tick(check_timeouts=False)
            self._actors[assignment] = actor
        beat_sec = min(job.heartbeat_timeout_sec / 4 or 1, 0.25 if job.item_counter_interval else 5)
        must_see = ((claim.folder.store, MARKER),) * claim.folder.settings.writes_store(job)
        must_see += ((claim.folder.input, ""),) * (job.works_on_items and claim.folder.needs_input)
        log = claim.folder.path, self._is_service
        briefing = Briefing(claim.run_id, claim.lease, assignment, self._master, beat_sec, must_see, log)
        answer: m.Event | None = ray.get(actor.begin.remote(briefing, linked.id), timeout=timeout_sec)
        return answer

    def send(self, assignment: m.Assignment, index: int, chunk: Chunk, title: str) -> None:
        call = self._actors[assignment].work.options(name=title).remote(assignment, index, chunk.task).future()
        self._calls.add(call)
        call.add_done_callback(partial(self._answered, assignment))

    def _answered(self, assignment: m.Assignment, call: Future[Any]) -> None:
        self._calls.discard(call)
        error = call.exception()
        self._post(m.Failed(assignment, _reason(error)) if error else call.result())

    def release(self, assignment: m.Assignment, kill: bool) -> None:
        with self._lock:
            tier, actor = self._tiers.pop(assignment, None), self._actors.pop(assignment, None)
        if actor and tier and not kill:
            actor.end.options(enable_task_events=False).remote(self._claim.run_id, assignment)
            self._warm[tier] = actor
        elif actor:
            ray.kill(actor)

    def settle(self) -> None:
        """End the listeners, and give killed actors a moment to die, as `ray.kill` returns before they have."""
        for listener in self._listeners.values():
            ray.kill(listener)
        wait(list(self._calls), _SETTLE_SEC)

    def observe(self, report: Report) -> None:
        metrics.observe(self._claim.job_name, report["linked_jobs"])


def _reason(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.RayActorError):
        return "its process died, or its node was lost"
    return describe(error)
