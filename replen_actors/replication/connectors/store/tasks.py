"""The tasks that work staged rows into the store: check keys, compare with the stored rows, and strike rows out.

To strike a row out is to write its file again without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import is_any, numbers, plain, sort_rows
from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Progress
from replen_actors.errors import InputError
from replen_actors.ingest.checks.repeats import find_repeats, has_key
from replen_actors.ingest.streams import shown
from replen_actors.ingest.subjob_sources import owner_name
from replen_actors.replication.connections import naming
from replen_actors.replication.connectors.store.target import Rule, Scope
from replen_actors.replication.ports import Query, RowCounts
from replen_actors.replication.selecting import matching
from replen_actors.store.files import put_aside, read_aside, read_file, read_rows, write_file
from replen_actors.store.key_lookup import Keys, in_part, occurrences
from replen_actors.store.manifest import DataFile, Span
from replen_actors.tables.inputs import PARAMETERS, TABLES

_NATURAL_ADVICE = "Give the subjob that key, or filter it to one company."
_KEY_ADVICE = "Add the fields that tell them apart to `key`, or filter one out."


@dataclass(frozen=True)
class _Sides:
    """A base for tasks that hold one part of the new rows in memory, and read the stored files one at a time."""

    store: Storage
    subjob: str
    new: tuple[DataFile, ...]
    old: tuple[DataFile, ...]
    part: tuple[int, int]

    def _read(
        self, file: DataFile, by: Sequence[str], columns: Sequence[str] | None = None, within: Span | None = None
    ) -> tuple[pa.Table, np.ndarray]:
        """The subjob's rows in this part, and their places in the file."""
        rows = read_file(self.store, file, columns=columns) if columns else read_rows(self.store, file.table, [file])
        rows = rows.combine_chunks()
        chosen = in_part(rows, by, self.part)
        if len(file.sources) > 1:
            chosen &= is_any(rows["source"], owner_name(self.subjob))
        if within:
            entry_nos = numbers(rows["entry_no"])
            chosen &= (within[0] <= entry_nos) & (entry_nos <= within[1])
        return rows if chosen.all() else rows.filter(chosen), np.flatnonzero(chosen)


@dataclass(frozen=True)
class RefuseRepeats(_Sides):
    """No new row may have the key of another, or of a stored row."""

    key: tuple[str, ...]
    is_natural: bool
    """Whether it is the table's own key, which some rows lack."""

    def run(self, progress: Progress) -> None:
        table, advice = TABLES[self.new[0].table], _NATURAL_ADVICE if self.is_natural else _KEY_ADVICE

        def read(file: DataFile) -> pa.Table:
            progress(0)
            rows = self._read(file, self.key, [*self.key, "source"])[0]
            return rows.filter(has_key(table, rows)) if self.is_natural and rows else rows

        def refuse(rows: pa.Table, bad: np.ndarray, why: str) -> None:
            if bad.any():
                key = _shown(rows, self.key, int(bad.argmax()))
                raise InputError(f"the key of {table.name} is not unique: {why} {key}. {advice}")

        with naming(self.subjob, ()):
            new = pa.concat_tables(map(read, self.new))
            keys = Keys(new, self.key)
            refuse(new, occurrences(keys.ids) > 0, "two rows have")
            for old in map(read, self.old):
                refuse(old, keys.find(old) >= 0, "a new row and a stored one both have")


@dataclass(frozen=True)
class Struck:
    """The rows to leave out of one file. Their positions are in batch `number` of the file `places`."""

    file: str
    rows: int
    places: str
    number: int


@dataclass(frozen=True)
class Compared:
    """What `CompareRows` found: the counts, and the rows to strike out of each file."""

    counts: RowCounts
    struck: tuple[Struck, ...]
    places: str


@dataclass(frozen=True)
class CompareRows(_Sides):
    """Finds the stored rows that must go, and the new ones that are not needed. An unchanged row stays in its file."""

    rule: Rule
    scopes: tuple[Scope, ...]
    voided: tuple[str, ...]
    within: Span | None
    """The entry numbers outside which no stored row can be affected."""

    def run(self, progress: Progress) -> Compared:
        with naming(self.subjob, ()):
            return self._compare(progress)

    def _compare(self, progress: Progress) -> Compared:
        rule, table = self.rule, TABLES[self.rule.table]
        columns = [name for name in table.schema.names if name not in ("source", "source_row")]
        by = rule.key or columns
        parts = [self._read(file, by) for file in self.new]
        new = pa.concat_tables([table.schema.empty_table(), *(rows for rows, _ in parts)])
        keys = Keys(new, list(dict.fromkeys([*rule.key, *columns])) if rule.replaces else rule.key)
        pairing = _Pairing(rule, keys, [name for name in columns if name not in rule.key])
        scopes = [(scope, self._keys_in(scope.keys) if scope.keys else None) for scope in self.scopes]
        voided = [self._keys_in(name) for name in self.voided]
        sizes: list[tuple[str, int]] = []

        def strikes() -> Iterator[tuple[DataFile, np.ndarray]]:
            for file in self.old:
                old, places = self._read(file, by, within=self.within)
                removable = np.zeros(len(old), bool)
                for scope, among in scopes if old else ():
                    removable |= _in_scope(old, scope, among)
                for among in voided if old else ():
                    removable |= among.find(old) >= 0
                yield file, places[pairing.going(old, removable)] if old else places
                progress(0)
            unwanted = np.split(pairing.unwanted(), np.cumsum([len(places) for _, places in parts]))
            for file, (_, places), own in zip(self.new, parts, unwanted, strict=False):
                yield file, places[own]

        def noted() -> Iterator[pa.Table]:
            for file, places in strikes():
                sizes.append((file.name, len(places)))
                yield pa.table({"place": places.astype(np.int32)})

        name = put_aside(self.store, rule.table, noted())
        struck = tuple(Struck(file, rows, name, number) for number, (file, rows) in enumerate(sizes) if rows)
        return Compared(pairing.counts(), struck, name)

    def _keys_in(self, name: str) -> Keys:
        rows = read_aside(self.store, name)
        return Keys(rows, rows.column_names)


