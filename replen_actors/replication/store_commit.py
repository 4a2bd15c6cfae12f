"""The master's side of a subjob that fills the store, or reads from it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from replen_actors.base.tasks import Plan
from replen_actors.engine.context import Context
from replen_actors.errors import InputError, NotFound
from replen_actors.ingest.subjob_sources import owner_name, subjobs_filling, table_to_fill
from replen_actors.replication import ports
from replen_actors.replication.checkpoint import Checkpoint
from replen_actors.replication.connections import naming
from replen_actors.replication.connectors.store.source import StoreSource
from replen_actors.replication.connectors.store.target import Staged, StoreTarget
from replen_actors.replication.ports import RowCounts, Target, would_empty
from replen_actors.replication.store_publication import StorePublication
from replen_actors.replication.upsert import TableUpsert
from replen_actors.store.catalog import READ_SEC
from replen_actors.store.compaction import refuse_mixed_zeros
from replen_actors.store.manifest import Manifest, SourceState, only_files
from replen_actors.store.ownership import input_listing, present_owners, require_known_owners
from replen_actors.tables.inputs import LEDGER, TABLES

_PUSH_SEC = 6 * READ_SEC


def store_source(context: Context) -> ports.Source:
    """The published tables that the job's subjobs read, pinned so that clean-up leaves them."""
    subjobs = [context.claim.folder.settings.subjobs[name] for name in context.claim.job.named("subjobs")]
    publication, manifests = None, {}
    for table in {rules.source.table for each in subjobs if not each.source.connection for rules in each.tables}:
        with suppress(NotFound):  # the subjob that reads the table reports this
            publication, manifest = context.catalog.pin(table, context.clock(), None, publication, _PUSH_SEC)
            manifests[table] = Manifest(manifest.sorted_sets)
    return StoreSource(context.catalog.store, manifests)


