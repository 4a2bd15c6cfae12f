"""What goes into the run state machine, and what comes out of it."""

from dataclasses import dataclass
from typing import Any

from replen_actors.base.tasks import Stage
from replen_actors.errors import InputError, StartOver, describe
from replen_actors.state.outcome import Outcome

NODE_LABEL = "ray.io/node-id"


@dataclass(frozen=True)
class Turn:
    """One linked job's time on one actor. Whatever is heard from an ended turn is ignored."""

    linked_job: int
    number: int


# Events


@dataclass(frozen=True)
class Planned:
    stage: Stage
    finished: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Started:
    turn: Turn
    node: str
    pid: int


@dataclass(frozen=True)
class Heartbeat:
    turn: Turn
    chunk: int | None
    items_done: int
    steps: int
    """Rises whenever the work moves."""


@dataclass(frozen=True)
class ChunkDone:
    turn: Turn
    chunk: int
    result: Any


@dataclass(frozen=True)
class Failed:
    turn: Turn
    why: str
    bad_input: bool = False
    starts_over: bool = False

    @classmethod
    def of(cls, turn: Turn, error: BaseException) -> "Failed":
        return cls(turn, describe(error), isinstance(error, InputError), isinstance(error, StartOver))


@dataclass(frozen=True)
class Tick:
    check_timeouts: bool


@dataclass(frozen=True)
class Ended:
    outcome: Outcome


Event = Planned | Started | Heartbeat | ChunkDone | Failed | Tick | Ended


# Instructions


@dataclass(frozen=True)
class Launch:
    turn: Turn


@dataclass(frozen=True)
class Send:
    turn: Turn
    chunk: int


@dataclass(frozen=True)
class Keep:
    chunk: int
    result: Any


@dataclass(frozen=True)
class Release:
    turn: Turn
    kill: bool


@dataclass(frozen=True)
class LogAttempt:
    linked_job: str
    attempt: int
    status: str
    message: str


@dataclass(frozen=True)
class NextStage:
    pass


Instruction = Launch | Send | Keep | Release | LogAttempt | NextStage
