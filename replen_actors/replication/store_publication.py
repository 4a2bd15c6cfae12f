"""What a job's subjobs have committed to the store, until it has passed the guards and is published."""

from collections.abc import Iterable, Mapping

from replen_actors.engine.context import Context
from replen_actors.errors import DoubtfulInput, InputError
from replen_actors.planning.guards.findings import Finding, Verdicts
from replen_actors.planning.guards.table_sizes import shrunk_ledger, shrunk_tables
from replen_actors.store.manifest import Manifest
from replen_actors.store.ownership import yet_to_run
from replen_actors.tables.inputs import LEDGER


class StorePublication:
    """Holds the new versions of the tables that one job's subjobs fill. Their `StoreCommitter`s share it.

    A guard that trips must leave the store as it was. So a commit waits here for the end of the job, unless no guard
    can trip after it.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._settings = context, context.claim.folder.settings
        subjobs = [self._settings.subjobs[name] for name in context.claim.job.named("subjobs")]
        self._subjobs = [each for each in subjobs if each.to.connection is None]
        self._before = context.catalog.current() if self._subjobs else {}
        self._pending: dict[str, Manifest] = {}
        self._scratch_files: list[str] = []

    def current(self) -> dict[str, Manifest]:
        """All tables as they will be once this is published."""
        return self._context.catalog.current() | self._pending

    def add(self, changed: Mapping[str, Manifest], scratch_files: Iterable[str]) -> None:
        """The `scratch_files` are deleted on publishing. Until then, a resumed run may need them."""
        self._pending |= changed
        self._scratch_files += scratch_files

    def may_publish_early(self, only_adds: bool) -> bool:
        """Whether no guard can trip later. `only_adds` says that the committing subjob deletes nothing in this run."""
        tables = {rules.to.table for subjob in self._subjobs for rules in subjob.tables}
        had = {table: self._before.get(table, Manifest()).rows for table in tables}
        if self._context.claim.options.allow_shrink or not any(had.values()):
            return True
        has_shrunk = any(manifest.rows < had.get(table, 0) for table, manifest in self._pending.items())
        return only_adds and len(self._subjobs) == 1 and not has_shrunk

    def check(self) -> None:
        """Refuse tables that have lost too many rows, as a nightly run does."""
        verdicts = Verdicts(self._context.warnings, accepted=(), may_stop=True, how_to_accept="--allow-shrink")
        try:
            verdicts.settle([] if self._context.claim.options.allow_shrink else self._findings())
        except DoubtfulInput as error:
            self.refuse(error, "This run")

    def refuse(self, error: InputError, who: str) -> None:
        """Raise the error. A dry run only warns, because it is how one finds out what would be deleted."""
        if not self._context.claim.options.dry_run:
            raise error
        prefix, warnings = f"{who} would be refused: ", self._context.warnings
        warnings[:] = [*(each for each in warnings if not each.startswith(prefix)), f"{prefix}{error}"]

    def publish(self) -> None:
        context = self._context
        if self._pending and not context.claim.options.dry_run:
            context.catalog.publish(context.lease, self._pending, context.clock())
            self._pending = {}
        while self._scratch_files:
            context.catalog.store.delete(self._scratch_files.pop())

    def _findings(self) -> list[Finding]:
        may_be_empty = {rules.to.table for each in self._subjobs for rules in each.tables if rules.may_be_empty}
        before, now = {}, {}
        for table, manifest in (self._before | self._pending).items():
            if table in may_be_empty and table != LEDGER.name and not manifest.rows:
                continue
            old = self._before.get(table, Manifest())
            before[table], now[table] = old.rows, manifest.rows
            # A subjob that has yet to run, such as a renamed one, is about to bring back the rows of those that went.
            if yet_to_run(self._settings, table, manifest):
                before[table] = sum(source.rows for name, source in old.sources.items() if name in manifest.sources)
        return [*shrunk_ledger(before, now), *shrunk_tables(before, now)]
