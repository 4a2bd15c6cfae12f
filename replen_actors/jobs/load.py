"""The plan that makes the store's input tables mirror the input folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from replen_actors.calc.consistency import refuse_lost_zeros
from replen_actors.errors import InputError, ReplenError
from replen_actors.inputs.doubles import Digests, add_digests, refuse_doubled_days
from replen_actors.inputs.files import BATCH_ROWS, InputFile, Listing, list_input, split_file
from replen_actors.inputs.tables import LEDGER, TABLES
from replen_actors.jobs import balancing
from replen_actors.jobs.context import Context, Plan
from replen_actors.jobs.messages import Chunk, Stage
from replen_actors.storage import Storage
from replen_actors.store.index import workload_of
from replen_actors.store.loading import FindRepeats, Merge, Pieces, ReadPart, Repeats
from replen_actors.store.manifest import EVERYTHING, DataFile, Manifest, Source, Span

MAX_SHRINK = 0.1
_TRIES = 3
_MERGE_RATIO = 1.5
"""New rows absorb each run of up to this many times their size, so runs grow geometrically and stay few."""


def load(
    context: Context, needs_ledger: bool, vet: Callable[[Mapping[str, Manifest]], None] = lambda tables: None
) -> Plan[dict[str, Manifest]]:
    """Returns the manifests of all tables, results included, as they are after the load.

    `vet` sees them first, and may refuse them while the store is still unchanged.
    """
    folder, current = Storage(context.claim.folder.input), context.catalog.current()
    for _ in range(_TRIES):
        listing = list_input(folder, context.claim.folder.settings.reading)
        if listing.problems:
            raise InputError("\n".join(listing.problems))
        if needs_ledger and not any(file.table == LEDGER.name for file in listing.files):
            raise InputError(
                " ".join(
                    [
                        f"There is no file or folder named {LEDGER.name} in {folder.uri}.",
                        *listing.warnings,
                    ]
                )
            )
        changes = [change for name in TABLES if (change := _Change.find(name, current.get(name, Manifest()), listing))]
        if (changed := (yield from _apply(context, folder, current, changes))) is not None:
            break
    else:
        raise ReplenError(f"Files in {folder.uri} kept changing while they were read. Run again once they are whole.")

    before, after = (tables.get(LEDGER.name, Manifest()).rows for tables in (current, current | changed))
    if needs_ledger and not after:
        raise InputError(f"The ledger is empty: {LEDGER.name} in {folder.uri} has no rows.")
    if after < before * (1 - MAX_SHRINK) and not context.claim.options.allow_shrink:
        raise InputError(
            f"This load would shrink the ledger from {before:,} to {after:,} entries, so nothing was changed. "
            "Put back the missing files, or run with --allow-shrink if that is meant."
        )
    vet(current | changed)
    if changed:
        context.catalog.publish(context.lease, changed, context.clock())
    context.warnings += listing.warnings
    context.summary["files_read"] = [file.source for change in changes for file in change.to_read]
    return current | changed


def _apply(
    context: Context, folder: Storage, current: Mapping[str, Manifest], changes: Sequence["_Change"]
) -> Plan[dict[str, Manifest] | None]:
    """The new manifests, or None if a file changed while it was read."""
    store, profiles = context.catalog.store, tuple(context.claim.folder.settings.sales_profiles)
    reads = [(change, task) for change in changes for task in change.reads(folder, store, profiles)]
    pieces = yield Stage("loading", tuple(Chunk(task, label=task.file.source) for _, task in reads))
    if not all(file.is_unchanged_in(folder) for change in changes for file in change.to_read):
        return None
    for (change, _), result in zip(reads, pieces, strict=True):
        change.pieces.append(result)

    _refuse_mismatches(context, current, changes)

    checks = [(change, task) for change in changes for task in change.checks(store)]
    repeats = yield Stage("checking keys", tuple(Chunk(task, label=task.table) for _, task in checks))
    for (change, _), result in zip(checks, repeats, strict=True):
        change.repeats.append(result)

    merges = [(change, task) for change in changes for task in change.merges(store)]
    merged = yield Stage("merging", tuple(Chunk(task, label=task.table) for _, task in merges))
    return {
        change.table: change.manifest(
            [file for (owner, _), file in zip(merges, merged, strict=True) if owner is change]
        )
        for change in changes
    }


def _refuse_mismatches(context: Context, current: Mapping[str, Manifest], changes: Sequence["_Change"]) -> None:
    """What only shows between files: a second export of ledger entries, and item codes that lost their zeros."""
    runs = {name: list(manifest.runs) for name, manifest in current.items() if name in TABLES}
    for change in changes:
        kept = {name: source.days for name, source in change.kept_sources.items()}
        refuse_doubled_days(kept | {file.source: change.days_of(file) for file in change.to_read})
        runs[change.table] = [run for run in change.kept_runs if not change.has_gone_rows(run)]
    if not changes or context.claim.folder.settings.reading.leading_zeros_matter:
        return
    places = {f"the loaded {name}": each for name, each in runs.items() if TABLES[name].order[0] == "item_no"}
    for change in (change for change in changes if TABLES[change.table].order[0] == "item_no"):
        for file in change.to_read:
            places[file.source] = [tuple(piece for piece in change.new if file.source in piece.sources)]
    store = context.catalog.store
    codes = {place: [workload_of(store, run).items for run in each] for place, each in places.items() if each}
    refuse_lost_zeros("item", {place: pa.concat_arrays(parts) for place, parts in codes.items()})


@dataclass
class _Change:
    """What happens to one table in a load."""

    table: str
    before: Manifest
    gone: tuple[str, ...]
    to_read: list[InputFile]
    pieces: list[Pieces] = field(default_factory=list)
    repeats: list[Repeats] = field(default_factory=list)

    @classmethod
    def find(cls, table: str, before: Manifest, listing: Listing) -> "_Change | None":
        files = [file for file in listing.files if file.table == table]
        stamps = {file.source: file.version for file in files}
        gone = {name for name, source in before.sources.items() if stamps.get(name) != source.stamp}
        while leaning := {name for name, source in before.sources.items() if gone & set(source.repeats)} - gone:
            gone |= leaning
        to_read = [file for file in files if file.source in gone or file.source not in before.sources]
        return cls(table, before, tuple(sorted(gone)), to_read) if gone or to_read else None

    @property
    def new(self) -> tuple[DataFile, ...]:
        return tuple(file for result in self.pieces for file in result.files)

    @property
    def kept_sources(self) -> dict[str, Source]:
        return {name: source for name, source in self.before.sources.items() if name not in self.gone}

    @property
    def kept_runs(self) -> list[tuple[DataFile, ...]]:
        runs = (tuple(file for file in run if not set(file.sources) <= set(self.gone)) for run in self.before.runs)
        return [run for run in runs if run]

    def days_of(self, file: InputFile) -> Digests:
        return add_digests(result.days for result in self.pieces if result.source == file.source)

    def has_gone_rows(self, run: Sequence[DataFile]) -> bool:
        return any(set(file.sources) & set(self.gone) for file in run)

    def reads(self, folder: Storage, store: Storage, profiles: tuple[str, ...]) -> list[ReadPart]:
        parts = [(file, part) for file in self.to_read for part in split_file(folder, file)]
        return [ReadPart(folder, store, file, part, profiles, staged=len(parts) > 1) for file, part in parts]

    def checks(self, store: Storage) -> Iterator[FindRepeats]:
        kept = tuple(file for run in self.kept_runs for file in run)
        if self.table != LEDGER.name:
            if self.new:
                yield FindRepeats(store, self.table, kept, self.new, self.gone)
            return
        doubtful = [f.entry_nos for p in self.pieces for f, twice in zip(p.files, p.has_repeats, strict=True) if twice]
        old = [source.entry_nos for source in self.kept_sources.values()]
        spans = _overlaps(_spans([*doubtful, *(file.entry_nos for file in self.new)]), _spans(old))
        if not spans:
            return

        def meeting(files: Sequence[DataFile]) -> tuple[DataFile, ...]:
            return tuple(
                f for f in files if f.entry_nos and f.entry_nos[0] <= spans[-1][1] and spans[0][0] <= f.entry_nos[1]
            )

        kept, new = meeting(kept), meeting(self.new)
        old_rows = min(sum(file.rows for file in kept), sum(last - first + 1 for first, last in spans))
        parts = -(-(old_rows + sum(file.rows for file in new)) // (2 * BATCH_ROWS))
        for part in range(parts):
            yield FindRepeats(store, self.table, kept, new, self.gone, tuple(spans), (part, parts))

    def _absorbed(self) -> list[tuple[DataFile, ...]]:
        """The runs that are written again together with the new rows."""
        absorbed = [run for run in self.kept_runs if self.has_gone_rows(run)]
        rows = sum(map(_rows, [*absorbed, self.new]))
        for run in sorted(self.kept_runs, key=_rows):
            if run not in absorbed and _rows(run) <= _MERGE_RATIO * rows:
                absorbed.append(run)
                rows += _rows(run)
        return absorbed

    def merges(self, store: Storage) -> Iterator[Merge]:
        kept = tuple(file for run in self._absorbed() for file in run)
        repeats = tuple(result.rows for result in self.repeats if result.rows)
        if not kept and not repeats and not any(file.is_staged for file in self.new):
            return
        everything = balancing.Share(EVERYTHING, workload_of(store, (*kept, *self.new)))
        for part in balancing.in_chunks(everything, BATCH_ROWS):
            files = Manifest((kept, self.new)).touching(part.selection)
            # An item too large for memory is written as several files, which readers merge like any others.
            for group in _groups(files) if part.rows > 1.5 * BATCH_ROWS else [files]:
                old, new = tuple(f for f in group if f in kept), tuple(f for f in group if f not in kept)
                yield Merge(store, self.table, part.selection, old, new, self.gone, repeats)

    def manifest(self, merged: Sequence[DataFile | None]) -> Manifest:
        absorbed = self._absorbed()
        written = tuple(filter(None, merged)) if merged else self.new
        runs = [run for run in [*self.kept_runs, written] if run and run not in absorbed]
        sources = self.kept_sources
        for file in self.to_read:
            spans = _spans([piece.entry_nos for piece in self.new if file.source in piece.sources])
            span = (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None
            repeated = {other for result in self.repeats for one, other in result.repeated if one == file.source}
            sources[file.source] = Source(file.version, span, tuple(sorted(repeated)), self.days_of(file))
        return Manifest(tuple(runs), sources)


def _rows(files: Sequence[DataFile]) -> int:
    return sum(file.rows for file in files)


def _spans(spans: Sequence[Span | None]) -> list[Span]:
    return sorted(span for span in spans if span)


def _joined(spans: Sequence[Span]) -> list[Span]:
    joined: list[Span] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(joined[-1][1], last))
        else:
            joined.append((first, last))
    return joined


def _overlaps(new: Sequence[Span], old: Sequence[Span]) -> list[Span]:
    """The entry numbers that a new span shares with any other span."""
    shared, reached = [], None
    for first, last in sorted([*new, *_joined(old)]):
        if reached is not None and first <= reached:
            shared.append((first, min(last, reached)))
        reached = last if reached is None else max(reached, last)
    return _joined(shared)


def _groups(files: Sequence[DataFile]) -> Iterator[tuple[DataFile, ...]]:
    group: list[DataFile] = []
    for file in files:
        if group and _rows(group) + file.rows > BATCH_ROWS:
            yield tuple(group)
            group = []
        group.append(file)
    yield tuple(group)
