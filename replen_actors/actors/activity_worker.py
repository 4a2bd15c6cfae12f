"""The actor that serves one kind of activity."""

from pathlib import Path

import ray

from replen_actors.actors.process import prepare_process, start_logging
from replen_actors.errors import InputError
from replen_actors.jobs.activities.worker import Worker
from replen_actors.settings.activities import Activity
from replen_actors.state.database import Database

_STRETCH_SEC = 3
"""How long a busy worker goes on before it comes back for new settings and code."""


@ray.remote(num_cpus=0)
class ActivityWorker:
    """Runs a `Worker` when `ActivityPool` calls `work`. Between calls it does not poll the database."""

    def __init__(self, database_url: str, folder: str, kind: str) -> None:
        prepare_process()
        start_logging(Path(folder), is_service=True)
        self._kind, self._worker = kind, Worker(Database(database_url), folder, kind)

    def __repr__(self) -> str:
        return f"activities {self._kind}"

    def name(self) -> str:
        """The name that it writes in the activities that it claims."""
        return self._worker.name

    def work(self, activity: Activity) -> str | None:
        """Returns why the handler cannot be called, if it cannot."""
        try:
            self._worker.work(activity, _STRETCH_SEC)
        except InputError as error:
            return str(error)
        return None
