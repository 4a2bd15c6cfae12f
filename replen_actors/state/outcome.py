"""How a run ended, in the form in which the state database keeps it."""

from dataclasses import dataclass

from replen_actors.errors import DiskFull, DoubtfulInput, InputError
from replen_actors.state.statuses import Cause, Status


def storable(text: str) -> str:
    """Escape the characters that a database or a JSON reader refuses: NUL, and half of a surrogate pair."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def cause_of(error: BaseException) -> Cause | None:
    """The cause of an error that trying again cannot help, or None for any other."""
    causes = {DoubtfulInput: Cause.DOUBTFUL_INPUT, InputError: Cause.BAD_INPUT, DiskFull: Cause.DISK_FULL}
    return next((cause for kind, cause in causes.items() if isinstance(error, kind)), None)


@dataclass(frozen=True)
class Outcome:
    """The final status of a run, and what went wrong if it failed."""

    status: Status
    error: str | None = None
    cause: Cause | None = None

    @classmethod
    def timed_out(cls, timeout_min: float, cause: Cause | None = None) -> "Outcome":
        return cls(Status.TIMED_OUT, f"The run passed its timeout_min of {timeout_min:g}.", cause)
