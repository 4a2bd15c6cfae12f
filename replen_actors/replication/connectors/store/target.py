"""The store as a target. A linked job cleans and stages a block's rows, and `store_commit` publishes them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import pyarrow as pa

from replen_actors.base.arrays import numbers
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.ingest.checks.repeats import repeated_numbers
from replen_actors.ingest.files import BATCH_ROWS
from replen_actors.ingest.names import match_columns
from replen_actors.ingest.streams import StreamCleaner
from replen_actors.ingest.subjob_sources import owner_name, table_to_fill
from replen_actors.planning.parameters import refuse_bad_rows
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.ports import Capabilities, Change, Query, RowCounts, Target, Transaction
from replen_actors.settings.reading import Reading
from replen_actors.store.files import put_aside, write_file
from replen_actors.store.manifest import DataFile, Span
from replen_actors.tables.inputs import LEDGER, PARAMETERS

FILE_ROWS = BATCH_ROWS // 2


@dataclass(frozen=True)
class Rule:
    """What a `Change` does, with the store's own table and column names."""

    table: str
    key: tuple[str, ...]
    verbs: tuple[str, ...]
    replaces: bool
    are_new: bool
    removes: bool


@dataclass(frozen=True)
class Scope:
    """The subjob's rows that a change may remove: those that meet both conditions, so by default all."""

    counter: str | None = None
    spans: tuple[Span, ...] = ()
    keys: str | None = None
    """The path of a file with the cleaned keys."""


@dataclass(frozen=True)
class Staged:
    """The outcome of one `put`, which a linked job returns to the master as JSON."""

    rule: Rule
    files: tuple[DataFile, ...]
    scope: Scope
    may_empty: bool
    is_numbered: bool
    """Whether each row has an entry number that no other in its file has."""
    voided: str | None = None
    """The path of a file with the keys of rows that cleaning left out. Stored rows with those keys must go."""


@dataclass(frozen=True)
class StoreTarget(Target):
    """The store as the target of one subjob. Its run holds the store, so nobody else changes the checkpoint."""

    capabilities = Capabilities(is_committed_by_master=True)

    store: Storage
    reading: Reading
    profiles: tuple[str, ...]
    found_checkpoint: Checkpoint

    def match(self, table: str, names: Sequence[str]) -> dict[str, str]:
        matches = match_columns(table_to_fill(table), names, f"the source of {table}", self.reading, "`fields`")
        return {header: header for header in matches.values()}

    def checkpoint(self, subjob: str) -> Checkpoint:
        return self.found_checkpoint

    def begin(self, subjob: str, is_dry: bool) -> AbstractContextManager[Transaction]:
        return nullcontext(StoreTransaction(self, owner_name(subjob)))


class StoreTransaction(Transaction):
    """One block for the store. It only writes staged files, and lists them in `staged` for the master."""

    def __init__(self, target: StoreTarget, owner: str) -> None:
        self._target, self._owner = target, owner
        self.checkpoint = target.found_checkpoint
        self.staged: list[Staged] = []

    def put(self, change: Change, rows: Iterable[pa.Table]) -> RowCounts:
        """Clean and stage the rows. The counts are zero, as the rows are compared only when the master commits."""
        store, table = self._target.store, table_to_fill(change.table)
        cleaner = StreamCleaner(table, self._owner, self._target.reading, change.schema.names, change.key)
        verbs = () if change.replaces else tuple(sorted(change.verbs))
        rule = Rule(table.name, cleaner.columns_for(change.key), verbs, change.replaces, change.are_new, change.removes)
        voided: list[pa.Table] = []

        def cleaned() -> Iterator[pa.Table]:
            for raw in filter(None, rows):
                clean, left_out = cleaner.next_batch(raw)
                if table is PARAMETERS and clean:
                    self._refuse_bad_parameters(cleaner, clean)
                if left_out and rule.key and "update" in verbs and not rule.are_new:
                    voided.append(cleaner.clean_keys(left_out.select(change.key)))
                yield clean

        files, is_numbered = [], table is LEDGER
        for part in _gathered(cleaned()):
            is_numbered = is_numbered and _is_numbered(part["entry_no"])
            files.append(write_file(store, table.name, part, staged=True))
        scope = self._scope(cleaner, change.scope) if change.scope and rule.removes else Scope()
        void = put_aside(store, table.name, [pa.concat_tables(voided)]) if any(voided) else None
        self.staged.append(Staged(rule, tuple(files), scope, change.may_empty, is_numbered, void))
        return RowCounts()

    def commit(self, checkpoint: Checkpoint) -> None:
        """The master publishes the rows and the checkpoint."""

    def _scope(self, cleaner: StreamCleaner, query: Query) -> Scope:
        scope = Scope(cleaner.columns_for([query.counter])[0], query.spans) if query.counter else Scope()
        if query.keys is None:
            return scope
        return replace(scope, keys=put_aside(self._target.store, query.table, [cleaner.clean_keys(query.keys)]))

    def _refuse_bad_parameters(self, cleaner: StreamCleaner, rows: pa.Table) -> None:
        try:
            refuse_bad_rows(rows, self._target.profiles)
        except InputError:  # once more, with names for the rows that their source knows them by
            names = pa.array([cleaner.known_by(number) for number in rows["source_row"].to_pylist()])
            named = rows.drop_columns(["source", "source_row"]).append_column("source_row", names)
            refuse_bad_rows(named.append_column("source", pa.repeat(PARAMETERS.name, len(rows))), self._target.profiles)


def _is_numbered(entry_nos: pa.ChunkedArray) -> bool:
    return not entry_nos.null_count and not len(repeated_numbers(numbers(entry_nos)))


def _gathered(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small batches into tables of at least `FILE_ROWS` rows."""
    pending: list[pa.Table] = []
    count = 0
    for rows in filter(None, batches):
        pending.append(rows)
        if (count := count + len(rows)) >= FILE_ROWS:
            yield pa.concat_tables(pending)
            pending, count = [], 0
    if pending:
        yield pa.concat_tables(pending)
