"""Find rows among others by the values of some columns."""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, numbers, whole
from replen_actors.base.keys import find, ids_among
from replen_actors.ingest.checks.repeats import comparable

_TABLE_WIDTH = 32


class Keys:
    """Numbers the distinct keys of some rows from 0. A null equals a null."""

    def __init__(self, rows: pa.Table, names: Sequence[str]) -> None:
        self._rows, self._names = rows.combine_chunks(), names
        self._codes = {f.name: pc.unique(whole(self._rows[f.name]).dictionary) for f in rows.schema if f.type == CODE}
        self._steps: list[tuple[np.ndarray, np.ndarray | None]] = []
        self.ids, self.count = np.zeros(len(rows), np.int64), min(len(rows), 1)
        for name in names:
            if self.count == len(rows):  # the other columns need only be compared
                break
            values, places = np.unique(self._values(self._rows, name), return_inverse=True)
            if self.count == 1:
                pairs, self.ids = None, places
            else:
                pairs, self.ids = np.unique(self.ids * len(values) + places, return_inverse=True)
            self._steps.append((values, pairs))
            self.count = len(values if pairs is None else pairs)
        self._examples = np.empty(self.count, np.int64)
        self._examples[self.ids] = np.arange(len(rows))

    def find(self, others: pa.Table) -> np.ndarray:
        """The number of each row's key, or -1."""
        ids = np.full(len(others), 0 if self.count else -1)
        for name, (values, pairs) in zip(self._names, self._steps, strict=False):
            own = self._values(others, name)
            hopeful = np.flatnonzero((ids >= 0) & (own >= values[0]) & (own <= values[-1]))
            places = _places(values, own[hopeful])
            wanted = np.where(places >= 0, ids[hopeful] * len(values) + places, -1)
            ids[:] = -1
            ids[hopeful] = wanted if pairs is None else find(pairs, wanted)
        return np.where(self.agree(others, ids, self._names[len(self._steps) :]), ids, -1)

    def agree(self, others: pa.Table, ids: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Which rows equal, in the columns `names`, a row with the key that was found for them."""
        same = ids >= 0
        theirs = np.flatnonzero(same)
        ours = self._examples[ids[theirs]]
        for name in names if len(theirs) else ():
            same[theirs] &= self._values(others, name)[theirs] == self._values(self._rows, name)[ours]
        return same

    def _values(self, rows: pa.Table, name: str) -> np.ndarray:
        return ids_among(rows[name], self._codes[name]) if name in self._codes else comparable(rows[name])


def _places(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """As `find`, for values within the range of `ordered`. For dense values a lookup table beats a search."""
    if (width := int(ordered[-1]) - int(ordered[0]) + 1) > _TABLE_WIDTH * len(wanted):
        return find(ordered, wanted)
    table = np.full(width, -1, np.int32)
    table[ordered - ordered[0]] = np.arange(len(ordered), dtype=np.int32)
    return table[wanted - ordered[0]]


def occurrences(ids: np.ndarray) -> np.ndarray:
    """For each id, how often it came before."""
    if not len(ids) or np.bincount(ids).max() == 1:
        return np.zeros(len(ids), np.int64)
    order = np.argsort(ids, kind="stable")
    before = np.empty(len(ids), np.int64)
    before[order] = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
    return before


def in_part(rows: pa.Table, names: Sequence[str], part: tuple[int, int]) -> np.ndarray:
    """Which rows fall in a `part`, given as its number and the count of parts. Rows equal in `names` stay together."""
    number, count = part
    if count == 1:
        return np.ones(len(rows), bool)
    hashes = np.zeros(len(rows), np.uint64)
    for column in (whole(rows[name]) for name in names):
        if column.type == CODE:
            by_code = np.array([zlib.crc32(code.encode()) for code in column.dictionary.to_pylist()], np.uint64)
            hashes ^= by_code[numbers(column)]
        else:
            hashes ^= comparable(column).view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes % np.uint64(count) == number
