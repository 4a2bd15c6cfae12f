"""Read a run with `sqlite3`, which spares `replen status` half a second of importing SQLAlchemy and pydantic."""

import sqlite3
import time
import tomllib
from contextlib import closing, suppress
from pathlib import Path

from replen_actors.state.migrations import REVISION
from replen_actors.state.records import Run
from replen_actors.state.run_reader import read_run

_AT_REST = "SELECT 1 FROM alembic_version WHERE version_num = ? AND NOT EXISTS (SELECT 1 FROM queue WHERE owner <> '')"
"""The database needs no migration, and no process owns an entry that it might have abandoned."""


def read_quickly(path: Path, run_id: str | None) -> Run | None:
    """Returns None if the settings or the database need more than a plain read. The caller then opens them in full."""
    with suppress(OSError, ValueError, TypeError, sqlite3.Error):
        file = path / "replen.toml"
        settings = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
        store = settings.get("store", "store")
        if "database" not in settings and "${" not in store:
            state = (path / Path("store" if "://" in store else store).expanduser() / "state.db").resolve()
            with closing(sqlite3.connect(f"{state.as_uri()}?mode=rw", uri=True)) as db:  # this mode creates no file
                db.row_factory = sqlite3.Row
                if db.execute(_AT_REST, [REVISION]).fetchall():
                    return read_run(lambda sql, run: [*map(dict, db.execute(sql, {"run": run}))], run_id, time.time())
    return None
