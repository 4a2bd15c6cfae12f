"""The errors that users see as a message, never as a traceback."""

from collections.abc import Iterable


class ReplenError(Exception):
    """Something went wrong that the message explains in full."""


class InputError(ReplenError, ValueError):
    """Bad input or settings. Trying again cannot help, so it is never retried."""


class NotFound(InputError):
    """What was asked for by name does not exist."""


class StartOver(ReplenError):
    """What the master holds for the run is of no more use, so only a new master can try again."""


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
