"""Looks through stored files for damage, once a reader has met some."""

from dataclasses import dataclass

from replen_actors.base.arrays import sort_rows
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Progress
from replen_actors.errors import DamagedFile
from replen_actors.store.checksums import open_checked
from replen_actors.store.files import read_file, read_rows
from replen_actors.store.index import read_index, write_index
from replen_actors.store.manifest import DataFile
from replen_actors.tables.inputs import TABLES
from replen_actors.tables.schemas import ORDERS


def check_data(store: Storage, file: DataFile) -> None:
    """Raise `DamagedFile` unless the whole file is sound. One that has no checksums must at least be readable."""
    if not file.sections:
        read_file(store, file)
    with open_checked(store, file, range(len(file.sections))):
        pass


@dataclass(frozen=True)
class Audited:
    """What `Audit` found."""

    damaged: dict[str, str]
    """By path, a sentence that says what is wrong with the file."""
    mended: tuple[str, ...] = ()
    """Such a sentence for each index that was written anew."""


@dataclass(frozen=True)
class Audit:
    """Checks one data file and its index. A damaged index is written anew if the data file is sound."""

    store: Storage
    file: DataFile

    def run(self, progress: Progress) -> Audited:
        file, damaged = self.file, {}
        for check in (check_data, read_index) if file.table in TABLES else (check_data,):
            try:
                check(self.store, file)
            except DamagedFile as error:
                damaged[error.path] = error.fault
        if damaged.keys() != {file.index_path}:
            return Audited(damaged)
        order = ORDERS[file.table]
        write_index(self.store, file, sort_rows(read_rows(self.store, file.table, [file]), order), order[0])
        return Audited({}, (damaged[file.index_path],))
