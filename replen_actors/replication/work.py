"""What every task of a subjob is given."""

from dataclasses import dataclass, field

from replen_actors.base.storage import Storage
from replen_actors.replication.ports import Source, Target, require_name
from replen_actors.replication.routes import Route
from replen_actors.settings.replication import Subjob


@dataclass(frozen=True)
class Work:
    """One subjob, with its source and target, as one master of one run carries it out.

    The run and the lease are part of each task's fingerprint, so no other master ever reuses the task's result.
    """

    name: str
    run_id: str
    lease: int
    subjob: Subjob = field(repr=False)
    source: Source = field(repr=False)
    origin: str = field(repr=False)
    """Identifies the source's data. See `connections.origin_of`."""
    target: Target = field(repr=False)
    shared: frozenset[str]
    """The target tables that other subjobs write too."""
    secrets: tuple[str, ...] = field(repr=False)
    """The passwords and tokens to take out of error messages."""
    store: Storage
    is_dry: bool
    allow_shrink: bool

    def routes(self) -> list[Route]:
        """The route of the subjob's table, and then those of its linked tables."""
        return [Route.resolve(rules, self.source, self.target) for rules in self.subjob.tables]

    def counter(self) -> tuple[str, str] | None:
        """The source's table and field whose rising values tell which rows are new."""
        subjob = self.subjob
        if not (subjob.actions_table or subjob.counter):
            return None
        table = subjob.actions_table or subjob.source.table
        fields = self.source.schema(table).names
        return table, require_name(subjob.counter or "counter", fields, f"{table} has no counter")
