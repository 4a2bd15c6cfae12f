"""The one planning pipeline: collect and pool figures, calculate each range of items, and consolidate by vendor.

It is a plan, so it only says which tasks make up each stage. A `Site` says where input and results are kept. On Ray
that is the store, and the engine hands the tasks to linked jobs. In one process it is memory, and threads run them.

A task's `repr` holds all that its result depends on, which lets the engine resume a run at any stage. This module
does not import Numba, as the master has no use for it.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import numbers, whole
from replen_actors.base.tasks import Plan, Progress, Stage, Task
from replen_actors.planning import pooled, vendor_minimums
from replen_actors.planning.demand.pooling import PoolFactors
from replen_actors.planning.guards.evidence import Evidence
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import Summary, add_up

if TYPE_CHECKING:
    from replen_actors.planning.workings import Workings

Part = TypeVar("Part", covariant=True)
"""Some rows of a result table, as a site refers to them: a file in the store, or a table in memory."""


@dataclass(frozen=True)
class ItemInput:
    """All the input that concerns a range of items."""

    ledger: Sequence[pa.Table]
    """Any number of blocks of entries, each sorted by SKU and date."""
    tables: Mapping[str, pa.Table]
    """Every other input table, and perhaps the last good night's `item_quantities` for the guards to compare."""
    item_counter_interval: int = 0
    """After how many items progress is reported. With 0 it is only at the end."""
    read_items: Callable[[Sequence[str]], "ItemInput"] | None = None
    """Reads the items with these codes, which are in order and may be outside the range."""


class ItemRange(Protocol):
    """A range of items with all their locations, whose input is read only where the task runs."""

    def read(self, progress: Progress) -> ItemInput: ...


class Output(Protocol[Part]):
    """Where tasks put result rows, so that rows never pass through the master."""

    def write(self, table: str, rows: pa.Table) -> Part: ...
    def put_aside(self, rows: pa.Table) -> Any:
        """Keep rows for a later stage. Returns what `take_up` needs."""

    def take_up(self, aside: Any) -> pa.Table: ...
    def other_proposals(self) -> pa.Table:
        """In a run of a few items, the published proposals of all the others."""


class Site(Protocol[Part]):
    """Where the pipeline runs."""

    @property
    def output(self) -> Output[Part]: ...
    def stage_by_items(self, name: str, task_for: Callable[[ItemRange], Task]) -> Stage: ...
    def stage(self, name: str, tasks: Sequence[Task]) -> Stage: ...


class PoolingStep(Protocol):
    """Pools figures across all items. It is a frozen dataclass, so that its `repr` is the same in every process."""

    def collect(self, work: "Workings") -> pooled.Figures:
        """Some items' totals by name. They are whole numbers, whose sums do not depend on how the items are split."""

    def pool(self, totals: pooled.Figures, rules: Rules) -> pooled.Figures:
        """From the sums over all items to the figures that go into `rules.pooled`."""


POOLING_STEPS: tuple[PoolingStep, ...] = (PoolFactors(),)
DRAFT = "draft"
"""The name of proposals that still wait for the vendors' minimums."""
DRAFTS_PER_GROUP = 16
"""Each group of vendors reads all drafts, so there are few groups."""


@dataclass(frozen=True)
class Calculated(Generic[Part]):
    """What any task of the pipeline returns."""

    parts: dict[str, Part] = field(default_factory=dict)
    """By result table, the rows that it wrote."""
    summary: Summary = field(default_factory=Summary)
    evidence: Evidence = field(default_factory=Evidence)
    totals: str = ""
    """What it collected for pooling, packed."""
    aside: Any = None
    """What it put aside for the next stage."""


@dataclass(frozen=True)
class Results(Generic[Part]):
    """What the whole pipeline returns."""

    parts: dict[str, list[Part]]
    """By result table, parts whose ranges of items do not overlap."""
    summary: Summary
    evidence: Evidence
    rules: Rules


def plan_pooling(site: Site[Part], rules: Rules) -> Plan[Rules]:
    """Returns the rules with the figures that are pooled over all items."""
    collected = yield site.stage_by_items("collecting", lambda items: Collect(items, rules, POOLING_STEPS))
    totals = pooled.add_up(each.totals for each in collected)
    figures = {name: values for step in POOLING_STEPS for name, values in step.pool(totals, rules).items()}
    return replace(rules, pooled=pooled.pack(figures))


