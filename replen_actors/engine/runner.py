"""Joins a run's plan and state machine to the database and to the actors."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, Protocol, get_type_hints

from pydantic import TypeAdapter

from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Chunk, Plan, Stage
from replen_actors.base.version import code_version
from replen_actors.engine import messages as m
from replen_actors.engine.after_run import tidy_up
from replen_actors.engine.context import Context, linked_jobs_of
from replen_actors.engine.machine import RunMachine
from replen_actors.errors import DamagedFile, DamagedState, ReplenError, StartOver, describe
from replen_actors.queue import slots
from replen_actors.queue.manager import START_SEC, Claim
from replen_actors.settings.jobs import LinkedJobSettings
from replen_actors.settings.users import BUILT_IN
from replen_actors.state.database import Database, DatabaseDown
from replen_actors.state.lease import LeaseLost
from replen_actors.state.outcome import Outcome, cause_of, storable
from replen_actors.state.records import Attempt, Report
from replen_actors.state.statuses import INPUT_CAUSES, Cause, Status
from replen_actors.store.catalog import Catalog
from replen_actors.store.clean_up import forget_old_runs

logger = logging.getLogger(__name__)
REPORT_SEC = 0.25
_IDLE_SEC = 0.05


class WorkerPool(Protocol):
    """The actors of a run's linked jobs, on Ray or in a test's process. They answer through `Runner.post`."""

    cpus: float

    def tier_group(self, linked: LinkedJobSettings) -> str | None: ...
    def offer(self, assignment: m.Assignment, linked: LinkedJobSettings) -> None: ...
    def start(self, assignment: m.Assignment, linked: LinkedJobSettings, tier: str | None) -> None: ...
    def send(self, assignment: m.Assignment, index: int, chunk: Chunk, title: str) -> None: ...
    def release(self, assignment: m.Assignment, kill: bool) -> None: ...
    def settle(self) -> None: ...
    def observe(self, report: Report) -> None: ...


@cache
def _result_type(task_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(task_type.run)["return"])  # type: ignore[attr-defined]


class Runner:
    """Carries out one run under one lease. A master makes one for each claim, and calls `run`.

    Only the thread that calls `run` changes the state machine; others hand it events with `post`. Every write checks
    the lease, so a master that has been replaced changes nothing. Each chunk's result is recorded under a hash of its
    task and of Replen's code, which lets a later master skip it.
    """

    def __init__(
        self,
        claim: Claim,
        database: Database,
        plan_of: Callable[[Context], Plan[None]],
        pool_for: Callable[[m.Post], WorkerPool],
        master: dict[str, Any],
    ) -> None:
        self._claim, self._lease, self._master = claim, claim.lease_in(database), master
        self._events: SimpleQueue[tuple[m.Event, float]] = SimpleQueue()
        self._pool = pool_for(self.post)
        job = claim.job
        self._linked = tuple(
            each.model_copy(update={"user": (each.user or job.user or BUILT_IN) if job.is_started_by_users else None})
            for each in linked_jobs_of(claim, self._pool.cpus, master["node"])
        )
        self._machine = RunMachine(claim.job, self._linked, claim.started_at)
        self._machine.timeline.resume(claim.report.get("timeline", {}))
        catalog = Catalog(database, Storage(claim.folder.store))
        self._context = Context(claim, self._lease, catalog, self._linked, time.time)
        self._plan = plan_of(self._context)
        self._without_slot: list[m.Assignment] = []
        self._asked_for_slot: set[m.Assignment] = set()
        self._saved_results: dict[str, str] = {}
        self._unrecorded: dict[str, str] = {}
        self._fingerprints: list[str] = []
        self._results: list[Any] = []
        self._damage: DamagedFile | None = None
        self._attempts: list[Attempt] = []
        self._resumed_chunks = 0
        self._stage_seconds: dict[str, float] = {}
        self._stage_began = time.time()
        self._over = threading.Event()

    def post(self, event: m.Event) -> None:
        self._events.put((event, time.time()))

    def run(self) -> None:
        """Returns when the run's end is recorded. If that fails it raises, and another master takes the run over."""
        threading.Thread(target=self._keep_lease, name="lease", daemon=True).start()
        try:
            try:
                self._loop()
            except (LeaseLost, DatabaseDown, StartOver):
                raise
            except Exception as error:
                if not isinstance(error, ReplenError):
                    logger.exception("The master met an unexpected error")
                self._handle(m.Ended(Outcome(Status.ERROR, describe(error), cause_of(error))), time.time())
            self._finish()
        finally:
            self._over.set()
            self._plan.close()  # it may hold a source's snapshot
            for linked in self._machine.linked:
                if linked.assignment:
                    self._pool.release(linked.assignment, kill=linked.chunk is not None)

    def _loop(self) -> None:
        job = self._claim.job
        since = self._context.clock() - job.reuses_chunks_for_sec
        self._saved_results = self._lease.finished_chunks(self._claim.job_name, job.reuses_failed_run, since)
        self._advance(None)
        next_check, next_record = time.time() + job.check_interval_sec, time.time() + REPORT_SEC
        while self._machine.outcome is None:
            if self._without_slot:
                self._take_slots()
            try:
                self._handle(*self._events.get(timeout=_IDLE_SEC))
            except Empty:
                self._handle(m.Tick(check_timeouts=False), time.time())
            if time.time() >= next_record:
                self._record()
                next_record = time.time() + REPORT_SEC
            if time.time() >= next_check:
                # It queues behind the heartbeats that have arrived, so a busy master misses none.
                self.post(m.Tick(check_timeouts=True))
                next_check = time.time() + job.check_interval_sec

    def _handle(self, event: m.Event, now: float) -> None:
        if isinstance(event, m.Failed) and event.starts_over:
            raise StartOver(event.why)
        if isinstance(event, m.Started):
            name = self._linked[event.assignment.linked_job].id
            logger.info("Linked job %s started as process %d on node %.8s", name, event.pid, event.node)
        instructions = self._machine.handle(event, now)
        for instruction in instructions:
            self._follow(instruction, now)
        if m.NextStage() in instructions:
            self._advance(self._results)

    def _follow(self, instruction: m.Instruction, now: float) -> None:
        match instruction:
            case m.Launch(assignment):
                self._without_slot.append(assignment)
            case m.Send(assignment, index):
                stage = self._machine.stage
                title = f"{self._linked[assignment.linked_job].id} {stage.name} {stage.chunks[index].label}"
                self._pool.send(assignment, index, stage.chunks[index], title)
            case m.Keep(_, DamagedFile() as damage):
                self._damage = damage
            case m.Keep(index, result):
                self._results[index] = result
                if (fingerprint := self._fingerprints[index]) not in self._saved_results:
                    text = _result_type(type(self._machine.stage.chunks[index].task)).dump_json(result).decode()
                    self._saved_results[fingerprint] = self._unrecorded[fingerprint] = text
            case m.Release(assignment, kill):
                if assignment in self._without_slot:
                    self._without_slot.remove(assignment)
                self._pool.release(assignment, kill)
                if self._machine.outcome is None:  # once the run ends, its slots are deleted with its queue entry
                    slots.free(self._lease, self._linked[assignment.linked_job].id)
            case m.LogAttempt(name, attempt, status, message):
                level = logging.INFO if status == Status.FINISHED else logging.WARNING
                logger.log(level, "Linked job %s, attempt %d: %s: %s", name, attempt, status, message)
                self._attempts.append(
                    Attempt(linked_job=name, attempt=attempt, status=status, message=message, ended_at=now)
                )

    def _advance(self, results: list[Any] | None) -> None:
        """Send a stage's results to the plan and begin its next stage, or end the run if there is none."""
        self._charge_time(self._machine.stage.name)
        try:
            stage = next(self._plan) if results is None else self._answer(results)
            while not (stage.chunks or stage.filters or stage.starts_afresh):
                stage = self._plan.send([])
        except StopIteration:
            self._charge_time("committing")
            return self._handle(m.Ended(Outcome(Status.FINISHED)), time.time())
        if stage.starts_afresh:
            self._saved_results, self._unrecorded = {}, {}
            self._lease.forget_chunks()
        version = code_version()
        self._fingerprints = [hashlib.sha256(f"{version} {c.task!r}".encode()).hexdigest() for c in stage.chunks]
        found = {
            index: self._saved_results[each]
            for index, each in enumerate(self._fingerprints)
            if each in self._saved_results
        }
        self._results = [None] * len(stage.chunks)
        for index, text in found.items():
            self._results[index] = _result_type(type(stage.chunks[index].task)).validate_json(text)
        self._resumed_chunks += len(found)
        logger.info("Stage %s: %d of %d chunks are already done", stage.name, len(found), len(stage.chunks))
        self._charge_time("planning")
        return self._handle(m.Planned(stage, frozenset(found)), time.time())

    def _answer(self, results: list[Any]) -> Stage:
        """Give the plan a stage's results, or the damage that one of its chunks has met."""
        damage, self._damage = self._damage, None
        return self._plan.throw(damage) if damage else self._plan.send(results)

    def _charge_time(self, name: str) -> None:
        """Add the time since the last call to the seconds of the stage with this name."""
        began, self._stage_began = self._stage_began, time.time()
        self._stage_seconds[name] = round(self._stage_seconds.get(name, 0) + self._stage_began - began, 3)

    def _take_slots(self) -> None:
        """Ask for slots for the new assignments, and start the actors of those that have been granted one."""
        job, waiting = self._claim.job, {each: self._linked[each.linked_job] for each in self._without_slot}
        new = {assignment: linked for assignment, linked in waiting.items() if assignment not in self._asked_for_slot}
        requests = [
            slots.Request(each.id, job.cpus, job.launch, each.user, self._pool.tier_group(each))
            for each in new.values()
        ]
        granted = slots.take(self._lease, requests, self._pool.cpus, self._claim.folder.settings, time.time())
        self._asked_for_slot = set(waiting)
        for assignment, linked in waiting.items():
            if linked.id in granted:
                self._without_slot.remove(assignment)
                self._pool.start(assignment, linked, granted[linked.id])
            elif assignment in new and linked.user:
                self._pool.offer(assignment, linked)

    def _record(self) -> None:
        """Write the results and attempts that have gathered. The last attempts are written with the run's end."""
        if self._unrecorded and (self._machine.outcome is None or self._machine.outcome.status != Status.FINISHED):
            self._lease.record_chunks(self._unrecorded)
            self._unrecorded = {}
        if self._attempts and self._machine.outcome is None:
            self._lease.log_attempts(self._attempts)
            self._attempts = []

    def _finish(self) -> None:
        outcome = self._machine.outcome
        assert outcome
        self._pool.settle()
        if outcome.status == Status.FINISHED or outcome.cause in (*INPUT_CAUSES, Cause.DISK_FULL):
            self._lease.forget_chunks()
        else:
            self._record()
        job = self._claim.job
        if job.holds_store_to_end and self._claim.folder.settings.writes_store(job):
            try:
                tidy_up(self._context)
            except (OSError, DamagedState) as error:
                self._context.warnings.append(f"Clean-up failed, and is left to the next run: {error}")
            self._charge_time("tidying")
        else:
            with self._lease.write() as connection:
                forget_old_runs(connection, self._claim.folder.settings.keep_days, self._context.clock())
        report = self._report()
        self._pool.observe(report)
        self._lease.finish(outcome, report, self._attempts, time.time())

    def _report(self) -> Report:
        machine, context = self._machine, self._context
        takeovers = self._claim.report.get("takeovers", [])
        warnings = [*(f"{why}, so the run was resumed." for why in takeovers), *context.warnings]
        chunks = len(machine.stage.chunks)
        return {
            "work_date": context.work_date,
            "warnings": [storable(warning) for warning in warnings],
            "linked_jobs": machine.describe(time.time()),
            "timeline": machine.timeline.describe(time.time()),
            "stage": {"name": machine.stage.name, "chunks_done": chunks - machine.chunks_left, "chunks": chunks},
            "summary": dict(context.summary),
            "stage_seconds": dict(self._stage_seconds),
            "resumed_chunks": self._resumed_chunks,
            "master": self._master,
            "takeovers": takeovers,
        }

    def _keep_lease(self) -> None:
        """Renew the lease and save the report until the run is over. This is also how a cancel is noticed."""
        # Even with no timeout the lease must end, or a run on a machine that is lost would hold its job for good.
        lease_sec = self._claim.job.heartbeat_timeout_sec or START_SEC
        while True:
            report = self._report()
            try:
                with suppress(DatabaseDown):  # the lease outlasts a short outage
                    if self._lease.renew(time.time() + lease_sec, report):
                        self.post(m.Ended(Outcome(Status.CANCELLED)))
            except LeaseLost:
                if not self._machine.outcome:
                    logger.warning("The master lost its lease, so it stops")
                return self.post(m.Ended(Outcome(Status.CANCELLED)))
            self._pool.observe(report)
            if self._over.wait(REPORT_SEC):
                return None
