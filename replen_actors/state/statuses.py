"""A run as users see it. This module imports nothing, so the thin client can use it."""

from typing import Any

Run = dict[str, Any]


def is_over(run: Run) -> bool:
    return run["status"] in ("finished", "error", "timed_out", "cancelled")
