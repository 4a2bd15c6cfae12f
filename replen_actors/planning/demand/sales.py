"""The past sales of a range of items as the forecast sees them, and their totals by cell."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SCALE, numbers, whole
from replen_actors.base.weekdays import weekday_of
from replen_actors.planning.calendars import distinct_rows, open_days
from replen_actors.planning.demand import pooling, sums
from replen_actors.planning.demand.events import NO_EVENT
from replen_actors.planning.demand.factors import Cells
from replen_actors.planning.demand.history import EventDays, History, history_of
from replen_actors.planning.demand.periods import HISTORY_DAYS, MAX_UNPOSTED_DAYS
from replen_actors.planning.demand.promotions import Promotions, promotions_of
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.parameters import CATEGORY
from replen_actors.planning.pooled import Figures

_CELLS_AT_ONCE = 500_000
"""Items are added up in blocks, so that a shop with very many needs little memory."""


class Sales:
    """Arrays by SKU follow `stock.chosen`. Items, locations and categories are known by their places in its codes."""

    def __init__(self, stock: StockFigures) -> None:
        self.stock, skus, rules = stock, stock.chosen.values.skus, stock.rules
        self.cells = Cells(rules.last_sales_day, rules.events)
        begins_item = np.diff(numbers(skus["item_no"]), prepend=-1) != 0
        self.item = np.cumsum(begins_item) - 1
        self.first_sku = np.append(np.flatnonzero(begins_item), len(skus))
        """By item, with one more number to end the last one's SKUs."""
        self.location, self.locations = numbers(skus["location_code"]), whole(skus["location_code"]).dictionary
        self.categories: list[str] = whole(skus[CATEGORY]).dictionary.to_pylist()
        self.category = numbers(skus[CATEGORY])[begins_item]
        """By item."""
        until = [rules.reported_until.get(code, rules.work_day) for code in self.locations.to_pylist()]
        self.posted_until = np.minimum(until, rules.last_sales_day)[self.location]
        """By SKU, the last day whose sales are in the ledger."""
        self.by_weekday = np.zeros((2, len(skus), 7))
        """Each SKU's sales and days in stock, apart from promotions. `item_totals` fills it in."""

    @property
    def unposted_days(self) -> np.ndarray:
        """By SKU, for how many days up to the work date the sales are still to come."""
        return np.minimum(self.stock.rules.work_day - self.posted_until, MAX_UNPOSTED_DAYS)

    @cached_property
    def promotions_and_rows(self) -> tuple[Promotions, pa.Table]:
        return promotions_of(self.stock)

    @property
    def promotions(self) -> Promotions:
        return self.promotions_and_rows[0]

    @cached_property
    def history(self) -> History:
        stock, events, (event_cell, which, _) = self.stock, self.cells.events, self.cells.event_days
        places = np.append(events.factor_places(which), NO_EVENT)[event_cell]
        days = EventDays(self.cells.first_day, places, events.calendar_of(self.locations.to_pylist())[self.location])
        return history_of(
            stock.entries, stock.skus, self.promotions, days, self.posted_until, stock.chosen.is_calculated
        )

    def is_open(self, first_day: int, count: int) -> np.ndarray:
        """By location and day."""
        return open_days(self.stock.tables["closed_days"], self.locations, first_day, count)

    def item_totals(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each block of items: what each sold by cell, and what was expected."""
        cell_map, width, items = self._cell_map(), self.cells.count, len(self.category)
        for first in range(0, items, step := max(_CELLS_AT_ONCE // width, 1)):
            block = slice(first, min(first + step, items))
            own = slice(self.first_sku[block.start], self.first_sku[block.stop])
            totals, row_of = np.zeros((2, block.stop - first, width)), self.item[own] - first
            sums.add_to_cells(
                self.history,
                self.promotions,
                cell_map,
                own.start,
                row_of,
                totals,
                self.by_weekday,
                *np.zeros((2, width)),
            )
            yield block, totals[0], totals[1]

    def totals_to_pool(self) -> Figures:
        """What these items add to the totals of their categories and locations."""
        by_category = np.zeros((len(self.categories), 2 * self.cells.count + 4), np.int64)
        by_location = np.zeros((len(self.locations), 16), np.int64)
        for block, item_sold, item_expected in self.item_totals():
            own = slice(self.first_sku[block.start], self.first_sku[block.stop])
            item, (sold, days), unit = self.item[own] - block.start, self.by_weekday[:, own], self.history.unit[own]
            all_days = days.sum(axis=1)
            rate = sold.sum(axis=1) / np.maximum(all_days, 1)
            weight, quantity = 1 / (1 + rate / sums.HEAVY_UNITS), rate * all_days * unit / SCALE
            rate_sums = np.column_stack(
                [np.bincount(item, weight * each) for each in (quantity, all_days * (rate > 0))]
            )
            sums.add_parts(
                by_category,
                self.category[block],
                pooling.category_totals(item_sold, item_expected, rate_sums),
                pooling.PARTS,
            )

            # A location's size is its sales beside what the same items sell on average.
            item_rate = (np.bincount(item, quantity) / np.maximum(np.bincount(item, all_days * (rate > 0)), 1))[item]
            sizes = np.column_stack([quantity, item_rate * all_days]) / (1 + item_rate / sums.HEAVY_UNITS)[:, None]
            added = np.hstack([sold * weight[:, None], days * (weight * rate)[:, None], sizes])
            sums.add_parts(by_location, self.location[own], added, pooling.PARTS)
        names = [pooling.CATEGORY + code for code in self.categories]
        names += [pooling.LOCATION + code for code in self.locations.to_pylist()]
        return {name: row for name, row in zip(names, [*by_category, *by_location], strict=True) if row.any()}

    def _cell_map(self) -> sums.CellMap:
        cells, days = self.cells, np.arange(HISTORY_DAYS)
        open_calendar, is_open = distinct_rows(self.is_open(cells.first_day, HISTORY_DAYS))
        counts_for = np.column_stack(
            [np.eye(7, dtype=bool)[weekday_of(days + cells.first_day)], np.ones(len(days), bool)]
        )
        open_before = np.zeros((len(is_open), HISTORY_DAYS + 1, 8), np.int16)
        np.cumsum(is_open[:, :, None] & counts_for, axis=1, out=open_before[:, 1:])
        event_cell = cells.event_days[0]
        event_day = np.pad(
            np.where(event_cell >= 0, days, HISTORY_DAYS), ((0, 0), (0, 1)), constant_values=HISTORY_DAYS
        )
        week_cell = cells.week_numbers - cells.week_numbers[0] + cells.weeks.start
        return sums.CellMap(
            cells.first_day,
            cells.promotions.start,
            weekday_of(days + cells.first_day).astype(np.uint8),
            week_cell.astype(np.uint16),
            open_before[:, np.searchsorted(week_cell, np.arange(cells.weeks.stop), "right"), 7].astype(
                float, order="C"
            ),
            open_before,
            np.where(event_cell >= 0, event_cell + cells.weeks.stop, -1),
            np.ascontiguousarray(np.minimum.accumulate(event_day[:, ::-1], axis=1)[:, ::-1]),
            open_calendar[self.location],
            cells.events.calendar_of(self.locations.to_pylist())[self.location],
        )
