"""The unit of work that a linked job is handed."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

Progress = Callable[[int], None]
"""Told how many of the task's items are done. Every call also says that the task is not stuck."""


class Task(Protocol):
    """A frozen dataclass whose `repr` says all that its result depends on.

    Its result is recorded as JSON, by the return annotation of `run`, so that a run can be resumed.
    """

    def run(self, progress: Progress) -> Any: ...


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


T = TypeVar("T")
Plan = Generator[Stage, list[Any], T]
