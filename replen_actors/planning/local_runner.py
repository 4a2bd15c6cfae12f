"""Runs the planning pipeline in this process, on threads and with no store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from replen_actors.base.arrays import plain
from replen_actors.base.tasks import Chunk, Plan, Stage, T, Task
from replen_actors.planning.memory_input import MemoryInput, read_input
from replen_actors.planning.night import InputOverview, Night, plan_night
from replen_actors.planning.pipeline import ItemRange
from replen_actors.tables.results import RESULTS, Summary


@dataclass(frozen=True)
class InMemory:
    """The pipeline's site and its output. A part of a result is simply a table."""

    given: MemoryInput

    @property
    def output(self) -> "InMemory":
        return self

    def stage_by_items(self, name: str, task_for: Callable[[ItemRange], Task]) -> Stage:
        return self.stage(name, [task_for(items) for items in self.given.item_ranges()])

    def stage(self, name: str, tasks: Sequence[Task]) -> Stage:
        return Stage(name, tuple(map(Chunk, tasks)))

    def write(self, table: str, rows: pa.Table) -> pa.Table:
        return plain(rows)

    def put_aside(self, rows: pa.Table) -> pa.Table:
        return rows

    def take_up(self, aside: pa.Table) -> pa.Table:
        return aside

    def other_proposals(self) -> pa.Table:
        return RESULTS["proposals"].empty_table()


def run_plan(plan: Plan[T]) -> T:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        try:
            stage = next(plan)
            while True:
                stage = plan.send(list(pool.map(lambda chunk: chunk.task.run(lambda items_done: None), stage.chunks)))
        except StopIteration as end:
            return end.value


def run_night(
    given: MemoryInput, overview: InputOverview, night: Night, warnings: list[str]
) -> tuple[dict[str, pa.Table], Summary]:
    """The result tables with plain types, and their summary. It adds to `warnings`."""
    results = run_plan(plan_night(InMemory(given), overview, night, warnings)).results
    tables = {
        name: pa.concat_tables(parts or [plain(RESULTS[name].empty_table())]) for name, parts in results.parts.items()
    }
    return tables, results.summary


class _WithLateForecasts(Mapping[str, pa.Table]):
    """Result tables whose `forecasts` no order needed. It is calculated if somebody reads it."""

    def __init__(self, tables: dict[str, pa.Table], given: MemoryInput, night: Night) -> None:
        only = replace(night, tables=("forecasts",))
        self._tables, self._forecasts = tables, cache(lambda: run_night(given, given.overview(), only, [])[0])

    def __getitem__(self, name: str) -> pa.Table:
        return (self._forecasts() if name == "forecasts" else self._tables)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __reduce__(self) -> tuple[type, tuple[dict[str, pa.Table]]]:
        return dict, (dict(self),)


def calculate_in_memory(tables: Mapping[str, Any], night: Night) -> tuple[Mapping[str, pa.Table], Summary, list[str]]:
    """From frames, Arrow tables or paths to the result tables, their summary and warnings."""
    given, warnings = read_input(tables, night.settings.reading), list[str]()
    results, summary = run_night(given, given.overview(), night, warnings)
    return results if results["forecasts"] else _WithLateForecasts(results, given, night), summary, warnings
