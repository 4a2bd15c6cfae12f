"""How a job describes its work to the engine: a plan yields stages of chunks, each with a task."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Progress = Callable[[int], None]
"""A task calls this with the number of its items that are done. Each call also shows that it is not stuck."""


class Task(Protocol):
    """The work of one chunk, which may run in another process and may be tried more than once.

    A task is a frozen dataclass whose `repr` shows everything that its result depends on. The result is stored as JSON,
    in the type that `run` is annotated to return, so that a resumed run need not repeat the task.
    """

    def run(self, progress: Progress) -> Any: ...


@dataclass(frozen=True)
class Chunk:
    """A task, with the sizes and the label by which its progress is shown."""

    task: Task
    owner: int | None = None
    """The linked job whose item range holds the chunk. If this is None, any free linked job takes it."""
    items: int = 0
    rows: int = 0
    label: str = ""


@dataclass(frozen=True)
class Stage:
    """Chunks that may run in parallel. The plan goes on only when all of them are done."""

    name: str
    chunks: tuple[Chunk, ...]
    filters: tuple[str, ...] | None = None
    """Each linked job's item range as a filter string, if this stage is split by item ranges."""
    starts_afresh: bool = False
    """Whether the recorded results of earlier chunks are forgotten, because they may name damaged files."""


T = TypeVar("T")
Plan = Generator[Stage, list[Any], T]
"""A generator that yields stages. For each it is sent the results of the tasks, in the order of the chunks."""
