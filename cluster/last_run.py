"""The latest run, noted down to spare `replen status` the half second of importing the database's libraries.

The note holds only while no process has an SQLite state database open, and none has written to it since.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from replen_actors.base.home import home_of, make_home
from replen_actors.state.statuses import Run, is_over

_NAME = "last-run.json"


def _stamps(files: Iterable[str]) -> dict[str, list[int] | None]:
    found = {file: os.stat(file) if os.path.exists(file) else None for file in files}
    return {file: stat and [stat.st_ino, stat.st_size, stat.st_mtime_ns] for file, stat in found.items()}


def recall(path: Path) -> Run | None:
    with suppress(OSError, ValueError):
        note = json.loads((home_of(path) / _NAME).read_text())
        if note["path"] == str(path.resolve()) and note["stamps"] == _stamps(note["stamps"]):
            return dict(note["run"])
    return None


def note_down(path: Path) -> None:
    """Call with this process's connections closed."""
    import time

    from replen_actors.errors import ReplenError
    from replen_actors.queue.runs import get_run
    from replen_actors.settings.folder import FILE_NAME, Folder
    from replen_actors.state.database import Database

    with suppress(OSError, ReplenError):
        folder = Folder.without_secrets(path)
        if "database" in folder.written or "${" in folder.written.get("store", ""):
            return
        file = str(folder.state_file)
        before = _stamps([str(folder.path / FILE_NAME), file, f"{file}-wal"])
        database = Database.existing(folder)
        run = get_run(database, None, time.time())
        database.close()
        if is_over(run) and before[f"{file}-wal"] is None and before == _stamps(before):
            note = {"path": str(folder.path), "stamps": before, "run": run}
            (make_home(path) / _NAME).write_text(json.dumps(note))