class StoreCommitter:
    """Commits the blocks of one subjob to the store. The plan of a replication job calls it in the master.

    Linked jobs only stage rows. This merges them into their tables, and hands those to the job's `publication`
    together with the checkpoint, so that the two always agree.
    """

    def __init__(self, context: Context, subjob: str, publication: StorePublication) -> None:
        self._publication = publication
        self._context, self._subjob, self._owner = context, subjob, owner_name(subjob)
        self._settings = settings = context.claim.folder.settings
        self._stamp = settings.reading.model_dump_json(exclude_defaults=True, exclude={"files"})
        current = context.catalog.current()
        require_known_owners(context.claim.folder, current)
        with naming(subjob, ()):
            names = (table_to_fill(rules.to.table).name for rules in settings.subjobs[subjob].tables)
            self._tables = list(dict.fromkeys(names))
            self._refuse_files(current)
        self._checkpoint = self._checkpoint_in(current)

    def target(self, has_local_numbers: bool = False) -> Target:
        """The store as linked jobs write to it. `has_local_numbers` is the source's capability of that name."""
        settings, plain_numbers = self._settings, {"decimal_separator": "."}
        reading = settings.reading if has_local_numbers else settings.reading.model_copy(update=plain_numbers)
        return StoreTarget(self._context.catalog.store, reading, tuple(settings.sales_profiles), self._checkpoint)

    def commit(self, staged: Sequence[Staged], checkpoint: Checkpoint) -> Plan[RowCounts]:
        """Work the staged rows of one or more blocks into their tables, and add those to the publication."""
        if not staged and checkpoint == self._checkpoint:
            return RowCounts()
        context, current = self._context, self._publication.current()
        before = {table: current.get(table, Manifest()) for table in (*self._tables, *self._deserted(current))}
        tables = [self._upsert(table, manifest) for table, manifest in before.items()]
        changed = {}
        for each in tables:
            own, had = [one for one in staged if one.rule.table == each.table], each.source.rows
            yield from each.plan(own)
            if had and not each.source.rows and not any(one.may_empty for one in own):
                self._publication.refuse(would_empty(each.table), f"Subjob {self._subjob}")
        for each in tables:
            sources = {name: source for name, source in before[each.table].sources.items() if name not in each.gone}
            if each.table in self._tables:
                text = checkpoint.to_json() if each.table == self._tables[0] else ""
                sources[self._owner] = replace(each.source, stamp=self._stamp, checkpoint=text)
            changed[each.table] = Manifest((yield from each.merge(len(context.linked_jobs))), sources)

        # No stage comes after this, so it sees what subjobs beside this one have committed.
        self._refuse_mixed_zeros(tables)
        for path in (path for each in tables for path in each.spent):
            context.catalog.store.delete(path)
        changed = {table: manifest for table, manifest in changed.items() if manifest != before[table]}
        if self._is_token_alone(changed, checkpoint):
            changed = {}
        else:
            self._checkpoint = checkpoint
        self._publication.add(changed, (path for each in tables for path in each.places))
        return sum((each.counts for each in tables), RowCounts())

    def _refuse_files(self, current: Mapping[str, Manifest]) -> None:
        """Refuse to start filling a table that has files in the input folder."""
        first = {table: current.get(table, Manifest()) for table in self._tables}
        first = {table: each for table, each in first.items() if not present_owners(self._settings, table, each)}
        listing = input_listing(self._context.claim.folder, first).files if first else ()
        for table in first:
            if names := [file.source for file in listing if file.table == table]:
                more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
                raise InputError(
                    f"{table} comes from files in {self._context.claim.folder.input}: {', '.join(names[:5])}{more}. "
                    "A table is filled by files or by subjobs, so move them away first."
                )

    def _checkpoint_in(self, current: Mapping[str, Manifest]) -> Checkpoint:
        """The subjob's checkpoint, which is kept in the manifest of its first table."""
        sources = [current.get(table, Manifest()).sources.get(self._owner) for table in self._tables]
        checkpoint = Checkpoint.from_json(sources[0].checkpoint if sources[0] else None)
        is_sound = checkpoint.layout and all(each and each.stamp == self._stamp for each in sources)
        # Rows that were cleaned by other settings, or that the checkpoint does not stand for, are reconciled.
        return checkpoint if is_sound or not any(sources) else replace(checkpoint, layout="unknown")

    def _deserted(self, current: Mapping[str, Manifest]) -> list[str]:
        """Other tables with rows of subjobs that no longer exist. The ledger is left to a load, which guards it."""
        busy = {*self._context.claim.job.named("subjobs")}
        tables = (table for table in current if table in TABLES and table != LEDGER.name)
        idle = (table for table in tables if busy.isdisjoint(subjobs_filling(self._settings, table)))
        return [table for table in idle if self._gone(table, current[table])]

    def _gone(self, table: str, manifest: Manifest) -> tuple[str, ...]:
        """The sources whose rows are to be dropped from the table."""
        present = present_owners(self._settings, table, manifest)
        others = (name for name, source in manifest.sources.items() if table in self._tables or source.is_subjob)
        return tuple(sorted(name for name in others if name not in present))

    def _upsert(self, table: str, manifest: Manifest) -> TableUpsert:
        source, gone = manifest.sources.get(self._owner, SourceState("")), self._gone(table, manifest)
        return TableUpsert(self._context.catalog.store, self._subjob, table, manifest.sorted_sets, source, gone)

    def _refuse_mixed_zeros(self, tables: Sequence[TableUpsert]) -> None:
        if self._settings.reading.leading_zeros_matter or not any(each.new for each in tables):
            return
        others = {table: manifest.sorted_sets for table, manifest in self._publication.current().items()}
        own = {}
        for each in tables:
            foreign = only_files(each.sorted_sets, lambda file: self._owner not in file.sources)
            others[each.table] = tuple(files for files in foreign if not any(map(each.is_gone, files)))
            # A source that has both spellings of a code means two items, however its rows fell into blocks.
            own[f"{each.table} of {self._owner}"] = each.own_sets
        refuse_mixed_zeros(self._context.catalog.store, others, own)

    def _is_token_alone(self, changed: Mapping[str, Manifest], checkpoint: Checkpoint) -> bool:
        """Whether only the checkpoint's token has changed.

        A block that changed nothing is safe to repeat, so its token is not worth a publication.
        """
        first, current = self._tables[0], self._publication.current()
        is_same = replace(checkpoint, token=self._checkpoint.token) == self._checkpoint
        if changed.keys() != {first} or first not in current or not is_same:
            return False
        token_aside = replace(changed[first].sources[self._owner], checkpoint=self._checkpoint.to_json())
        return replace(changed[first], sources=changed[first].sources | {self._owner: token_aside}) == current[first]
