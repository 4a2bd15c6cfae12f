"""The stages that apply a subjob's staged rows to one table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from replen_actors.base.storage import Storage
from replen_actors.base.tasks import Chunk, Plan, Stage, Task
from replen_actors.ingest.files import BATCH_ROWS
from replen_actors.ingest.subjob_sources import owner_name
from replen_actors.replication.connectors.store import tasks
from replen_actors.replication.connectors.store.target import Staged
from replen_actors.replication.ports import RowCounts
from replen_actors.store.compaction import Merging, rows_in
from replen_actors.store.manifest import DataFile, Manifest, SortedSet, SourceState, Span, hull, meets, only_files
from replen_actors.tables.inputs import PARAMETERS, TABLES


@dataclass
class TableUpsert:
    """Works out a table's next version from its stored files and a subjob's staged rows.

    `StoreCommitter` calls `plan` and then `merge`. Only this subjob's rows are compared or deleted.
    """

    store: Storage
    subjob: str
    table: str
    sorted_sets: Sequence[SortedSet]
    source: SourceState
    """What the manifest records about the subjob's rows in this table."""
    gone: tuple[str, ...]
    """Other sources, whose rows are to be dropped."""
    counts: RowCounts = field(default_factory=RowCounts)
    new: SortedSet = ()
    """Staged files that wait to be merged."""
    spent: list[str] = field(default_factory=list)
    """The paths of files that no manifest will name."""
    places: list[str] = field(default_factory=list)
    """The paths of the files that list struck rows. A resumed run needs them until the table is published."""

    def plan(self, staged: Sequence[Staged]) -> Plan[None]:
        """Check and compare the staged rows, and strike out what they replace. Each group sees the earlier ones."""
        for group in _groups(staged):
            yield from self._apply(group)
        if self.table == PARAMETERS.name and self.new:
            files = (*(file for file in Manifest(tuple(self.sorted_sets)).files if not self.is_gone(file)), *self.new)
            yield from self._stage("checking keys", [tasks.RefuseConflicts(self.store, self.subjob, files)])

    def merge(self, linked_jobs: int) -> Plan[tuple[SortedSet, ...]]:
        """Merge the staged files that remain, and return the table's new sorted sets."""
        merging = Merging(self.table, self.sorted_sets, self.gone, self.new)
        return merging.sorted_sets((yield from self._stage("merging", list(merging.tasks(self.store, linked_jobs)))))

    @property
    def own_sets(self) -> tuple[SortedSet, ...]:
        """The files, stored or new, that have rows of this subjob."""
        return only_files((*self.sorted_sets, self.new), lambda file: owner_name(self.subjob) in file.sources)

    def is_gone(self, file: DataFile) -> bool:
        return not set(file.sources).isdisjoint(self.gone)

    def _apply(self, group: Sequence[Staged]) -> Plan[None]:
        rule, natural = group[0].rule, TABLES[self.table].key
        new = tuple(file for each in group for file in each.files)
        scopes = tuple(dict.fromkeys(each.scope for each in group)) if rule.removes else ()
        voided = tuple(each.voided for each in group if each.voided)
        self.spent += [*_paths(new), *voided, *(scope.keys for scope in scopes if scope.keys)]
        spans = sorted(file.entry_nos for file in new if file.entry_nos)
        is_numbered = all(each.is_numbered for each in group)
        are_distinct = is_numbered and all(one[1] < other[0] for one, other in pairwise(spans))

        def reach(key: Sequence[str]) -> Sequence[Span] | None:
            """The entry numbers of the stored rows that may have the key of a new one. None is any."""
            return spans if not new or (is_numbered and "entry_no" in key) else None

        def refuse_repeats(key: tuple[str, ...], files: SortedSet, old: SortedSet, is_natural: bool) -> Plan[None]:
            if key and files and (old or not (are_distinct and "entry_no" in key)):
                check = partial(tasks.RefuseRepeats, self.store, self.subjob, files, old)
                yield from self._stage("checking keys", [check(part, key, is_natural) for part in _parts(files)])

        yield from refuse_repeats(rule.key, new, (), False)
        reaches: list[Sequence[Span] | None] = [None] * len(voided)
        reaches += [scope.spans if scope.counter == "entry_no" else None for scope in scopes]
        reaches += [reach(rule.key)] if rule.key and not (rule.are_new or rule.replaces) else []
        wanted = None if None in reaches else [span for each in reaches for span in each or ()]
        if old := self._meeting(wanted):
            compare, within = partial(tasks.CompareRows, self.store, self.subjob, new, old), hull(wanted or ())
            to_do = [compare(part, rule, scopes, voided, within) for part in _parts(new)]
            compared: list[tasks.Compared] = yield from self._stage("comparing", to_do)
            counts = sum((each.counts for each in compared), RowCounts())
            new = yield from self._strike(old, new, [one for each in compared for one in each.struck])
        else:
            new = new if rule.replaces or "add" in rule.verbs else ()
            counts = RowCounts(added=rows_in(new))

        if rule.replaces and any(scope.counter or scope.keys for scope in scopes):
            yield from refuse_repeats(rule.key, new, self._meeting(reach(rule.key)), False)
        if not (rule.key and set(rule.key) <= set(natural)):
            yield from refuse_repeats(natural, new, self._meeting(reach(natural)), True)
        self.new, self.counts = (*self.new, *new), self.counts + counts
        entry_nos = hull([self.source.entry_nos, *(file.entry_nos for file in new)])
        self.source = replace(self.source, rows=self.source.rows + counts.added - counts.deleted, entry_nos=entry_nos)

    def _meeting(self, spans: Sequence[Span] | None) -> SortedSet:
        """The subjob's files that may hold an entry number in `spans`. None selects all its files."""
        own = Manifest(self.own_sets).files
        if spans is None:
            return own
        spans = [span for span in spans if meets(self.source.entry_nos, [span])]
        return tuple(file for file in own if meets(file.entry_nos, spans))

    def _strike(self, old: SortedSet, new: SortedSet, struck: Sequence[tasks.Struck]) -> Plan[SortedSet]:
        """Rewrite the files without their struck rows, and return what is left of `new`."""
        own = {file: tuple(each for each in struck if each.file == file.name) for file in (*old, *new)}
        to_do = [tasks.Strike(self.store, f, some) for f, some in own.items() if 0 < sum(s.rows for s in some) < f.rows]
        written: list[DataFile] = yield from self._stage("removing rows", to_do)
        left: dict[DataFile, DataFile | None] = {file: None for file, some in own.items() if some}
        left |= {task.file: file for task, file in zip(to_do, written, strict=True)}
        self.spent += _paths([file for file in written if file.is_staged])

        def after(files: SortedSet) -> SortedSet:
            return tuple(filter(None, (left.get(file, file) for file in files)))

        self.sorted_sets, self.new = [after(each) for each in self.sorted_sets], after(self.new)
        return after(new)

    def _stage(self, name: str, to_do: Sequence[Task]) -> Plan[list]:
        if not to_do:
            return []
        results = yield Stage(name, tuple(Chunk(task, label=f"{self.subjob} {self.table}") for task in to_do))
        self.places += [each.places for each in results if isinstance(each, tasks.Compared)]
        return results


def _groups(staged: Sequence[Staged]) -> Iterator[list[Staged]]:
    """The blocks that can be applied as one.

    Blocks that were selected by keys stay apart, because two parents may bring the same linked row.
    """
    together: dict[object, list[Staged]] = {}
    for each in staged:
        together.setdefault(each.scope.keys or each.rule, []).append(each)
    yield from together.values()


def _parts(files: SortedSet) -> list[tuple[int, int]]:
    count = max(-(-rows_in(files) // BATCH_ROWS), 1)
    return [(number, count) for number in range(count)]


def _paths(files: Sequence[DataFile]) -> list[str]:
    return [path for file in files for path in (file.path, file.index_path)]
