"""Writes a subjob's blocks as files. Each gets a temporary name and is then moved, and the checkpoint comes last."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, TypeAdapter, ValidationError

from replen_actors.base.arrays import plain_type, value_type
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, ReplenError
from replen_actors.exports.formats import WRITERS
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connectors.folder.places import overlap, split_ending, table_place
from replen_actors.replication.ports import Change, RowCounts, Transaction, not_unique, would_empty

OWN = ".replen-subjobs"
"""The folder in a target that holds each subjob's state, lock and temporary files."""


@dataclass(frozen=True)
class State:
    """What a folder keeps about one subjob, as JSON."""

    checkpoint: Annotated[Checkpoint, Field(alias="mark")] = field(default_factory=Checkpoint)
    rows: dict[str, int] = field(default_factory=dict)
    """The number of rows in each file that the subjob has written, by file name."""


_STATE = TypeAdapter(State)


def _state_name(subjob: str) -> str:
    return f"{OWN}/{subjob}/mark.json"


def read_state(storage: Storage, subjob: str) -> State:
    name = _state_name(subjob)
    try:
        return _STATE.validate_json(bytes(storage.read(name))) if storage.exists(name) else State()
    except ValidationError:
        raise InputError(f"{storage.uri}/{name} is damaged. Delete it, and run with --reconcile.") from None


class FolderTransaction(Transaction):
    """One block in a folder. Its files stay under temporary names until the commit."""

    def __init__(self, storage: Storage, subjob: str, ending: str, sources: Sequence[str], is_dry: bool) -> None:
        self._storage, self._subjob, self._is_dry = storage, subjob, is_dry
        self._ending, self._sources = ending, sources
        self._aside, self._state = f"{OWN}/{subjob}/aside", read_state(storage, subjob)
        self.checkpoint = self._state.checkpoint
        self._written: dict[str, tuple[str, int]] = {}
        """By final name, each new file's temporary name and number of rows."""
        self._outdated: set[str] = set()

    def put(self, change: Change, rows: Iterable[pa.Table]) -> RowCounts:
        place, storage = table_place(change.table), self._storage
        ending = place.ending or self._ending
        if ending.lower() not in WRITERS:
            raise InputError(f"{place} cannot be written. Its ending must be one of {', '.join(WRITERS)}.")
        if any(overlap(f"{storage.uri}/{place}", source) for source in self._sources):
            raise InputError(f"{place} in {storage.uri} is where its rows come from. Write to another name or folder.")
        part = "all" if change.replaces else change.part or uuid.uuid4().hex
        is_alone = change.replaces and not change.is_shared
        name = place.stem + ending if is_alone else f"{place.stem}/{part}.{self._subjob}{ending}"
        batches = _unique(filter(None, rows), change.key)
        first = next(batches, None)
        if first is None and not change.replaces:
            return RowCounts()
        if name in self._written:
            raise InputError(f"two of its tables would be written to {name}.")
        earlier = self._earlier(place.stem, name) if change.replaces else []
        if first is None and not change.may_empty and any(self._state.rows.get(each, 1) for each in earlier):
            raise would_empty(change.table)
        aside = f"{self._aside}/{uuid.uuid4().hex}"
        added = self._write(aside, ending.lower(), change.schema, chain([first] if first else [], batches))
        self._written[name] = aside, added
        self._outdated |= {*earlier}
        return RowCounts(added, deleted=sum(self._state.rows.get(each, 0) for each in earlier))

    def _earlier(self, stem: str, name: str) -> list[str]:
        """The table's file, and this subjob's other files for it. Those of anyone else stay."""
        parts = (split_ending(f"{stem}/{each}") for each in self._storage.list(stem) if "/" not in each)
        own = [str(part) for part in parts if part.name.partition(".")[2] == self._subjob]
        whole = {name, *(each for each in self._state.rows if split_ending(each).stem == stem)}
        return list({*filter(self._storage.exists, whole), *own})

    def _write(self, name: str, ending: str, schema: pa.Schema, rows: Iterator[pa.Table]) -> int:
        for each in schema:
            if pa.types.is_nested(each.type) and ending != ".parquet":
                raise InputError(f"the field '{each.name}' is of type {each.type}, which only Parquet can hold.")
        if self._is_dry:
            return sum(map(len, rows))
        schema = pa.schema((each.name, _written_type(each.type, ending)) for each in schema)
        count, failure = 0, None

        def batches() -> Iterator[pa.RecordBatch]:
            nonlocal count, failure
            try:
                for each in rows:
                    count += len(each)
                    columns = [_written(each[column.name], column.type) for column in schema]
                    yield from pa.table(columns, schema=schema).to_batches()
            except Exception as error:  # raised below, because Arrow would change its type
                failure = error

        with self._storage.create(name) as sink:
            WRITERS[ending](pa.RecordBatchReader.from_batches(schema, batches()), sink)
            if failure:
                raise failure
        return count

    def commit(self, checkpoint: Checkpoint) -> None:
        if self._is_dry:
            return
        storage = self._storage
        if read_state(storage, self._subjob).checkpoint != self.checkpoint:  # an object store has no lock
            raise ReplenError("another run has written to the target meanwhile. Run it again.")
        for name, (aside, _) in self._written.items():
            storage.move(aside, name)
        for name in self._outdated - self._written.keys():
            storage.delete(name)
        kept = {name: rows for name, rows in self._state.rows.items() if name not in self._outdated}
        self._state = State(checkpoint, kept | {name: rows for name, (_, rows) in self._written.items()})
        with storage.create(aside := f"{self._aside}/{uuid.uuid4().hex}") as sink:
            sink.write(_STATE.dump_json(self._state, by_alias=True))
        storage.move(aside, _state_name(self._subjob))
        self.checkpoint, self._written, self._outdated = checkpoint, {}, set()

    def discard(self) -> None:
        for name in self._storage.list(self._aside):
            self._storage.delete(f"{self._aside}/{name}")


def _unique(parts: Iterable[pa.Table], key: Sequence[str]) -> Iterator[pa.Table]:
    """Yield `parts`, and then raise an error if a key came twice."""
    keys = []
    for rows in parts:
        keys.append(rows.select(key))
        yield rows
    if key and keys:
        all_keys = pa.concat_tables(keys).combine_chunks()
        counted = all_keys.group_by(list(key), use_threads=False).aggregate([([], "count_all")])
        if len(counted) < len(all_keys):
            raise not_unique(counted.filter(pc.greater(counted["count_all"], 1)).select(key)[:1].to_pylist()[0])


def _written_type(kind: pa.DataType, ending: str) -> pa.DataType:
    """The type to write. Formats other than Parquet have only text, numbers, dates and booleans."""
    kind = plain_type(value_type(kind))
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_date, pa.types.is_boolean)
    return kind if ending == ".parquet" or any(test(kind) for test in tests) else pa.string()


def _written(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    if kind == pa.string() and any(test(column.type) for test in tests):
        return pa.chunked_array([[None if value is None else value.hex() for value in column.to_pylist()]], kind)
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_finite(column), column, None)
    return column.cast(kind)
