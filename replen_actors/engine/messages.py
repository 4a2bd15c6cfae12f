"""What goes into the run state machine, and what comes out of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from replen_actors.base.tasks import Stage
from replen_actors.errors import InputError, StartOver, describe
from replen_actors.state.outcome import Outcome
from replen_actors.state.statuses import Status

NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Assignment:
    """One linked job's time on one actor. Whatever is heard from an ended assignment is ignored."""

    linked_job: int
    number: int


# Events


@dataclass(frozen=True)
class Planned:
    stage: Stage
    finished: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Started:
    assignment: Assignment
    node: str
    pid: int


@dataclass(frozen=True)
class Heartbeat:
    assignment: Assignment
    chunk: int | None
    items_done: int
    steps: int
    """Rises whenever the work moves."""


@dataclass(frozen=True)
class ChunkDone:
    assignment: Assignment
    chunk: int
    result: Any


@dataclass(frozen=True)
class Failed:
    assignment: Assignment
    why: str
    bad_input: bool = False
    starts_over: bool = False

    @classmethod
    def of(cls, assignment: Assignment, error: BaseException) -> "Failed":
        return cls(assignment, describe(error), isinstance(error, InputError), isinstance(error, StartOver))


@dataclass(frozen=True)
class Tick:
    check_timeouts: bool


@dataclass(frozen=True)
class Ended:
    outcome: Outcome


Event = Planned | Started | Heartbeat | ChunkDone | Failed | Tick | Ended
Post = Callable[[Event], None]
"""Hands an event to the runner. Any thread may call it."""


# Instructions


@dataclass(frozen=True)
class Launch:
    assignment: Assignment


@dataclass(frozen=True)
class Send:
    assignment: Assignment
    chunk: int


@dataclass(frozen=True)
class Keep:
    chunk: int
    result: Any


@dataclass(frozen=True)
class Release:
    assignment: Assignment
    kill: bool


@dataclass(frozen=True)
class LogAttempt:
    linked_job: str
    attempt: int
    status: Status
    message: str


@dataclass(frozen=True)
class NextStage:
    pass


Instruction = Launch | Send | Keep | Release | LogAttempt | NextStage
