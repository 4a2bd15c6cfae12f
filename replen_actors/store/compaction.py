"""Work new files into a table's sorted sets, whether they come from the input folder or from a subjob."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.ingest.checks.consistency import refuse_lost_zeros
from replen_actors.ingest.files import BATCH_ROWS
from replen_actors.store import item_ranges
from replen_actors.store.index import workload_of
from replen_actors.store.load_tasks import Merge
from replen_actors.store.manifest import EVERYTHING, DataFile, Manifest, SortedSet, only_files
from replen_actors.tables.inputs import TABLES

SetsByName = Mapping[str, Sequence[SortedSet]]
_MIN_ROUNDS = 4
_MERGE_RATIO = 1.5
"""New rows absorb each sorted set of up to this many times their size, so sets grow geometrically and stay few."""


@dataclass(frozen=True)
class Merging:
    """Plans how new files join a table: which sorted sets are rewritten with them, and by which tasks.

    Run the `tasks`, and pass their results to `sorted_sets`.
    """

    table: str
    before: Sequence[SortedSet]
    gone: tuple[str, ...]
    """The sources whose rows are to be dropped."""
    new: SortedSet
    repeats: SortedSet = ()
    """Files with the new rows to leave out."""

    @property
    def kept_sets(self) -> tuple[SortedSet, ...]:
        return only_files(self.before, lambda file: not set(file.sources) <= set(self.gone))

    def has_gone_rows(self, files: Sequence[DataFile]) -> bool:
        return any(set(file.sources) & set(self.gone) for file in files)

    def _absorbed(self) -> list[SortedSet]:
        """The sorted sets that are written again together with the new rows."""
        # Files of store format 1 are written again too, and so get their checksums.
        absorbed = [files for files in self.kept_sets if self.has_gone_rows(files) or not files[0].sections]
        rows = sum(map(rows_in, [*absorbed, self.new]))
        for files in sorted(self.kept_sets, key=rows_in):
            if files not in absorbed and rows_in(files) <= _MERGE_RATIO * rows:
                absorbed.append(files)
                rows += rows_in(files)
        return absorbed

    def tasks(self, store: Storage, linked_jobs: int) -> Iterator[Merge]:
        kept = tuple(file for files in self._absorbed() for file in files)
        if not kept and not self.repeats and not any(file.is_staged for file in self.new):
            return
        everything = item_ranges.Share(EVERYTHING, workload_of(store, (*kept, *self.new)))
        # No linked job is idle during the last round, and later rounds work in the memory that the first has fetched.
        rounds = max(everything.rows // (BATCH_ROWS * linked_jobs) + 1, _MIN_ROUNDS)
        size = max(everything.rows // (rounds * linked_jobs) + 1, BATCH_ROWS // 4)
        for part in item_ranges.in_chunks(everything, size):
            files = Manifest((kept, self.new)).touching(part.selection)
            # An item too large for memory is written as several files, which readers merge like any others.
            for group in _groups(files) if part.rows > 1.5 * BATCH_ROWS else [files]:
                old, new = tuple(f for f in group if f in kept), tuple(f for f in group if f not in kept)
                yield Merge(store, self.table, part.selection, old, new, self.gone, self.repeats)

    def sorted_sets(self, merged: Sequence[DataFile | None]) -> tuple[SortedSet, ...]:
        """The table's sorted sets, given the results of `tasks`."""
        absorbed = self._absorbed()
        written = tuple(filter(None, merged)) if merged else self.new
        return tuple(files for files in [*self.kept_sets, written] if files and files not in absorbed)


def refuse_mixed_zeros(store: Storage, stored: SetsByName, new: SetsByName) -> None:
    """Refuse item codes that lost their leading zeros. `stored` is by table, and `new` by where the rows came from."""
    places = {f"the loaded {name}": sets for name, sets in stored.items() if name in TABLES} | dict(new)
    codes = {
        place: [workload_of(store, each).items for each in sets if each and TABLES[each[0].table].order[0] == "item_no"]
        for place, sets in places.items()
    }
    refuse_lost_zeros("item", {place: pa.concat_arrays(parts) for place, parts in codes.items() if parts})


def rows_in(files: Sequence[DataFile]) -> int:
    return sum(file.rows for file in files)


def _groups(files: Sequence[DataFile]) -> Iterator[SortedSet]:
    group: list[DataFile] = []
    for file in files:
        if group and rows_in(group) + file.rows > BATCH_ROWS:
            yield tuple(group)
            group = []
        group.append(file)
    yield tuple(group)
