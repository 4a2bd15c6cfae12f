"""Stock-outs of a period, ranked by the sales that they are estimated to have lost."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import SCALE, SKU, day_number, flags, is_any, numbers, plain, plain_schema, whole
from replen_actors.base.keys import KeySpace, find, ids_among
from replen_actors.errors import InputError
from replen_actors.reports.publication_reader import PublicationReader, check_filters, matching, with_descriptions
from replen_actors.reports.ranking import batches, page_span, pick, smallest
from replen_actors.store.files import read_file, selected
from replen_actors.store.manifest import DataFile, Selection
from replen_actors.tables.results import RESULTS

View = Literal["ongoing", "started", "ended"]
RELATED_TABLES = ("item_quantities", "items", "closed_days", "locations")
DEFAULT_DAYS = 7
_ESTIMATES = ("daily_sales", "lost_sales", "lost_cost")
_SCHEMA = pa.schema(
    [*plain_schema(RESULTS["out_of_stock"]), ("days_lost", pa.int32()), *((name, pa.float64()) for name in _ESTIMATES)]
)
_TOTALS = pa.schema(
    {"location_code": pa.string(), "count": pa.int64(), "costed": pa.int64()}
    | dict.fromkeys(("lost_sales", "lost_cost"), pa.float64())
)


@dataclass(frozen=True)
class StockOutQuery:
    """Which stock-outs to show: those ongoing on day `last`, or started or ended from `first` to `last`."""

    view: View
    first: date
    last: date
    items: str = ""
    locations: str = ""


def period(work_date: date, first: date | None, last: date | None) -> tuple[date, date]:
    """Fill in the ends of a period that the user left open. It never goes past the work date."""
    last = min(last or work_date, work_date)
    first = first or last - min(timedelta(DEFAULT_DAYS - 1), last - date.min)
    if first > last:
        end = "the work date" if last == work_date else "its end"
        raise InputError(f"From: {first} is after {end}, {last}. Choose an earlier day.")
    return first, last


@dataclass(frozen=True)
class StockOuts:
    """One page of the report, with totals over all its pages."""

    counts: dict[str, int]
    """How many there are in each view."""
    by_location: pa.Table
    """Each location's `count`, `lost_sales` and `lost_cost`, largest loss first. `costed` rows have a cost."""
    rows: pa.Table
    start: int
    """How many rows come before these."""


def stock_outs(published: PublicationReader, query: StockOutQuery, page: int, size: int) -> StockOuts:
    """One page of the report. Pages are numbered from 1."""
    parts = _LossEstimator(published, query, page * size).parts()
    counts = Counter(dict.fromkeys(("ongoing", "started", "ended"), 0))
    for part in parts:
        counts.update(part.counts)
    span, tables = page_span(page, size, counts[query.view]), [part.rows for part in parts if part.rows]
    rows = pick(tables, _ranking(tables, span.stop)[span], _SCHEMA)
    by_location = _add_up(
        [part.totals for part in parts], plain(published.read("locations", ["location_code", "name"]))
    )
    return StockOuts(dict(counts), by_location, with_descriptions(rows, published.items("description")), span.start)


def all_stock_outs(published: PublicationReader, query: StockOutQuery) -> Iterator[pa.Table]:
    """All the rows of the report in batches, for a download."""
    tables = [part.rows for part in _LossEstimator(published, query, None).parts() if part.rows]
    items = published.items("description")
    return (with_descriptions(pick(tables, rows, _SCHEMA), items) for rows in batches(_ranking(tables, None)))


def _ranking(tables: list[pa.Table], count: int | None) -> np.ndarray:
    losses = [rows["lost_sales"].fill_null(0).to_numpy() for rows in tables]
    return smallest(-np.concatenate([np.empty(0), *losses]), count)


def _add_up(parts: list[pa.Table], locations: pa.Table) -> pa.Table:
    each = pa.concat_tables([_TOTALS.empty_table(), *parts])
    codes = whole(each["location_code"]).dictionary_encode()
    sums = [np.bincount(numbers(codes), column.to_numpy()) for column in each.columns[1:]]
    rows = pa.table([codes.dictionary, *sums], schema=_TOTALS)
    names = locations["name"].take(pc.index_in(rows["location_code"], locations["location_code"]))
    return rows.append_column("name", names).sort_by([("lost_sales", "descending"), ("location_code", "ascending")])


@dataclass(frozen=True)
class _FileLosses:
    counts: dict[str, int]
    totals: pa.Table
    rows: pa.Table | None