def plan_calculation(site: Site[Part], rules: Rules, tables: tuple[str, ...], since: int | None) -> Plan[Results[Part]]:
    """`since` is the day of the last good night's last posting, if there is such a night to compare with."""
    done = yield site.stage_by_items("calculating", lambda items: Propose(items, rules, tables, since, site.output))
    if drafts := tuple(each.aside for each in done if each.aside is not None):
        groups = 1 + min(len(drafts) - 1, 1) + len(drafts) // DRAFTS_PER_GROUP
        decided = yield site.stage(
            "consolidating", [Consolidate(drafts, (n, groups), site.output) for n in range(groups)]
        )
        changes = tuple(each.aside for each in decided)
        finished = yield site.stage(
            "finishing", [Finish(each, n, changes, site.output) for n, each in enumerate(drafts)]
        )
        done = [step for each in done for step in ((each,) if each.aside is None else (each, finished.pop(0)))]
    parts = {name: [each.parts[name] for each in done if name in each.parts] for name in tables}
    return Results(
        parts, add_up(each.summary for each in done), sum((each.evidence for each in done), Evidence()), rules
    )


def _work_out(items: ItemRange, rules: Rules, progress: Progress) -> "Workings":
    from replen_actors.planning.workings import work_out

    return work_out(items.read(progress), rules, progress)


def _written(output: Output[Part], tables: Mapping[str, pa.Table]) -> dict[str, Part]:
    return {name: output.write(name, rows) for name, rows in tables.items() if rows}


@dataclass(frozen=True)
class Collect:
    """Take the totals of a range of items, for pooling."""

    items: ItemRange
    rules: Rules
    steps: tuple[PoolingStep, ...]

    def run(self, progress: Progress) -> Calculated:
        work = _work_out(self.items, self.rules, progress)
        totals = {name: values for step in self.steps for name, values in step.collect(work).items()}
        return Calculated(totals=pooled.pack(totals))


@dataclass(frozen=True)
class Propose:
    """Calculate a range of items, and write its rows of each wanted table."""

    items: ItemRange
    rules: Rules
    tables: tuple[str, ...]
    since: int | None
    output: Output

    def run(self, progress: Progress) -> Calculated:
        work = _work_out(self.items, self.rules, progress)
        results, summary = work.results(self.tables)
        parts = _written(self.output, {name: results.get(name) for name in self.tables})
        draft = self.output.put_aside(results[DRAFT]) if results.get(DRAFT) else None
        return Calculated(parts, summary, work.evidence(self.since, "proposals" in self.tables), aside=draft)


@dataclass(frozen=True)
class Consolidate:
    """Decide on the orders of one group of vendors."""

    drafts: tuple
    group: tuple[int, int]
    """This group's number, and how many groups there are. A vendor's code decides its group."""
    output: Output

    def run(self, progress: Progress) -> Calculated:
        parts, (number, count) = [], self.group
        for place, aside in enumerate(self.drafts):
            rows = self.output.take_up(aside)
            sources = whole(rows["source"])
            groups = np.array([zlib.crc32(code.encode()) % count for code in sources.dictionary.to_pylist()])
            own = np.flatnonzero((groups[numbers(sources)] == number) & (numbers(rows["minimum"]) > 0))
            rows = rows.drop_columns(vendor_minimums.UNUSED).take(own)
            parts.append(rows.append_column("draft", [np.full(len(own), place)]).append_column("row", [own]))
            progress(0)
        changes = vendor_minimums.decide(pa.concat_tables(parts), self.output.other_proposals())
        return Calculated(aside=self.output.put_aside(changes))


@dataclass(frozen=True)
class Finish:
    """Write the proposals of one range of items, from their draft and what was decided for each group of vendors."""

    draft: Any
    number: int
    changes: tuple
    output: Output

    def run(self, progress: Progress) -> Calculated:
        changes = pa.concat_tables(self.output.take_up(each) for each in self.changes)
        rows = vendor_minimums.finish(
            self.output.take_up(self.draft), changes.filter(numbers(changes["draft"]) == self.number)
        )
        return Calculated(_written(self.output, {"proposals": rows}), Summary(proposals=len(rows)))
