"""The master's decisions about which linked job does which chunk, and when to retry or give up."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from replen_actors.base.tasks import Stage
from replen_actors.engine import messages as m
from replen_actors.settings.jobs import DistributedJob, LinkedJobSettings
from replen_actors.state.outcome import Outcome, storable
from replen_actors.state.records import LinkedJobReport
from replen_actors.state.statuses import Status
from replen_actors.state.timeline import Timeline

FIRST_DELAY_SEC, LONGEST_DELAY_SEC = 0.25, 30


@dataclass
class LinkedJobState:
    """What the machine knows about one linked job.

    It is idle while it has no `assignment`. With one it waits for an actor, and it runs once `started_at` is set.
    """

    spec: LinkedJobSettings
    index: int
    filter: str = ""
    """Its range of items, as a filter string."""
    pending: deque[int] = field(default_factory=deque)
    """The indexes of its own chunks that have not been sent."""
    assignment: m.Assignment | None = None
    assignments: int = 0
    attempt: int = 1
    not_before: float = 0
    """When it may be launched again after a failed attempt."""
    started_at: float | None = None
    heard_at: float = 0
    moved_at: float = 0
    """When `steps` last rose, or it was sent a chunk. The stall timeout counts from here."""
    steps: int = 0
    chunk: int | None = None
    has_begun: bool = False
    """Whether it has been sent a chunk since the items were shared out."""
    items_total: int = 0
    items_done: int = 0
    items_in_chunk: int = 0
    rows_done: int = 0
    first_sent_at: float | None = None
    last_done_at: float | None = None
    node: str | None = None
    pid: int | None = None
    trouble: str = ""
    """Why its last attempt failed."""


class RunMachine:
    """The state of one run. `Runner` gives it each event with the time, and follows the instructions it returns.

    It does no I/O and reads no clock. A chunk is with at most one assignment at a time, and its result is kept once.
    Once `outcome` is set, every assignment has been released and further events change nothing.
    """

    def __init__(self, job: DistributedJob, linked_jobs: Sequence[LinkedJobSettings], started_at: float) -> None:
        self.linked = [LinkedJobState(spec, index) for index, spec in enumerate(linked_jobs)]
        self.stage = Stage("starting", ())
        self.outcome: Outcome | None = None
        self.timeline = Timeline([spec.id for spec in linked_jobs])
        self._job, self._started_at = job, started_at
        self._unfinished: set[int] = set()
        self._shared: deque[int] = deque()
        self._items_are_shared = False
        self._plan_has_failed = False
        """Whether the run ended between two stages, as when a guard stops it. No linked job is to blame then."""
        self._out: list[m.Instruction] = []
        is_even = len({spec.weight for spec in linked_jobs}) == 1 and not job.disable_balancing
        self._top_picking = is_even if job.top_picking is None else job.top_picking

    @property
    def chunks_left(self) -> int:
        return len(self._unfinished)

    def handle(self, event: m.Event, now: float) -> list[m.Instruction]:
        if self.outcome is None:
            self._apply(event, now)
        if self.outcome is None:
            self._hand_out(now)
        instructions, self._out = self._out, []
        return instructions

    def _apply(self, event: m.Event, now: float) -> None:
        match event:
            case m.Planned():
                self._begin(event)
            case m.Ended(outcome):
                self._plan_has_failed = outcome.status == Status.ERROR and not self._unfinished
                self._end(outcome, now)
            case m.Tick(check_timeouts):
                if check_timeouts:
                    self._check_timeouts(now)
            case _ if (linked := self.linked[event.assignment.linked_job]).assignment == event.assignment:
                linked.heard_at = max(linked.heard_at, now)
                self._hear_from(linked, event, now)

    def _hear_from(self, linked: LinkedJobState, event: m.Event, now: float) -> None:
        match event:
            case m.Started(_, node, pid):
                linked.started_at, linked.node, linked.pid = now, node, pid
            case m.Heartbeat(_, chunk, items_done, steps):
                if steps > linked.steps:
                    linked.steps, linked.moved_at = steps, now
                if chunk is not None and chunk == linked.chunk:
                    most = self.stage.chunks[chunk].items if self.stage.filters else items_done
                    linked.items_in_chunk = min(items_done, most)
            case m.ChunkDone(_, chunk, result) if chunk == linked.chunk:
                linked.chunk, linked.items_in_chunk = None, 0
                self.timeline.end(linked.spec.id, Status.FINISHED, now)
                if self.stage.filters:
                    linked.items_done += self.stage.chunks[chunk].items
                    linked.rows_done += self.stage.chunks[chunk].rows
                    linked.last_done_at = now
                self._unfinished.remove(chunk)
                self._out.append(m.Keep(chunk, result))
                if not self._unfinished:
                    self._out.append(m.NextStage())
            case m.Failed(assignment, damage=damage) if damage and linked.chunk is not None:
                self._hear_from(linked, m.ChunkDone(assignment, linked.chunk, damage), now)
            case m.Failed(_, why, cause):
                if cause:
                    linked.chunk = None  # nothing is wrong with the actor, so it is not killed
                    self.timeline.end(linked.spec.id, Status.ERROR, now)
                    self._end(Outcome(Status.ERROR, why, cause), now)
                else:
                    self._retry(linked, Status.ERROR, storable(why), now)

    def _begin(self, event: m.Planned) -> None:
        self.stage = stage = event.stage
        self._unfinished = set(range(len(stage.chunks))) - event.finished
        # A run may go through its items in several stages, and each counts them from the start.
        for linked in self.linked if stage.starts_afresh or stage.filters else ():
            linked.items_total = linked.items_done = linked.rows_done = 0
        if stage.filters:
            self._items_are_shared = True
            for linked, text in zip(self.linked, stage.filters, strict=True):
                linked.filter, linked.has_begun = text, False
        for index, chunk in enumerate(stage.chunks):
            if chunk.owner is not None:
                owner = self.linked[chunk.owner]
                owner.items_total += chunk.items
                owner.items_done += chunk.items * (index in event.finished)
            if index not in event.finished:
                self._queue_of(chunk.owner).append(index)
        if not self._unfinished:
            self._out.append(m.NextStage())

    def _queue_of(self, owner: int | None) -> deque[int]:
        return self._shared if owner is None else self.linked[owner].pending

    def _hand_out(self, now: float) -> None:
        """Give chunks to free actors, launch the linked jobs that have work, and release those in the way."""
        free = [linked for linked in self.linked if linked.started_at is not None and linked.chunk is None]
        for linked in free:
            if linked.assignment and (chunk := self._next_chunk(linked)) is not None:
                linked.chunk, linked.moved_at, linked.has_begun = chunk, now, True
                if self.stage.filters and linked.first_sent_at is None:
                    linked.first_sent_at = now
                self.timeline.begin(linked.spec.id, self.stage.name, self.stage.chunks[chunk].label, now)
                self._out.append(m.Send(linked.assignment, chunk))
        waiting = [linked for linked in self.linked if linked.assignment and linked.started_at is None]
        for linked in self.linked:
            if (
                linked.assignment is None
                and now >= linked.not_before
                and (linked.pending or len(self._shared) > len(waiting))
            ):
                linked.assignments += 1
                linked.assignment = m.Assignment(linked.index, linked.assignments)
                waiting.append(linked)
                self._out.append(m.Launch(linked.assignment))
        # An idle linked job keeps its actor for the next stage, unless another needs the slot.
        if self.stage.filters and any(linked.pending for linked in waiting):
            for linked in self.linked:
                if linked.assignment and linked.chunk is None and not linked.pending:
                    self._release(linked, kill=False)

    def _next_chunk(self, linked: LinkedJobState) -> int | None:
        """Its own next chunk, else a shared one, else with top picking one from the busiest linked job."""
        if line := linked.pending or self._shared:
            return line.popleft()
        if not self._top_picking:
            return None
        # A linked job that has not begun keeps one chunk, so that every linked job is started at least once.
        others = [
            other
            for other in self.linked
            if len(other.pending) > (not other.has_begun)
            and other.spec.node_labels.items() <= linked.spec.node_labels.items()
        ]
        if not others:
            return None
        busiest = max(others, key=lambda other: sum(self.stage.chunks[chunk].rows for chunk in other.pending))
        chunk = busiest.pending.popleft()
        busiest.items_total -= self.stage.chunks[chunk].items
        linked.items_total += self.stage.chunks[chunk].items
        return chunk

    def _check_timeouts(self, now: float) -> None:
        job = self._job
        if 0 < job.timeout_min * 60 < now - self._started_at:
            return self._end(Outcome.timed_out(job.timeout_min), now)
        for linked in self.linked:
            if linked.started_at is None or self.outcome:
                continue
            is_working = linked.chunk is not None
            can_stall = is_working and (job.reports_progress or not self.stage.filters)
            if 0 < job.heartbeat_timeout_sec < now - linked.heard_at:
                self._retry(linked, Status.TIMED_OUT, f"it sent no heartbeat for {job.heartbeat_timeout_sec:g} s", now)
            elif is_working and 0 < linked.spec.timeout_min * 60 < now - linked.started_at:
                self._retry(linked, Status.TIMED_OUT, f"it passed its timeout_min of {linked.spec.timeout_min:g}", now)
            elif can_stall and 0 < job.stall_timeout_min * 60 < now - linked.moved_at:
                self._retry(linked, Status.TIMED_OUT, f"it made no progress for {job.stall_timeout_min:g} min", now)
        return None

    def _retry(self, linked: LinkedJobState, status: Status, why: str, now: float) -> None:
        """End a failed attempt. Its chunk is tried again after a growing delay, unless that was the last attempt."""
        if linked.chunk is not None:
            owner = self.stage.chunks[linked.chunk].owner
            self._queue_of(None if owner is None else linked.index).appendleft(linked.chunk)
        self._out.append(m.LogAttempt(linked.spec.id, linked.attempt, status, why))
        self.timeline.end(linked.spec.id, status, now)
        self._release(linked, kill=True)
        linked.trouble = why
        if linked.attempt >= self._job.max_attempts:
            tries = f"{linked.attempt} attempt{'s' * (linked.attempt > 1)}"
            self._end(Outcome(status, f"Linked job {linked.spec.id} gave up after {tries}: {why}"), now, linked)
        else:
            linked.not_before = now + min(FIRST_DELAY_SEC * 2 ** min(linked.attempt - 1, 10), LONGEST_DELAY_SEC)
            linked.attempt += 1

    def _release(self, linked: LinkedJobState, kill: bool) -> None:
        if linked.assignment:
            self._out.append(m.Release(linked.assignment, kill))
        linked.assignment = linked.started_at = linked.chunk = None
        linked.items_in_chunk = linked.steps = 0

    def _end(self, outcome: Outcome, now: float, culprit: LinkedJobState | None = None) -> None:
        for linked in self.linked:
            if linked.assignments and linked is not culprit:
                status = Status.FINISHED if self._has_finished(linked) else outcome.status
                self._out.append(m.LogAttempt(linked.spec.id, linked.attempt, status, self._message(linked)))
            if linked.chunk is not None:
                linked.pending.appendleft(linked.chunk)
            self.timeline.end(linked.spec.id, Status.CANCELLED, now)
            self._release(linked, kill=linked.chunk is not None)
        self.outcome = outcome

    def _has_finished(self, linked: LinkedJobState) -> bool:
        """Whether the linked job has finished its whole range of items, or all that a failed plan gave it."""
        if self._plan_has_failed and linked.assignments:
            return True
        return (
            self._items_are_shared
            and linked.items_done == linked.items_total
            and not linked.pending
            and linked.chunk is None
        )

    def _message(self, linked: LinkedJobState) -> str:
        if linked.trouble and linked.assignment is None and linked.pending:
            return linked.trouble
        if self._plan_has_failed and not self._has_finished(linked):
            return "not started"
        if self._items_are_shared and self._job.works_on_items:
            return f"{linked.items_done + linked.items_in_chunk:,} of {linked.items_total:,} items"
        if linked.chunk is not None and not self.stage.filters:
            rows = f": {linked.items_in_chunk:,} rows" * bool(linked.items_in_chunk)
            return f"{self.stage.name} {self.stage.chunks[linked.chunk].label}{rows}"
        is_done = self._has_finished(linked) or (self.outcome and self.outcome.status == Status.FINISHED)
        return "done" if is_done else self.stage.name

    def describe(self, now: float) -> list[LinkedJobReport]:
        """The linked jobs as users see them."""
        total_weight = sum(linked.spec.weight for linked in self.linked)

        def status(linked: LinkedJobState) -> Status:
            if self._has_finished(linked):
                return Status.FINISHED
            if self.outcome:
                return Status.CANCELLED if self._plan_has_failed else self.outcome.status
            return Status.WAITING if linked.started_at is None else Status.RUNNING

        return [
            {
                "id": linked.spec.id,
                "status": status(linked),
                "weight": int(weight) if (weight := float(linked.spec.weight)).is_integer() else weight,
                "share_percent": round(100 * linked.spec.weight / total_weight, 2),
                "filter": linked.filter,
                "items_done": min(linked.items_done + linked.items_in_chunk, linked.items_total),
                "items_total": linked.items_total,
                "attempts": linked.attempt,
                "user": linked.spec.user,
                "node": linked.node,
                "pid": linked.pid,
                "message": self._message(linked),
                "rows_done": linked.rows_done,
                "seconds": round(linked.last_done_at - linked.first_sent_at, 3)
                if linked.last_done_at and linked.first_sent_at
                else 0,
                "heartbeat_age_sec": None if linked.started_at is None else round(max(now - linked.heard_at, 0), 2),
            }
            for linked in self.linked
        ]
