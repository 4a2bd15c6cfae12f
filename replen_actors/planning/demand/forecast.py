"""The forecast of a range of items: a day's expected demand is level x weekday x season x event x promotion.

`history` reads the ledger, and `sales` adds it up. From those totals `factors` learns the factors: in `pooling` for the
chain and its categories, and here for each item. `levels` then finds each SKU's level and spread, from `sums` of its
own last year with the factors taken out.
"""

from functools import cached_property

import numpy as np

from replen_actors.base.arrays import SCALE
from replen_actors.base.weekdays import weekday_of
from replen_actors.planning.demand import pooling, sums
from replen_actors.planning.demand.events import NO_EVENT
from replen_actors.planning.demand.factors import Factors, Totals, learn, refine_weekdays
from replen_actors.planning.demand.levels import LATELY_DAYS, Levels, levels_of
from replen_actors.planning.demand.likes import Likes
from replen_actors.planning.demand.periods import LEVEL_DAYS, WEEKS_IN_YEAR, week_numbers
from replen_actors.planning.demand.sales import Sales
from replen_actors.planning.inventory import ledger_walk

DORMANT_DAYS = 182
"""A SKU that has had nothing to sell for so long may have left the range. It has no forecast, and a person decides."""
UNSOLD_DAYS = 56
"""After this many days in stock a SKU that has never sold borrows no level. One that once did keeps a little."""
PHANTOM_SURPRISE = 10
"""Stock that has not sold is reported once the chance of that is under e to the minus this, or 1 in 22,000."""
FLOOR_SURPRISE = 9
"""The same for sales that keep stopping at one figure of stock."""
_LEAST_LEVEL = 0.01
"""What a SKU borrows if nothing has ever sold."""


