"""The settings of each kind of activity."""

from typing import Literal

from pydantic import Field

from replen_actors.settings.base import Call, Section

RECALCULATE = "recalculate"
"""The built-in kind, and the job of the runs that serve it."""
_FOR_BUILT_IN = {"max_attempts", "max_queued"}


class Activity(Section):
    """`[activities.NAME]`: the function that handles one kind of activity, and its limits."""

    call: Call | None = None
    workers: int = Field(default=1, ge=1, le=256)
    drain: Literal["always", "job"] = "always"
    max_attempts: int = Field(default=3, ge=1, le=1_000_000)
    lease_sec: float = Field(default=30, ge=1)
    timeout_min: float = Field(default=15, ge=0)
    max_queued: int = Field(default=100_000, ge=1)


def with_built_in(activities: dict[str, Activity]) -> dict[str, Activity]:
    """Check the kinds of activity, and add `recalculate` if the file does not mention it."""
    for name, activity in activities.items():
        if name != RECALCULATE and not activity.call:
            raise ValueError(f'{name} needs call = "module:function"')
        if name == RECALCULATE and (given := activity.model_fields_set - _FOR_BUILT_IN):
            raise ValueError(f"{name} is built in, and takes max_attempts and max_queued but no {min(given)}")
    return {RECALCULATE: Activity()} | activities
