"""What goes into the run state machine, and what comes out of it."""

from dataclasses import dataclass
from typing import Any

from replen_actors.base.tasks import Task
from replen_actors.errors import InputError, StartOver, describe

NODE_LABEL = "ray.io/node-id"


def storable(text: str) -> str:
    """A message without what a database or a JSON reader refuses: NUL, or half a surrogate pair."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Chunk:
    task: Task
    owner: int | None = None
    """The linked job whose range it is in. Without one, whoever is free takes it."""
    items: int = 0
    rows: int = 0
    label: str = ""


@dataclass(frozen=True)
class Stage:
    name: str
    chunks: tuple[Chunk, ...]
    filters: tuple[str, ...] | None = None
    """For the stage that works through the items: each linked job's range."""


@dataclass(frozen=True)
class Turn:
    """One linked job's time on one actor. Whatever is heard from an ended turn is ignored."""

    linked_job: int
    number: int


@dataclass(frozen=True)
class Outcome:
    status: str
    error: str | None = None
    cause: str | None = None

    @classmethod
    def timed_out(cls, timeout_min: float, cause: str | None = None) -> "Outcome":
        return cls("timed_out", f"The run passed its timeout_min of {timeout_min:g}.", cause)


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