class Forecast:
    """Arrays by SKU follow `sales.stock.chosen`. Each step is worked out when it is first asked for."""

    def __init__(self, sales: Sales, likes: Likes | None = None) -> None:
        self._likes, self._lenders = likes, Forecast(likes.lenders.sales) if likes else None
        self.sales, self._rules = sales, sales.stock.rules
        self._of_categories, self._category_level = pooling.category_factors(self._rules, sales.categories)
        self._location_weekdays, self._size = pooling.location_factors(self._rules, sales.locations.to_pylist())

    @cached_property
    def item_factors(self) -> Factors:
        """An item starts from the factors of its category, or from those of the item that it is like."""
        sales = self.sales
        factors = self._of_categories.take(sales.category)
        if (likes := self._likes) and self._lenders:
            lends = likes.is_other_item & (likes.lending_item >= 0)
            item, first = np.unique(sales.item[likes.borrowers[lends]], return_index=True)
            for kept, lent in zip(factors, self._lenders.item_factors, strict=True):
                kept[item] = lent[likes.lending_item[lends][first]]
        for block, sold, due in sales.item_totals():
            inherited = Factors(*(each[block] for each in factors))
            for kept, own in zip(
                factors, learn(Totals(sold, due, np.ones(len(sold))), inherited, sales.cells), strict=True
            ):
                kept[block] = own
        return factors

    @cached_property
    def factors(self) -> Factors:
        """`weekday` has a row for each SKU, and the others one for each item."""
        sales, factors = self.sales, self.item_factors
        weekday = refine_weekdays(
            sales.by_weekday[0],
            sales.by_weekday[1],
            factors.weekday[sales.item] * self._location_weekdays[sales.location],
        )
        return factors._replace(weekday=np.maximum(weekday.round(3), 0.001))

    def shapes(self, first_day: int, count: int) -> sums.Shapes:
        sales, factors, events, days = self.sales, self.factors, self._rules.events, np.arange(count) + first_day
        places = events.factor_places(events.on_days(first_day, count))[events.calendar_of(sales.locations.to_pylist())]
        return sums.Shapes(
            factors.weekday,
            sales.item,
            sales.location.astype(np.int64),
            factors.season,
            np.pad(factors.event, ((0, 0), (0, 1)), constant_values=1),
            factors.promotion,
            first_day,
            weekday_of(days).astype(np.uint8),
            (week_numbers(days) % WEEKS_IN_YEAR).astype(np.uint8),
            np.where(places == NO_EVENT, factors.event.shape[1], places).astype(np.uint32),
            sales.is_open(first_day, count),
        )

    @cached_property
    def sums(self) -> np.ndarray:
        """By block, column and SKU, as `sums.py` names them."""
        sales = self.sales
        out = np.zeros((1 + bool(sales.promotions.first[-1]), len(sales.item), sums.LEVEL_SUMS))
        shapes = self.shapes(sales.cells.last_day + 1 - LEVEL_DAYS, LEVEL_DAYS)
        sums.add_up_levels(sales.history, sales.promotions, shapes, sums.empty_year(), out)
        return np.ascontiguousarray(out.transpose(0, 2, 1))

    @cached_property
    def levels(self) -> Levels:
        sales, unit = self.sales, self.sales.history.unit
        usual = np.maximum(self._category_level, _LEAST_LEVEL)[sales.category][sales.item] * SCALE / unit
        return levels_of(self.sums, sales.item, unit, self._size[sales.location], usual, self.like_level / unit)

    @cached_property
    def like_level(self) -> np.ndarray:
        """What each SKU borrows from the one that it is like, or NaN. A delisted item still lends its last level."""
        found = np.full(len(self.sales.item), np.nan)
        if (likes := self._likes) and (lenders := self._lenders):
            last_level = lenders.levels.level * lenders.sales.history.unit * lenders.has_sold
            found[likes.borrowers] = np.where(
                likes.is_other_item, likes.borrowed(last_level), likes.borrowed(lenders.level)
            )
        return found

    @cached_property
    def has_sold(self) -> np.ndarray:
        """In the last year."""
        return self.sums[:, sums.HALF_LIVES.index(max(sums.HALF_LIVES))].sum(axis=0) > 0

    @cached_property
    def is_dormant(self) -> np.ndarray:
        history, stock = self.sales.history, self.sales.stock
        has_runs = np.diff(history.first_run) > 0
        last_in_stock = np.where(
            has_runs, history.run_stop[history.first_run[1:] - 1] - 1, stock.walked.by_sku[ledger_walk.OPENED]
        )
        last_in_stock = np.maximum(last_in_stock, stock.chosen.values.number("range_from"))
        return (last_in_stock < self.sales.cells.last_day - DORMANT_DAYS) & (stock.figures["inventory"] <= 0)

    @cached_property
    def level(self) -> np.ndarray:
        """What each SKU sells on an average open day, in units of 0.00001 and to four significant digits."""
        stock, chosen = self.sales.stock, self.sales.stock.chosen
        never_sold = (self.sums[:, sums.DAYS_IN_STOCK].sum(axis=0) >= UNSOLD_DAYS) & ~self.has_sold
        never_sold[never_sold] = ~ledger_walk.have_sold(
            stock.entries, stock.skus, np.flatnonzero(never_sold), stock.rules.work_day
        )
        needs_a_sale = chosen.is_warehouse | never_sold | (self.like_level == 0)
        sells = chosen.is_calculated & ~chosen.has_left_range & ~self.is_dormant & (self.has_sold | ~needs_a_sale)
        level = self.levels.level * self.sales.history.unit
        step = 10 ** np.maximum(np.floor(np.log10(level)) - 3, 0)
        return np.rint(level / step) * step * sells

    @cached_property
    def lately(self) -> np.ndarray:
        """How each SKU's last days compare with its level. A day's level is `level * (1 + (lately - 1) * fading)`."""
        return self.levels.lately.round(2)

    def fading(self, first_day: int, count: int) -> np.ndarray:
        """For each of these days, the share of `lately` that still holds."""
        return 0.5 ** (np.maximum(np.arange(count) + first_day - self.sales.cells.last_day - 1, 0) / LATELY_DAYS)

    @cached_property
    def is_phantom(self) -> np.ndarray:
        """The SKUs whose books show stock that has not sold for too long to believe that it is there."""
        history, inventory = self.sales.history, self.sales.stock.figures["inventory"]
        own, until = self.sums[sums.ORDINARY], self.sales.posted_until
        last_sale = np.append(history.day[: history.first_sale[-1]], 0)[history.first_sale[1:] - 1]
        # The silence is that of the ordinary days. If a promoted day has sold since, only the part after it counts.
        share = (until - last_sale) / np.maximum(until - own[sums.LAST_SALE], 1)
        is_stuck = (
            (own[sums.STUCK] >= FLOOR_SURPRISE) & (inventory >= own[sums.STUCK_AT]) & (last_sale == own[sums.LAST_SALE])
        )
        return (inventory > 0) & (is_stuck | (own[sums.SILENCE] * share >= PHANTOM_SURPRISE))

    def by_day(self, skus: np.ndarray, first_day: int, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each of these SKUs' expected demand from `first_day` on, one SKU after another, and each day's lift or -1.

        `starts` says where each SKU's days begin, and ends with their total. With no promotions there are no lifts.
        """
        promotions, expected = self.sales.promotions, np.empty(starts[-1])
        lifts = np.full(starts[-1] if promotions.first[-1] else 0, -1.0)
        shapes = self.shapes(first_day, int(np.diff(starts).max(initial=0)))
        sums.expected_by_day(
            shapes,
            promotions,
            self.level,
            self.lately,
            self.fading(first_day, len(shapes.day_week)),
            self.levels.response,
            skus,
            starts,
            expected,
            lifts,
        )
        return expected, lifts