class _Pairing:
    """Pairs stored rows with new ones by key. Call `going` for each stored file, and then `unwanted` and `counts`."""

    def __init__(self, rule: Rule, keys: Keys, values: Sequence[str]) -> None:
        self._rule, self._keys, self._values = rule, keys, values
        self._offered = np.bincount(keys.ids, minlength=keys.count)
        self._exists = np.zeros(keys.count, bool)
        self._equal = np.zeros(keys.count, np.int64)
        """By key, the stored rows that stay in place of a new one."""
        self._going = 0

    def going(self, old: pa.Table, removable: np.ndarray) -> np.ndarray:
        rule = self._rule
        ids = self._keys.find(old) if rule.key or rule.replaces else np.full(len(old), -1)
        is_sent = ids >= 0
        self._exists[ids[is_sent]] = True
        if "only" in rule.verbs and is_sent.any():
            key = _shown(old, rule.key, int(is_sent.argmax()))
            raise InputError(f'{rule.table} already has a row with {key}, which what_to_do = "add-only" refuses.')
        if rule.replaces:
            going = removable & ~self._staying(ids, removable & is_sent)
        elif "update" in rule.verbs:
            going = (removable | is_sent) & ~self._staying(ids, self._keys.agree(old, ids, self._values))
        else:
            going = removable & ~is_sent
        self._going += int(going.sum())
        return going

    def _staying(self, ids: np.ndarray, is_equal: np.ndarray) -> np.ndarray:
        """Each new row lets one equal row stay."""
        own, stays = ids[is_equal], is_equal.copy()
        stays[is_equal] = self._equal[own] + occurrences(own) < self._offered[own]
        self._equal += np.bincount(ids[stays], minlength=len(self._equal))
        return stays

    def unwanted(self) -> np.ndarray:
        ids, verbs = self._keys.ids, self._rule.verbs
        if self._rule.replaces:
            return occurrences(ids) < self._equal[ids]
        return np.where(self._exists, (self._equal > 0) | ("update" not in verbs), "add" not in verbs)[ids]

    def counts(self) -> RowCounts:
        if self._rule.replaces:
            return RowCounts(len(self._keys.ids), 0, self._going + int(self._equal.sum()))
        wanted, exists = ~self.unwanted(), self._exists[self._keys.ids]
        updated = int((wanted & exists).sum())
        return RowCounts(int(wanted.sum()) - updated, updated, self._going - updated)


def _in_scope(rows: pa.Table, scope: Scope, among: Keys | None) -> np.ndarray:
    chosen = np.ones(len(rows), bool) if among is None else among.find(rows) >= 0
    if scope.counter is None:
        return chosen
    places = pa.table({"counter": rows[scope.counter], "place": np.arange(len(rows))})
    in_spans = np.zeros(len(rows), bool)
    in_spans[matching(places, Query("", counter="counter", spans=scope.spans))["place"].to_numpy()] = True
    return chosen & in_spans


def _shown(rows: pa.Table, key: Sequence[str], index: int) -> str:
    return shown(plain(rows.select(key).slice(index, 1)).to_pylist()[0])


@dataclass(frozen=True)
class Strike:
    """Write a file again, without some rows."""

    store: Storage
    file: DataFile
    struck: tuple[Struck, ...]

    def run(self, progress: Progress) -> DataFile:
        file, stays = self.file, np.ones(self.file.rows, bool)
        for each in self.struck:
            stays[numbers(read_aside(self.store, each.places, each.number)["place"])] = False
        rows = read_rows(self.store, file.table, [file]).filter(stays)
        ordered = rows if file.is_staged else sort_rows(rows, TABLES[file.table].order)
        return write_file(self.store, file.table, ordered, file.is_staged)


@dataclass(frozen=True)
class RefuseConflicts:
    """Parameters may not contradict each other, whoever sent them."""

    store: Storage
    subjob: str
    files: tuple[DataFile, ...]

    def run(self, progress: Progress) -> None:
        with naming(self.subjob, ()):
            find_repeats(PARAMETERS, read_rows(self.store, PARAMETERS.name, self.files).combine_chunks())
