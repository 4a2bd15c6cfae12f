"""The errors that users see as a message, never as a traceback."""

from collections.abc import Iterable


class ReplenError(Exception):
    """Something went wrong that the message explains in full."""


class InputError(ReplenError, ValueError):
    """Bad input or settings. Trying again cannot help, so it is never retried."""


class DoubtfulInput(InputError):
    """The input looks like an accident. A person can accept it, and run again."""


class NotFound(InputError):
    """What was asked for by name does not exist."""


class StartOver(ReplenError):
    """What the master holds for the run is of no more use, so only a new master can try again."""


class DiskFull(ReplenError):
    """A file cannot be written for lack of space. Trying again at once cannot help, so the run ends."""


class DamagedFile(ReplenError):
    """A file of the store is missing, or is not as it was written. `path` is relative to the store."""

    def __init__(self, path: str, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return (
            f"{self.fault} `replen run` makes the current tables anew from the input, "
            "and `replen restore` brings back a backup."
        )


class DamagedState(ReplenError):
    """The state database is not as it was written. Nothing can rebuild it."""

    def __str__(self) -> str:
        return (
            f"The state database is damaged: {self.args[0]}. `replen restore` brings back a backup. "
            "To start afresh from the input instead, move the store and the state database away."
        )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest of the `known` names, or lists them."""
    from difflib import get_close_matches

    choices = sorted(known)
    if nearest := get_close_matches(name, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def describe(error: BaseException) -> str:
    """An error in one message, with its type unless it is one of ours."""
    return str(error) if isinstance(error, ReplenError) else f"{type(error).__name__}: {error}"
