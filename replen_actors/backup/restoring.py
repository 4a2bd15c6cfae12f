"""Makes a backup a folder's store and state database.

The state is replaced last, and no data file is removed. So a restore that is cut short can simply be repeated.
"""

import shutil
import time
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from replen_actors.backup.contents import STATE, Contents, checksum_of
from replen_actors.base.storage import Storage
from replen_actors.errors import DamagedState, InputError
from replen_actors.queue.manager import entries, is_abandoned
from replen_actors.settings.folder import Folder
from replen_actors.state.copying import copy_state, holds_records
from replen_actors.state.database import Database
from replen_actors.state.schema import publications
from replen_actors.store import delta
from replen_actors.store.catalog import LATEST, MARKER, Catalog, write_marker
from replen_actors.tables.schemas import SCHEMAS


def restore(folder: Folder, source: Path, replace: bool) -> Contents:
    """Nothing is changed unless the backup is sound, and the folder is unused or `replace` allows it."""
    contents, backup, store = Contents.checked(source), Storage(str(source.resolve())), Storage(folder.store)
    if backup == store:
        raise InputError(f"The setting `store` names the backup itself, {source}. Set it to another place.")
    try:
        is_used = _is_state_used(folder.database_url)
    except DamagedState:
        is_used = True
    if not replace and (is_used or any(store.exists(name) for name in (MARKER, *SCHEMAS))):
        raise InputError(
            f"The store {store.uri} or its state database already holds data, so nothing was restored. "
            "Restore into another folder with --dir, or give that data up with --replace."
        )
    # Opening the state may migrate it, and the backup must stay as it is.
    with (
        TemporaryDirectory() as scratch,
        closing(Database.in_file(Path(shutil.copyfile(source / STATE, f"{scratch}/{STATE}")))) as state,
    ):
        for name, checksum in contents.checksums.items():
            if not store.exists(name) or checksum_of(store, name) != checksum:
                checksum_of(backup, name, copy_to=store)
        _write_delta_logs(Catalog(state, store))
        write_marker(store, state.id)
        if is_used and folder.database_url.startswith("sqlite"):
            _set_aside(Path(sa.make_url(folder.database_url).database or ""))
        with closing(Database(folder.database_url)) as database:
            copy_state(state, database)
    return contents


def _is_state_used(url: str) -> bool:
    """Whether the database holds anything. One that a run is using just now is refused."""
    with closing(Database(url)) as database:
        for entry in entries(database):
            if entry.owner and not is_abandoned(entry, time.time()):
                raise InputError(f"Run {entry.run_id} is going. Wait for it or cancel it, and then restore.")
        return holds_records(database)


def _set_aside(file: Path) -> None:
    """Rename an SQLite database that is being replaced. It may be too damaged to be written to."""
    aside = f"{file}.before-restore-{time.time_ns()}"
    for ending in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            Path(f"{file}{ending}").rename(f"{aside}{ending}")


def _write_delta_logs(catalog: Catalog) -> None:
    """Start a new log for each table. A backup has none, as the manifests say all that a log does."""
    store, database = catalog.store, catalog.database
    delta.remove_logs(store)
    with database.read() as connection:
        latest = connection.execute(LATEST).first()
    versions = {
        table: delta.commit(store, table, manifest, latest.id, latest.run_id, lambda: None)
        for table, manifest in catalog.current().items()
        if latest
    }
    with database.write() as connection:
        connection.execute(publications.update().where(publications.c.versions.is_not(None)), {"versions": versions})
