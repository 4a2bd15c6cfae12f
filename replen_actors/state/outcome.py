"""How a run ended, in the form in which the state database keeps it."""

from dataclasses import dataclass


def storable(text: str) -> str:
    """A message without what a database or a JSON reader refuses: NUL, or half a surrogate pair."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Outcome:
    status: str
    error: str | None = None
    cause: str | None = None

    @classmethod
    def timed_out(cls, timeout_min: float, cause: str | None = None) -> "Outcome":
        return cls("timed_out", f"The run passed its timeout_min of {timeout_min:g}.", cause)