class _LossEstimator:
    """Estimates a stock-out's lost sales as the SKU's daily sales times its open days within the period.

    Each file gives its totals and only its `keep` largest losses, so that a long period needs little memory.
    """

    def __init__(self, published: PublicationReader, query: StockOutQuery, keep: int | None) -> None:
        check_filters(items=query.items, locations=query.locations)
        self.published, self.query, self.keep = published, query, keep
        self.first, self.last = day_number(query.first), day_number(query.last)
        items = published.items("unit_cost")
        self.costs = items.filter(items["unit_cost"].is_valid())
        closed = published.read("closed_days", ["location_code", "date"])
        days = numbers(closed["date"])
        self.closed = closed.filter((days >= self.first) & (days <= self.last))

    def parts(self) -> list[_FileLosses]:
        return self.published.each_file(self._part, self.query.items)

    def _choose(self, file: DataFile, selection: Selection) -> tuple[Counter[str], pa.Table | None]:
        """How many rows each view has, and those of the view that is asked for."""
        counts, chosen = Counter[str](), []
        for periods in read_file(self.published.store, file, selection).to_batches():
            start, end = self._ends(periods)
            is_shown = start <= self.last
            if self.query.locations:
                is_shown &= matching(periods["location_code"], self.query.locations)
            views = {
                "ongoing": is_shown & (end > self.last),
                "started": is_shown & (start >= self.first),
                "ended": is_shown & (end >= self.first) & (end <= self.last),
            }
            counts.update({name: int(np.count_nonzero(mask)) for name, mask in views.items()})
            chosen.append(periods.filter(views[self.query.view]))
        return counts, pa.Table.from_batches(chosen).combine_chunks() if counts[self.query.view] else None

    def _ends(self, periods: pa.Table | pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
        """Each stock-out's first day, and the day it ended. An ongoing one ends just after the period."""
        back = periods["date_in_stock"]
        return numbers(periods["date_out_of_stock"]), np.where(flags(back.is_valid()), numbers(back), self.last + 1)

    def _part(self, file: DataFile, selection: Selection) -> _FileLosses:
        counts, skus = self._choose(file, selection)
        if skus is None:
            return _FileLosses(counts, _TOTALS.empty_table(), None)
        location, (start, end) = whole(skus["location_code"]), self._ends(skus)
        days = self._open_days(location, np.maximum(start, self.first), np.minimum(end, self.last))
        daily, has_daily = self._daily_sales(skus, selection)
        unit_cost, has_cost = self._unit_costs(skus, selection)
        has_cost &= has_daily
        lost = daily * days  # whole numbers of 0.00001, so equal losses tie exactly
        cost = lost * unit_cost / SCALE**2

        ids = numbers(location).astype(np.intp)
        sums = [np.bincount(ids, weights, len(location.dictionary)) for weights in (None, has_cost, lost, cost)]
        totals = pa.table([location.dictionary, *sums[:2], sums[2] / SCALE, sums[3]], schema=_TOTALS)
        top = smallest(-lost, self.keep)
        estimates = [
            pa.array(days[top], pa.int32()),
            pa.array(daily[top] / SCALE, mask=~has_daily[top]),
            pa.array(lost[top] / SCALE, mask=~has_daily[top]),
            pa.array(cost[top].round(5), mask=~has_cost[top]),
        ]
        kept = pa.table([*skus.take(top).columns, *estimates], names=_SCHEMA.names)
        return _FileLosses(counts, totals.filter(sums[0] > 0), kept)

    def _open_days(self, location: pa.DictionaryArray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        if not self.closed:
            return last - first + 1
        days, column = np.unique(numbers(self.closed["date"]), return_inverse=True)
        row = ids_among(self.closed["location_code"], location.dictionary)
        is_closed = np.zeros((len(location.dictionary), len(days) + 1), bool)
        is_closed[row[row >= 0], column[row >= 0] + 1] = True
        is_closed[:, column[is_any(self.closed["location_code"], "")] + 1] = True
        before, ids = is_closed.cumsum(axis=1, dtype=np.int32), numbers(location)
        closed = before[ids, np.searchsorted(days, last, "right")] - before[ids, np.searchsorted(days, first)]
        return last - first + 1 - closed

    def _daily_sales(self, skus: pa.Table, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
        quantities = self.published.read("item_quantities", [*SKU, "daily_sales"], selection)
        row = find(*KeySpace([quantities, skus]).keys)
        return np.append(numbers(quantities["daily_sales"]), 0.0)[row], row >= 0

    def _unit_costs(self, skus: pa.Table, selection: Selection) -> tuple[np.ndarray, np.ndarray]:
        costs = self.costs.filter(selected(Selection(selection.start, selection.stop), self.costs["item_no"]))
        row = ids_among(skus["item_no"], whole(costs["item_no"]))
        return np.append(numbers(costs["unit_cost"]), 0.0)[row], row >= 0
