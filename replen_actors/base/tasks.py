"""The unit of work that a linked job is handed."""

from collections.abc import Callable
from typing import Any, Protocol

Progress = Callable[[int], None]
"""Told how many of the task's items are done. Every call also says that the task is not stuck."""


class Task(Protocol):
    """A frozen dataclass whose `repr` says all that its result depends on.

    Its result is recorded as JSON, by the return annotation of `run`, so that a run can be resumed.
    """

    def run(self, progress: Progress) -> Any: ...
