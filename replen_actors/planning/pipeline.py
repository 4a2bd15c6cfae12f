"""The one planning pipeline: collect and pool figures, calculate each range of items, and consolidate by vendor.

It is a plan, so it only says which tasks make up each stage. A `Site` says where input and results are kept. On Ray
that is the store, and the engine hands the tasks to linked jobs. In one process it is memory, and threads run them.

A task's `repr` holds all that its result depends on, which lets the engine resume a run at any stage. This module
does not import Numba, as the master has no use for it.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SKU, numbers, sort_rows, whole
from replen_actors.base.tasks import Plan, Progress, Stage, Task
from replen_actors.planning import pooled
from replen_actors.planning.demand.pooling import PoolFactors
from replen_actors.planning.guards.evidence import Evidence
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import Summary, add_up

if TYPE_CHECKING:
    from replen_actors.planning.workings import Workings

Part = TypeVar("Part")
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


class ItemRange(Protocol):
    """A range of items with all their locations, whose input is read only where the task runs."""

    def read(self, progress: Progress) -> ItemInput: ...


class Output(Protocol[Part]):
    """Where tasks put result rows, so that rows never pass through the master."""

    def write(self, table: str, rows: pa.Table) -> Part: ...
    def read_proposals(self, parts: Sequence[Part], items_of: Part | None = None) -> pa.Table:
        """The rows of `parts`; with `items_of`, only those within that part's range of items."""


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


class VendorStep(Protocol):
    """Changes proposals across all the items of one vendor or warehouse. It too is a frozen dataclass."""

    def consolidate(self, proposals: pa.Table) -> pa.Table:
        """Takes all the rows of some sources in key order, and returns the same SKUs with their new values."""


POOLING_STEPS: tuple[PoolingStep, ...] = (PoolFactors(),)
VENDOR_STEPS: tuple[VendorStep, ...] = ()
"""The steps that every calculation takes. A stage that has no step is left out."""


@dataclass(frozen=True)
class Calculated(Generic[Part]):
    """What any task of the pipeline returns."""

    parts: dict[str, Part] = field(default_factory=dict)
    """By result table, the rows that it wrote."""
    summary: Summary = field(default_factory=Summary)
    evidence: Evidence = field(default_factory=Evidence)
    totals: str = ""
    """What it collected for pooling, packed."""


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
    parts = {name: [each.parts[name] for each in done if name in each.parts] for name in tables}

    if VENDOR_STEPS and (by_items := tuple(parts.get("proposals", ()))):
        groups = [(group, len(by_items)) for group in range(len(by_items))]
        tasks = [Consolidate(by_items, group, VENDOR_STEPS, site.output) for group in groups]
        by_vendor = tuple(part for each in (yield site.stage("consolidating", tasks)) for part in each.parts.values())
        regrouped = yield site.stage("regrouping", [Regroup(by_vendor, part, site.output) for part in by_items])
        parts["proposals"] = [each.parts["proposals"] for each in regrouped]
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
        parts = _written(self.output, {name: results[name] for name in self.tables})
        return Calculated(parts, summary, work.evidence(self.since, "proposals" in self.tables))


@dataclass(frozen=True)
class Consolidate:
    """Apply the vendor steps to one group of vendors."""

    proposals: tuple
    group: tuple[int, int]
    """This group's number, and how many groups there are. A vendor's code decides its group."""
    steps: tuple[VendorStep, ...]
    output: Output

    def run(self, progress: Progress) -> Calculated:
        rows, (number, count) = self.output.read_proposals(self.proposals), self.group
        sources = whole(rows["source"])
        groups = np.array([zlib.crc32(code.encode()) % count for code in sources.dictionary.to_pylist()])
        rows = rows.filter(groups[numbers(sources)] == number)
        for step in self.steps if rows else ():
            rows = step.consolidate(sort_rows(rows, SKU))
        return Calculated(_written(self.output, {"proposals": sort_rows(rows, SKU)}))


@dataclass(frozen=True)
class Regroup:
    """Gather one range of items from the groups of vendors, as a result table is kept in order of items."""

    by_vendor: tuple
    items_of: object
    output: Output

    def run(self, progress: Progress) -> Calculated:
        rows = self.output.read_proposals(self.by_vendor, self.items_of)
        return Calculated(_written(self.output, {"proposals": sort_rows(rows, SKU)}))
