"""Sends the log lines of Replen's processes to one file in the folder's `.replen`.

Modules log with `logging.getLogger(__name__)`. Masters and linked jobs serve one run at a time, so they name it once,
in `log_to`. A process that serves many runs names the run in each call, with `extra={"run_id": ...}`.
"""

import logging
from contextlib import suppress
from logging.handlers import WatchedFileHandler
from pathlib import Path

from replen_actors.base.home import home_of

_FORMAT = "%(asctime)s %(levelname)s [%(run_id)s] %(module)s: %(message)s"


def log_to(folder: Path, is_service: bool, run_id: str = "-") -> None:
    """From now on, append this process's lines to `service.log`, or to `runs.log` for a run without the service.

    Call `make_home` first. A process that cannot open the file, as on another node, works on without it.
    """
    handlers: list[logging.Handler] = [logging.NullHandler()]  # without any handler, warnings would reach the terminal
    with suppress(OSError):
        # This handler reopens a file that has been moved, so logrotate can be used on it.
        path = home_of(folder) / ("service.log" if is_service else "runs.log")
        handlers = [WatchedFileHandler(path, encoding="utf-8", errors="backslashreplace")]
    handlers[0].setFormatter(logging.Formatter(_FORMAT, "%Y-%m-%dT%H:%M:%S%z", defaults={"run_id": run_id}))
    for package in ("replen_actors", "serve", "cluster"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        previous, logger.handlers = logger.handlers, list(handlers)
        for handler in previous:
            handler.close()
