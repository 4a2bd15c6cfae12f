"""The master's decisions, driven with made-up events and a made-up clock."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from replen_actors.base.tasks import Chunk, Stage
from replen_actors.engine import messages as m
from replen_actors.engine.machine import RunMachine
from replen_actors.settings.jobs import CalculateJob, LinkedJobSettings
from replen_actors.state.outcome import Outcome


def ranges(*chunks_per_linked_job):
    owners = [owner for owner, count in enumerate(chunks_per_linked_job) for _ in range(count)]
    return Stage(
        "calculating", tuple(Chunk(None, owner, 10, 100) for owner in owners), ("",) * len(chunks_per_linked_job)
    )


def machine_of(*linked, **job):
    return RunMachine(
        CalculateJob(**job), [LinkedJobSettings(id=f"j{n}", **each) for n, each in enumerate(linked)], started_at=0
    )


def started(machine, stage, now=0):
    """Plan the stage and start every linked job. Returns the chunks that were sent."""
    launches = machine.handle(m.Planned(stage), now)
    return [sent for launch in launches for sent in machine.handle(m.Started(launch.assignment, "node", 1), now)]


def kinds(instructions):
    return [type(each) for each in instructions]


def finish(machine, sent, now=1):
    return machine.handle(m.ChunkDone(sent.assignment, sent.chunk, None), now)


def test_a_linked_job_that_runs_dry_takes_from_the_busiest():
    machine = machine_of({}, {}, {})
    first, *_ = started(machine, ranges(1, 2, 4))
    assert finish(machine, first)[1:] == [m.Send(first.assignment, 4)]
    assert [each["items_total"] for each in machine.describe(1)] == [20, 20, 30]


def test_manual_weights_turn_top_picking_off():
    machine = machine_of({"weight": 1}, {"weight": 3})
    first, _ = started(machine, ranges(1, 3))
    assert kinds(finish(machine, first)) == [m.Keep]
    assert [each["share_percent"] for each in machine.describe(1)] == [25, 75]


def test_top_picking_leaves_pinned_work_where_it_is():
    machine = machine_of({}, {"node_labels": {"size": "big"}})
    first, _ = started(machine, ranges(1, 3))
    assert kinds(finish(machine, first)) == [m.Keep]


def test_silence_ends_an_attempt_and_its_late_result_is_ignored():
    machine = machine_of({}, heartbeat_timeout_sec=5)
    (sent,) = started(machine, ranges(1))
    assert machine.handle(m.Tick(True), 5) == []
    assert m.Release(sent.assignment, kill=True) in machine.handle(m.Tick(True), 5.1)
    assert finish(machine, sent, 5.2) == []
    assert machine.handle(m.Tick(False), 6) == [m.Launch(m.Assignment(0, 2))]


def test_heartbeats_without_progress_are_a_stall():
    machine = machine_of({}, stall_timeout_min=1, max_attempts=1)
    (sent,) = started(machine, ranges(1))
    for now, steps in ((50, 1), (100, 1)):
        machine.handle(m.Heartbeat(sent.assignment, sent.chunk, 4, steps), now)
        assert machine.handle(m.Tick(True), now) == []
    assert machine.describe(100)[0]["items_done"] == 4
    machine.handle(m.Tick(True), 111)
    assert (machine.outcome.status, "no progress" in machine.outcome.error) == ("timed_out", True)


def test_zero_means_never():
    machine = machine_of({}, heartbeat_timeout_sec=0, stall_timeout_min=0)
    started(machine, ranges(1))
    assert machine.handle(m.Tick(True), 1e9) == []


def test_a_timeout_starts_when_the_linked_job_runs():
    machine = machine_of({"timeout_min": 1}, heartbeat_timeout_sec=0)
    (launch,) = machine.handle(m.Planned(ranges(1)), 0)
    assert machine.handle(m.Tick(True), 500) == []
    machine.handle(m.Started(launch.assignment, "node", 1), 500)
    assert machine.handle(m.Tick(True), 559) == []
    assert m.Release in kinds(machine.handle(m.Tick(True), 561))


def test_the_delay_grows_and_attempts_run_out():
    machine, now, delays = machine_of({}, max_attempts=4), 0, []
    (launch,) = machine.handle(m.Planned(ranges(1)), now)
    while machine.handle(m.Failed(launch.assignment, "boom"), now) and not machine.outcome:
        failed_at = now
        while not (launched := machine.handle(m.Tick(False), now)):
            now += 0.125
        (launch,), delays = launched, [*delays, now - failed_at]
    assert delays == [0.25, 0.5, 1]
    assert machine.outcome == Outcome("error", "Linked job j0 gave up after 4 attempts: boom")


def test_bad_input_is_not_retried():
    machine = machine_of({})
    (sent,) = started(machine, ranges(2))
    machine.handle(m.Failed(sent.assignment, "row 3", "bad_input"), 1)
    assert machine.outcome == Outcome("error", "row 3", "bad_input")


def test_a_stop_between_two_stages_is_blamed_on_no_linked_job():
    machine = machine_of({}, {})
    (sent,) = started(machine, Stage("checking keys", (Chunk(None),)))
    finish(machine, sent)
    logged, _ = machine.handle(m.Ended(Outcome("error", "A file is missing.", "doubtful_input")), 2)
    assert (logged.status, logged.message) == ("finished", "done")
    shown = [(each["status"], each["message"]) for each in machine.describe(2)]
    assert shown == [("finished", "done"), ("cancelled", "not started")]


class AnyOrderOfEvents(RuleBasedStateMachine):
    """A cluster with few slots, whose actors may die, fall silent, and answer late or twice."""

    @initialize(
        counts=st.lists(st.integers(0, 4), min_size=1, max_size=4),
        loads=st.integers(1, 4),
        slots=st.integers(1, 3),
        top_picking=st.booleans(),
        max_attempts=st.sampled_from([2, 1000]),
        resumed=st.frozensets(st.integers(0, 15)),
    )
    def begin(self, counts, loads, slots, top_picking, max_attempts, resumed):
        self.machine = machine_of(*({} for _ in counts), top_picking=top_picking, max_attempts=max_attempts)
        shared = tuple(Chunk(None) for _ in range(loads))
        self.stages = [Stage("loading", shared), ranges(*counts), Stage("publishing", shared)]
        self.slots, self.resumed, self.now, self.items = slots, resumed, 0.0, 10 * sum(counts)
        self.waiting, self.running, self.ever_sent, self.published = [], {}, [], 0
        self.next_stage()

    def next_stage(self):
        if not self.stages:
            self.published += 1
            return self.handle(m.Ended(Outcome("finished")))
        self.stage = self.stages.pop(0)
        finished = self.resumed & set(range(len(self.stage.chunks)))
        self.kept, self.ever_sent = Counter(finished), [s for s in self.ever_sent if s.assignment not in self.running]
        return self.handle(m.Planned(self.stage, finished))

    def handle(self, event):
        instructions = self.machine.handle(event, self.now)
        for instruction in instructions:
            match instruction:
                case m.Launch(assignment):
                    assert assignment.linked_job not in [other.linked_job for other in [*self.waiting, *self.running]]
                    self.waiting.append(assignment)
                case m.Send(assignment, chunk):
                    assert (
                        self.running[assignment] is None and chunk not in self.running.values() and not self.kept[chunk]
                    )
                    self.running[assignment] = chunk
                    self.ever_sent.append(instruction)
                case m.Keep(chunk, assignment):
                    assert self.running[assignment] == chunk
                    self.running[assignment] = None
                    self.kept[chunk] += 1
                case m.Release(assignment, _) if assignment in self.waiting:
                    self.waiting.remove(assignment)
                case m.Release(assignment, kill):
                    assert self.running.pop(assignment) is None or kill
        if m.NextStage() in instructions:
            assert self.kept == Counter(range(len(self.stage.chunks)))
            self.next_stage()

    @precondition(lambda self: self.waiting and len(self.running) < self.slots)
    @rule()
    def start(self):
        self.running[assignment := self.waiting.pop(0)] = None
        self.handle(m.Started(assignment, "node", 1))

    @precondition(lambda self: self.ever_sent)
    @rule(back=st.integers(1, 4))
    def answer(self, back):
        sent = self.ever_sent[-min(back, len(self.ever_sent))]
        self.handle(m.ChunkDone(sent.assignment, sent.chunk, sent.assignment))

    @precondition(lambda self: self.ever_sent)
    @rule(data=st.data(), dies=st.booleans())
    def beat_or_die(self, data, dies):
        sent = data.draw(st.sampled_from(self.ever_sent))
        self.handle(
            m.Failed(sent.assignment, "died") if dies else m.Heartbeat(sent.assignment, sent.chunk, 5, int(self.now))
        )

    @rule(seconds=st.sampled_from([0.1, 1, 31]))
    def time_passes(self, seconds):
        self.now += seconds
        self.handle(m.Tick(True))

    @invariant()
    def no_item_counts_twice(self):
        linked = self.machine.describe(self.now)
        assert all(0 <= each["items_done"] <= each["items_total"] for each in linked)
        assert sum(each["items_total"] for each in linked) in (0, self.items)

    def teardown(self):
        """Once the faults stop, the run either has given up or publishes every item exactly once."""
        if not hasattr(self, "machine"):
            return
        for _ in range(200):
            self.now += 30
            self.handle(m.Tick(False))
            while self.waiting and len(self.running) < self.slots:
                self.start()
            for assignment, chunk in list(self.running.items()):
                if chunk is not None:
                    self.handle(m.ChunkDone(assignment, chunk, assignment))
            if self.machine.outcome:
                break
        assert not self.running and not self.waiting
        if self.machine.outcome.status == "finished":
            assert self.published == 1
            assert sum(each["items_done"] for each in self.machine.describe(self.now)) == self.items
        else:
            assert self.published == 0 and "gave up after 2 attempts" in self.machine.outcome.error


TestAnyOrderOfEvents = AnyOrderOfEvents.TestCase
TestAnyOrderOfEvents.settings = settings(derandomize=True, max_examples=200, deadline=None, database=None)
