"""Log why runs and linked jobs wait, without repeating it at every poll."""

import logging

Wait = tuple[str, str, str]
"""A run's id, what in that run is waiting, and what it waits for."""


def log_waits(logger: logging.Logger, waits: set[Wait], logged: set[Wait]) -> None:
    """Log the `waits` that are new since the last poll. The caller keeps `logged` from one poll to the next."""
    for run_id, who, obstacle in sorted(waits - logged):
        logger.info("%s waits for %s.", who, obstacle, extra={"run_id": run_id}, stacklevel=2)
    logged.clear()
    logged.update(waits)
