"""The statuses of runs, queue entries and linked jobs. The thin client uses this module, so it imports no library."""

from enum import StrEnum


class Status(StrEnum):
    """Where a run, a queue entry, a linked job or an attempt stands. The values are stored, and are public."""

    READY = "ready"
    """Queued, and not yet looked at by a dispatcher."""
    WAITING = "waiting"
    """It cannot start yet: its time has not come, or something that it needs is taken."""
    ON_HOLD = "on_hold"
    """It does not start until someone releases it."""
    RUNNING = "running"
    FINISHED = "finished"
    ERROR = "error"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"


class Cause(StrEnum):
    """Why a run failed, where that decides its exit status or whether the next run reuses its chunks."""

    BAD_INPUT = "bad_input"
    DOUBTFUL_INPUT = "doubtful_input"
    """A guard stopped the run, and a person can accept the input."""
    DISK_FULL = "disk_full"
    INTERRUPTED = "interrupted"


INPUT_CAUSES = (Cause.BAD_INPUT, Cause.DOUBTFUL_INPUT)
ENDINGS = (Status.FINISHED, Status.ERROR, Status.TIMED_OUT, Status.CANCELLED)
