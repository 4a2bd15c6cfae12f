"""Makes a backup, without holding up runs and without writing to the store or its database.

The state is copied as of one moment, and then the files that it names, which never change. Clean-up may remove one of
them meanwhile. The state is then copied again, and no longer names that file.
"""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from replen_actors.backup.contents import CONTENTS, STATE, Contents, checksum_of
from replen_actors.base.storage import Storage
from replen_actors.errors import DamagedFile, InputError, ReplenError
from replen_actors.settings.folder import Folder
from replen_actors.state.copying import copy_state
from replen_actors.state.database import Database
from replen_actors.state.schema import chunks, manifests, queue
from replen_actors.store import stored_manifests
from replen_actors.store.audit import check_data
from replen_actors.store.catalog import Catalog, check_store
from replen_actors.store.checksums import naming_damage
from replen_actors.store.index import read_index
from replen_actors.store.manifest import DataFile
from replen_actors.tables.inputs import TABLES

_TRIES = 20


def back_up(folder: Folder, to: Path) -> tuple[Contents, list[str]]:
    """Returns what the backup holds, and a warning for each damaged file that it does without."""
    to = to.resolve()
    for place in (folder.store, folder.input):
        if to.is_relative_to(place):
            raise InputError(f"A backup cannot be kept inside {place}. Choose another folder, best on another disk.")
    with closing(Database.existing(folder)) as database, _new_folder(to):
        copier = _Copier(Storage(folder.store), Storage(str(to)))
        for _ in range(_TRIES):
            made_at = datetime.now(UTC)
            named, current = _copy_state(database, to / STATE, copier.store)
            if copier.copy(named):
                break
        else:
            raise ReplenError(
                "Clean-up kept removing files while they were copied. Try again when fewer runs are going."
            )
        for file in current:
            if error := copier.faults.get(file.path):
                raise ReplenError(f"No backup was made. {error}")
        return copier.finish(named, made_at)


@contextmanager
def _new_folder(path: Path) -> Iterator[None]:
    """Make a folder that only its owner can read, and remove what was put in it if the block fails."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is already in use. A backup goes in a new or empty folder.")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path / STATE).touch(mode=0o600, exist_ok=False)  # of two backups to one folder, the second stops here
    try:
        yield
    except BaseException:
        for each in path.iterdir():
            shutil.rmtree(each) if each.is_dir() else each.unlink()
        raise


def _copy_state(database: Database, file: Path, store: Storage) -> tuple[set[DataFile], list[DataFile]]:
    """Returns the data files that the copy names: those of all its versions, and those of the current tables."""
    with closing(Database.in_file(file)) as copy:
        copy_state(database, copy)
        with copy.write() as connection:
            # A run that is going now starts again after a restore, as its process and its unpublished files are gone.
            connection.execute(chunks.delete())
            connection.execute(queue.update().where(queue.c.owner.is_not(None)).values(expires_at=0))
            texts = connection.scalars(sa.select(manifests.c.manifest))
            named = {each for text in texts for each in stored_manifests.from_json(text).files}
        if named:
            check_store(store, database.id)
        return named, [each for manifest in Catalog(copy, store).current().values() for each in manifest.files]


def _paths_of(file: DataFile) -> list[str]:
    return [file.path, file.index_path] if file.table in TABLES else [file.path]


@dataclass
class _Copier:
    """Copies data files and their indexes from the store, and checks each copy."""

    store: Storage
    backup: Storage
    checksums: dict[str, str] = field(default_factory=dict)
    faults: dict[str, DamagedFile] = field(default_factory=dict)

    def copy(self, files: set[DataFile]) -> bool:
        """Copy those that were not tried before. Returns whether that met no new fault."""
        known = len(self.faults)
        for file in files:
            for path, check in zip(_paths_of(file), (check_data, read_index), strict=False):
                if path in self.checksums or path in self.faults:
                    continue
                try:
                    with naming_damage(self.store, path):
                        checksum = checksum_of(self.store, path, copy_to=self.backup)
                    check(self.backup, file)
                    self.checksums[path] = checksum
                except DamagedFile as error:
                    self.faults[path] = DamagedFile(path, error.fault.replace(self.backup.uri, self.store.uri))
                    self.backup.delete(path)
        return len(self.faults) == known

    def finish(self, files: set[DataFile], made_at: datetime) -> tuple[Contents, list[str]]:
        """Remove the copies that are no longer needed, and write the list of the others."""
        needed = {path for file in files for path in _paths_of(file)}
        for path in self.checksums.keys() - needed:
            self.backup.delete(path)
        self.backup.sync(STATE)
        checksums = {path: self.checksums[path] for path in sorted(needed - self.faults.keys())}
        contents = Contents(
            form=1, made_at=made_at, state_checksum=checksum_of(self.backup, STATE), checksums=checksums
        )
        with self.backup.create(CONTENTS) as sink:
            sink.write(contents.model_dump_json(indent=1).encode())
        lacking = (self.faults[path].fault for path in sorted(needed & self.faults.keys()))
        return contents, [f"{fault} It has no current rows, so the backup does without it." for fault in lacking]
