"""What every actor's process needs before it starts work."""

import gc
import logging
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import ray

from replen_actors.base.logs import log_to
from replen_actors.base.version import code_version
from replen_actors.engine.messages import NODE_LABEL

REAL_HOME = "REPLEN_REAL_HOME"


def prepare_process() -> None:
    # Ray is started with a private HOME, but credentials are in the real one.
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]
    code_version()  # taken now, while the files on disk are still the ones that were imported


def start_logging(folder: Path, is_service: bool, run_id: str = "-") -> None:
    """Log to the folder's file. Tracebacks and the line that opens a run also go to the actor's own log in Ray."""
    log_to(folder, is_service, run_id)
    to_ray = logging.StreamHandler(sys.stdout)
    to_ray.addFilter(lambda record: bool(record.exc_info) or record.module in ("master", "linked_job"))
    logging.getLogger("replen_actors").addHandler(to_ray)


def preload(modules: Iterable[str]) -> None:
    """Import modules now, so that the first run does not wait for them."""
    for module in modules:
        with suppress(ImportError):  # the run that needs it says what to install
            import_module(module)
    gc.freeze()  # otherwise every full garbage collection would walk through all that was imported


def whereabouts() -> dict[str, Any]:
    """This actor's node and process, as a run's report shows them."""
    return {"node": ray.get_runtime_context().get_node_id(), "pid": os.getpid()}


def this_node() -> dict[str, str]:
    """The label that keeps an actor on this node, where an SQLite state database is."""
    return {NODE_LABEL: ray.get_runtime_context().get_node_id()}


def namespace_of(database_id: str) -> str:
    """The Ray namespace of a state database, which keeps the actors of different folders apart."""
    return f"replen-{database_id[:12]}"
