"""The plan that reads the input folder's changes into the store, for the caller to publish."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Chunk, Plan, Stage
from replen_actors.engine.context import Context
from replen_actors.errors import InputError, ReplenError
from replen_actors.ingest.checks.second_exports import Digests, add_digests, refuse_doubled_days
from replen_actors.ingest.files import BATCH_ROWS, InputFile, Listing, split_file
from replen_actors.ingest.subjob_sources import how_to_run
from replen_actors.planning.guards.findings import Finding
from replen_actors.planning.guards.input_files import file_findings
from replen_actors.store.compaction import Merging, refuse_mixed_zeros
from replen_actors.store.load_tasks import FindRepeats, Pieces, ReadPart, Repeats
from replen_actors.store.manifest import DataFile, Manifest, SourceState, Span, hull, meets
from replen_actors.store.ownership import input_listing, present_owners, require_known_owners, yet_to_run
from replen_actors.tables.inputs import HISTORIES, LEDGER, SALES_HISTORY, TABLES

_TRIES = 3


@dataclass(frozen=True)
class Loaded:
    """The input as the folder has it tonight. Its new files are written, but nothing is published yet."""

    before: dict[str, Manifest]
    """All tables as they are published, results included."""
    changed: dict[str, Manifest]
    doubts: list[Finding]

    @property
    def inputs(self) -> dict[str, Manifest]:
        return {name: manifest for name, manifest in (self.before | self.changed).items() if name in TABLES}


def load(context: Context, needs_ledger: bool) -> Plan[Loaded]:
    folder, settings = Storage(context.claim.folder.input), context.claim.folder.settings
    current = context.catalog.current()
    inputs = {name: current.get(name, Manifest()) for name in TABLES}
    require_known_owners(context.claim.folder, inputs)
    for _ in range(_TRIES):
        listing = _listing(context, inputs, needs_ledger)
        changes = [change for name in TABLES if (change := _Change.find(name, inputs[name], listing, context))]
        if (changed := (yield from _apply(context, folder, current, changes))) is not None:
            break
    else:
        raise ReplenError(f"Files in {folder.uri} kept changing while they were read. Run again once they are whole.")

    if needs_ledger and not any((inputs | changed)[name].rows for name in HISTORIES):
        empty = next((name for name in HISTORIES if (inputs | changed)[name].sources), LEDGER.name)
        place = " and ".join(present_owners(settings, empty, inputs[empty]))
        raise InputError(f"The ledger is empty: {empty} {f'of {place}' if place else f'in {folder.uri}'} has no rows.")
    context.warnings += listing.warnings
    context.summary["files_read"] = [file.source for change in changes for file in change.to_read]
    filled = [name for name in TABLES if present_owners(settings, name, inputs[name])]
    return Loaded(current, changed, list(file_findings(folder, listing, filled)))


def _listing(context: Context, inputs: Mapping[str, Manifest], needs_ledger: bool) -> Listing:
    """The input folder's files, except for those of tables that subjobs fill."""
    folder, settings = context.claim.folder, context.claim.folder.settings
    listing = input_listing(folder, inputs)
    if listing.problems:
        raise InputError("\n".join(listing.problems))
    owners = {name: " and ".join(present_owners(settings, name, manifest)) for name, manifest in inputs.items()}
    files = tuple(file for file in listing.files if not owners[file.table])
    warnings = [*listing.warnings]
    for file in (file for file in listing.files if owners[file.table]):
        warnings.append(f"{file.source} was not read: {file.table} is filled by {owners[file.table]}.")
    without_files = [name for name in TABLES if not any(file.table == name for file in files)]
    for name in without_files:
        for subjob in yet_to_run(settings, name, inputs[name]):
            warnings.append(f"Subjob {subjob} has not filled {name} yet. {how_to_run(settings, subjob)}")
            if needs_ledger and name in HISTORIES:
                raise InputError(warnings[-1])
    if needs_ledger and all(name in without_files and not owners[name] for name in HISTORIES):
        lack = f"There is no file or folder named {LEDGER.name} in {folder.input}, nor one named {SALES_HISTORY.name}."
        raise InputError(" ".join([lack, *listing.warnings]))
    return replace(listing, files=files, warnings=tuple(warnings))


def _apply(
    context: Context, folder: Storage, current: Mapping[str, Manifest], changes: Sequence["_Change"]
) -> Plan[dict[str, Manifest] | None]:
    """Read, check and merge the changes. Returns the new manifests, or None if a file changed while it was read."""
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

    merges = [(change, task) for change in changes for task in change.merging.tasks(store, len(context.linked_jobs))]
    merged = yield Stage("merging", tuple(Chunk(task, label=task.table) for _, task in merges))
    return {
        change.table: change.manifest(
            [file for (owner, _), file in zip(merges, merged, strict=True) if owner is change]
        )
        for change in changes
    }


