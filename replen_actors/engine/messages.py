"""The events that go into `RunMachine`, and the instructions that come out of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from replen_actors.base.tasks import Stage
from replen_actors.errors import DamagedFile, StartOver, describe
from replen_actors.state.outcome import Outcome, cause_of
from replen_actors.state.statuses import Cause, Status

NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Assignment:
    """One linked job's time on one actor. Events from an assignment that has ended are ignored."""

    linked_job: int
    number: int


# Events


@dataclass(frozen=True)
class Planned:
    """The plan has yielded its next stage. `finished` are the chunks whose results are already recorded."""

    stage: Stage
    finished: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Started:
    """An actor has accepted the assignment, and is ready for chunks."""

    assignment: Assignment
    node: str
    pid: int


@dataclass(frozen=True)
class Heartbeat:
    """The actor is alive, and has got this far in its chunk."""

    assignment: Assignment
    chunk: int | None
    items_done: int
    steps: int
    """Rises whenever the work moves."""


@dataclass(frozen=True)
class ChunkDone:
    """A chunk's task has returned this result."""

    assignment: Assignment
    chunk: int
    result: Any


@dataclass(frozen=True)
class Failed:
    """The assignment failed. It is retried, unless one of the fields says otherwise."""

    assignment: Assignment
    why: str
    cause: Cause | None = None
    """The run ends, with this cause."""
    starts_over: bool = False
    """A new master takes the run."""
    damage: DamagedFile | None = None
    """The chunk counts as done, and the plan is told once its stage is over."""

    @classmethod
    def of(cls, assignment: Assignment, error: BaseException) -> "Failed":
        return cls(
            assignment,
            describe(error),
            cause=cause_of(error),
            starts_over=isinstance(error, StartOver),
            damage=error if isinstance(error, DamagedFile) else None,
        )


@dataclass(frozen=True)
class Tick:
    """Time has passed, so a retry may be due."""

    check_timeouts: bool


@dataclass(frozen=True)
class Ended:
    """Something outside the machine ends the run: its plan is complete or has raised, or it was cancelled."""

    outcome: Outcome


Event = Planned | Started | Heartbeat | ChunkDone | Failed | Tick | Ended
Post = Callable[[Event], None]
"""Hands an event to the runner. Any thread may call it."""


# Instructions


@dataclass(frozen=True)
class Launch:
    """Wait for a slot, and then start an actor for the assignment."""

    assignment: Assignment


@dataclass(frozen=True)
class Send:
    """Hand the chunk with this index to the assignment's actor."""

    assignment: Assignment
    chunk: int


@dataclass(frozen=True)
class Keep:
    """Record a chunk's result, for the plan and for resuming."""

    chunk: int
    result: Any


@dataclass(frozen=True)
class Release:
    """End the assignment and free its slot. `kill` also ends its actor, which may still be working."""

    assignment: Assignment
    kill: bool


@dataclass(frozen=True)
class LogAttempt:
    """Record how one attempt of a linked job ended."""

    linked_job: str
    attempt: int
    status: Status
    message: str


@dataclass(frozen=True)
class NextStage:
    """Every chunk is done, so send their results to the plan."""


Instruction = Launch | Send | Keep | Release | LogAttempt | NextStage
