"""The connector for a folder of files, on a local disk or in an object store."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connectors.folder import reading, writing
from replen_actors.replication.connectors.folder.places import table_place
from replen_actors.replication.ports import Capabilities, Query, Target, Transaction
from replen_actors.replication.selecting import Unindexed
from replen_actors.settings.folder import Folder
from replen_actors.settings.reading import Reading
from replen_actors.settings.replication import Connection


@dataclass(frozen=True)
class FileFolder(Unindexed, Target):
    """A folder of files as a source or a target. A table is a file in it, or a folder of files."""

    capabilities = Capabilities(can_update_rows=False, has_local_numbers=True, may_give_invalid_times=True)

    storage: Storage
    ending: str
    settings: Reading
    sources: tuple[tuple[str, str], ...] = ()
    """Pairs of a subjob and a path that it reads, which it therefore must not write."""

    @classmethod
    def of(cls, name: str, connection: Connection, folder: Folder) -> Self:
        connections, sources = folder.settings.connections, []
        for each, subjob in folder.settings.subjobs.items():
            origin, kind = subjob.source.connection, folder.settings.kind_of(subjob.source)
            if subjob.to.connection == name and kind in ("folder", "store"):
                root = _locate(origin, connections[origin], folder) if origin else folder.input
                sources += [(each, f"{root}/{rules.source.table}") for rules in subjob.tables]
        settings = folder.settings.reading.model_copy(update={"company": folder.settings.company_of(connection)})
        return cls(Storage(_locate(name, connection, folder)), f".{connection.format}", settings, tuple(sources))

    def schema(self, table: str) -> pa.Schema:
        return reading.FileTable(self.storage, table_place(table), self.settings).schema

    def read(self, query: Query) -> Iterator[pa.Table]:
        return reading.FileTable(self.storage, table_place(query.table), self.settings).read(query.fields)

    def match(self, table: str, names: Sequence[str]) -> dict[str, str]:
        table_place(table)
        return {name: name for name in names}

    def checkpoint(self, subjob: str) -> Checkpoint:
        return writing.read_state(self.storage, subjob).checkpoint

    @contextmanager
    def begin(self, subjob: str, is_dry: bool) -> Iterator[Transaction]:
        sources = [place for each, place in self.sources if each == subjob]
        with ExitStack() as stack:
            if self.storage.is_local and not is_dry:
                (own := Path(self.storage.uri, writing.OWN, subjob)).mkdir(parents=True, exist_ok=True)
                fcntl.flock(stack.enter_context(open(own / "lock", "w")), fcntl.LOCK_EX)
            transaction = writing.FolderTransaction(self.storage, subjob, self.ending, sources, is_dry)
            if not is_dry:
                transaction.discard()  # the files that a killed attempt left
                stack.callback(transaction.discard)
            yield transaction


def _locate(name: str, connection: Connection, folder: Folder) -> str:
    place = connection.url
    if place.lower().startswith("file://"):
        if urlsplit(place).netloc not in ("", "localhost"):
            raise InputError(
                f"connections.{name}.url: a file:// address has three slashes, as in file:///srv/exchange."
            )
        place = unquote(urlsplit(place).path)
    return place.rstrip("/") if "://" in place else str((folder.path / Path(place).expanduser()).resolve())