def _refuse_mismatches(context: Context, current: Mapping[str, Manifest], changes: Sequence["_Change"]) -> None:
    """Refuse what shows only across files: a second export of ledger entries, and item codes without their zeros."""
    sets = {name: list(manifest.sorted_sets) for name, manifest in current.items() if name in TABLES}
    for change in changes:
        kept = {name: source.days for name, source in change.kept_sources.items()}
        refuse_doubled_days(kept | {file.source: change.days_of(file) for file in change.to_read})
        sets[change.table] = [files for files in change.merging.kept_sets if not change.merging.has_gone_rows(files)]
    if not changes or context.claim.folder.settings.reading.leading_zeros_matter:
        return
    new = {
        file.source: [tuple(piece for piece in change.new if file.source in piece.sources)]
        for change in changes
        for file in change.to_read
    }
    refuse_mixed_zeros(context.catalog.store, sets, new)


@dataclass
class _Change:
    """What happens to one table in a load."""

    table: str
    before: Manifest
    gone: tuple[str, ...]
    """The files whose stored rows are dropped, because they were removed or have changed, or the rows are damaged."""
    to_read: list[InputFile]
    pieces: list[Pieces] = field(default_factory=list)
    repeats: list[Repeats] = field(default_factory=list)

    @classmethod
    def find(cls, table: str, before: Manifest, listing: Listing, context: Context) -> "_Change | None":
        files = [file for file in listing.files if file.table == table]
        stamps = {file.source: file.version for file in files}
        gone = {name for name, source in before.sources.items() if stamps.get(name) != source.stamp}
        gone |= {name for file in before.files if file.path in context.damaged for name in file.sources}
        gone -= set(present_owners(context.claim.folder.settings, table, before))
        # A file that repeated rows of a dropped file was stored without them, so it is read again too.
        while leaning := {name for name, source in before.sources.items() if gone & set(source.repeats)} - gone:
            gone |= leaning
        to_read = [file for file in files if file.source in gone or file.source not in before.sources]
        return cls(table, before, tuple(sorted(gone)), to_read) if gone or to_read else None

    @property
    def new(self) -> tuple[DataFile, ...]:
        return tuple(file for result in self.pieces for file in result.files)

    @property
    def kept_sources(self) -> dict[str, SourceState]:
        return {name: source for name, source in self.before.sources.items() if name not in self.gone}

    @property
    def merging(self) -> Merging:
        repeats = tuple(result.rows for result in self.repeats if result.rows)
        return Merging(self.table, self.before.sorted_sets, self.gone, self.new, repeats)

    def days_of(self, file: InputFile) -> Digests:
        return add_digests(result.days for result in self.pieces if result.source == file.source)

    def reads(self, folder: Storage, store: Storage, profiles: tuple[str, ...]) -> list[ReadPart]:
        parts = [(file, part) for file in self.to_read for part in split_file(folder, file)]
        return [ReadPart(folder, store, file, part, profiles, staged=len(parts) > 1) for file, part in parts]

    def checks(self, store: Storage) -> Iterator[FindRepeats]:
        kept = tuple(file for files in self.merging.kept_sets for file in files)
        if self.table != LEDGER.name:
            if self.new and self.table != SALES_HISTORY.name:  # that has no key
                yield FindRepeats(store, self.table, kept, self.new, self.gone)
            return
        doubtful = [f.entry_nos for p in self.pieces for f, twice in zip(p.files, p.has_repeats, strict=True) if twice]
        old = [source.entry_nos for source in self.kept_sources.values()]
        spans = _overlaps(_spans([*doubtful, *(file.entry_nos for file in self.new)]), _spans(old))
        if not spans:
            return

        def meeting(files: Sequence[DataFile]) -> tuple[DataFile, ...]:
            return tuple(file for file in files if meets(file.entry_nos, [(spans[0][0], spans[-1][1])]))

        kept, new = meeting(kept), meeting(self.new)
        old_rows = min(sum(file.rows for file in kept), sum(last - first + 1 for first, last in spans))
        parts = -(-(old_rows + sum(file.rows for file in new)) // (2 * BATCH_ROWS))
        for part in range(parts):
            yield FindRepeats(store, self.table, kept, new, self.gone, tuple(spans), (part, parts))

    def manifest(self, merged: Sequence[DataFile | None]) -> Manifest:
        sources = self.kept_sources
        for file in self.to_read:
            span = hull(piece.entry_nos for piece in self.new if file.source in piece.sources)
            repeated = {other for result in self.repeats for one, other in result.repeated if one == file.source}
            sources[file.source] = SourceState(file.version, span, tuple(sorted(repeated)), self.days_of(file))
        return Manifest(self.merging.sorted_sets(merged), sources)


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
    """The ranges of entry numbers that a new file shares with any other file. Only these can hold repeats."""
    shared, reached = [], None
    for first, last in sorted([*new, *_joined(old)]):
        if reached is not None and first <= reached:
            shared.append((first, min(last, reached)))
        reached = last if reached is None else max(reached, last)
    return _joined(shared)
