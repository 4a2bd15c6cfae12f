"""Work new files into a table's sorted runs, whether they come from the input folder or from a subjob."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from replen_actors.base.storage import Storage
from replen_actors.ingest.checks.consistency import refuse_lost_zeros
from replen_actors.ingest.files import BATCH_ROWS
from replen_actors.store import item_ranges
from replen_actors.store.index import workload_of
from replen_actors.store.load_tasks import Merge
from replen_actors.store.manifest import EVERYTHING, DataFile, Manifest
from replen_actors.tables.inputs import TABLES

Run = tuple[DataFile, ...]
MAX_SHRINK = 0.1
_MIN_ROUNDS = 4
_MERGE_RATIO = 1.5
"""New rows absorb each run of up to this many times their size, so runs grow geometrically and stay few."""


@dataclass(frozen=True)
class Merging:
    table: str
    before: Sequence[Run]
    gone: tuple[str, ...]
    """The sources whose rows go."""
    new: Run
    repeats: Run = ()
    """Files with the new rows to leave out."""

    @property
    def kept_runs(self) -> list[Run]:
        runs = (tuple(file for file in run if not set(file.sources) <= set(self.gone)) for run in self.before)
        return [run for run in runs if run]

    def has_gone_rows(self, run: Sequence[DataFile]) -> bool:
        return any(set(file.sources) & set(self.gone) for file in run)

    def _absorbed(self) -> list[Run]:
        """The runs that are written again together with the new rows."""
        absorbed = [run for run in self.kept_runs if self.has_gone_rows(run)]
        rows = sum(map(rows_in, [*absorbed, self.new]))
        for run in sorted(self.kept_runs, key=rows_in):
            if run not in absorbed and rows_in(run) <= _MERGE_RATIO * rows:
                absorbed.append(run)
                rows += rows_in(run)
        return absorbed

    def tasks(self, store: Storage, linked_jobs: int) -> Iterator[Merge]:
        kept = tuple(file for run in self._absorbed() for file in run)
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

    def runs(self, merged: Sequence[DataFile | None]) -> tuple[Run, ...]:
        """The table's runs, given the results of `tasks`."""
        absorbed = self._absorbed()
        written = tuple(filter(None, merged)) if merged else self.new
        return tuple(run for run in [*self.kept_runs, written] if run and run not in absorbed)


def refuse_mixed_zeros(store: Storage, stored: Mapping[str, Sequence[Run]], new: Mapping[str, Sequence[Run]]) -> None:
    """Refuse item codes that lost their zeros. `stored` goes by table, and `new` by where the rows came from."""
    places = {f"the loaded {name}": runs for name, runs in stored.items() if name in TABLES} | dict(new)
    codes = {
        place: [workload_of(store, run).items for run in runs if run and TABLES[run[0].table].order[0] == "item_no"]
        for place, runs in places.items()
    }
    refuse_lost_zeros("item", {place: pa.concat_arrays(parts) for place, parts in codes.items() if parts})


def rows_in(files: Sequence[DataFile]) -> int:
    return sum(file.rows for file in files)


def _groups(files: Sequence[DataFile]) -> Iterator[Run]:
    group: list[DataFile] = []
    for file in files:
        if group and rows_in(group) + file.rows > BATCH_ROWS:
            yield tuple(group)
            group = []
        group.append(file)
    yield tuple(group)
