"""Replays the nights of a back-test for one range of items. Nothing here depends on any other item."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SCALE, numbers, whole
from replen_actors.base.filters import parse_filter
from replen_actors.base.keys import KeySpace, find
from replen_actors.base.tasks import Progress
from replen_actors.planning.backtest.policies import PastNight, as_known_then
from replen_actors.planning.backtest.real_days import moved_on, seeds_of, wanted_on
from replen_actors.planning.backtest.stocks import SimulatedStock
from replen_actors.planning.backtest.trial import ACTUAL, AVERAGE, BY_POLICY, COMMON, FIRST_FORECAST, PARTS, Trial
from replen_actors.planning.guards.holds import HUGE, NOT_HELD
from replen_actors.planning.inventory.entries import sums
from replen_actors.planning.parameters import CATEGORY
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.pooled import Figures

WEEK = 7
ABSURD_TIMES = 1000
"""A huge stock is taken for a slip if it is this many times all the demand for its item."""
_AVERAGE_AT_MOST = 3
"""In an estimate of demand the average counts as at most this many times the forecast, as a bulk sale inflates it."""


def replay(given: ItemInput, trial: Trial, progress: Progress = lambda items_done: None) -> Figures:
    """By category, the totals of `COMMON`, and then those of `BY_POLICY` with one number for each policy."""
    simulation = Simulation(trial)
    for number, night in enumerate(simulation.nights(given)):
        progress(len(night.forecast.sales.category) * number // trial.days)
    return simulation.totals()


class _Tally:
    """What is remembered of each SKU from night to night. The last axis of every array goes by SKU."""

    def __init__(self, policies: int) -> None:
        self.is_simulated, self.was_counted, self.is_absurd = np.zeros((3, 0), bool)
        self.demand, self.estimated, self.bulk, self.compared, self.peak, self.week_demand = np.zeros((6, 0))
        self.lost, self.stock, self.order_lines = np.zeros((3, policies, 0))
        self.expected, self.missed, self.week_expected, self.tomorrow = np.zeros((4, 2, 0))
        """These go by method, as the service levels share one forecast."""
        self.week_ahead = np.zeros((2, WEEK, 0))

    def renumber(self, new_place: np.ndarray, count: int) -> None:
        for name, old in vars(self).items():
            new = np.zeros((*old.shape[:-1], count + 1), old.dtype)
            new[..., new_place] = old
            setattr(self, name, np.ascontiguousarray(new[..., :-1]))


class Simulation:
    """Each policy's stock of some items, moved on night by night. Arrays follow the latest night's SKUs."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.stocks = {place: SimulatedStock() for place in range(AVERAGE, FIRST_FORECAST + len(trial.levels))}
        self.ordered: dict[int, np.ndarray] = {}
        """By policy, the latest orders."""
        self._tally = _Tally(1 + len(self.stocks))
        self._night: PastNight | None = None

    def nights(self, given: ItemInput) -> Iterator[PastNight]:
        """Yields each night once its day has been sold and its orders are placed."""
        given = as_known_then(given)
        for number in range(self._trial.days + 1):
            night = PastNight(given, self._trial, number)
            if not len(night.chosen.keys):
                continue
            self._move_to(night)
            self._pass_day(night, number)
            if number % WEEK == 0 or number == self._trial.days:
                self._judge_week(night)
            if number < self._trial.days:
                self._take_over(night, is_first=number == 0)
                self._order(night)
            yield night

    def _move_to(self, night: PastNight) -> None:
        skus, before = night.chosen.skus, self._night.chosen.skus if self._night else night.chosen.skus.slice(0, 0)
        if not skus.equals(before):
            new_place = find(*KeySpace([skus, before]).keys) if before else np.arange(0)
            self._tally.renumber(new_place, len(skus))
            for stock in self.stocks.values():
                stock.renumber(new_place, len(skus))
            self._seeds = seeds_of(night.by_forecast)
        self._night = night

    def _pass_day(self, night: PastNight, number: int) -> None:
        """Sell the day that ends with this night, for the SKUs that the policies had the night before."""
        tally, work = self._tally, night.by_forecast
        counts, moved = tally.is_simulated, moved_on(work, night.day)
        average, forecast = tally.tomorrow
        expected = (np.minimum(average, _AVERAGE_AT_MOST * forecast) + forecast) / 2  # it favours neither method
        wanted = wanted_on(night.forecast, moved._replace(sold=moved.sold * counts), expected * counts, self._seeds)
        real_stock = np.maximum(work.figures["inventory"], 0) * counts
        tally.was_counted |= counts
        tally.demand += wanted.demand
        tally.estimated += wanted.estimated
        tally.bulk += wanted.bulk
        tally.week_demand += wanted.demand * wanted.could_sell
        tally.week_expected += tally.week_ahead[:, (number - 1) % WEEK] * (wanted.could_sell & counts)
        tally.lost[ACTUAL] += wanted.estimated
        tally.stock[ACTUAL] += real_stock
        tally.order_lines[ACTUAL] += (moved.received > 0) & counts
        np.maximum(tally.peak, real_stock, out=tally.peak)

        # A warehouse that may not buy gets what it really got.
        real_receipts = moved.received * (counts & ~work.terms.policy.can_order)
        for place, stock in self.stocks.items():
            tally.lost[place] += stock.take(wanted.demand)
            stock.on_hand += real_receipts
            stock.receive(night.day)
            tally.stock[place] += stock.on_hand * counts
            np.maximum(tally.peak, stock.on_hand, out=tally.peak)

    def _judge_week(self, night: PastNight) -> None:
        """Compare the week's demand with what was expected as it began, on the days when the real shelf had stock."""
        tally = self._tally
        tally.compared += tally.week_demand
        tally.expected += tally.week_expected
        tally.missed += np.abs(tally.week_expected - tally.week_demand)
        tally.week_demand[:], tally.week_expected[:], tally.week_ahead = 0, 0, night.expected(WEEK)

    def _take_over(self, night: PastNight, is_first: bool) -> None:
        """Give every policy the SKUs that join tonight: their real stock, and what was already on its way to them."""
        tally, work = self._tally, night.by_forecast
        joins, tally.is_simulated = night.is_simulated & ~tally.is_simulated, night.is_simulated
        tally.tomorrow = night.expected(1)[:, 0]
        if not joins.any():
            return
        days = night.first_delivery() * joins
        if self._trial.knows_stock:
            on_hand = np.maximum(work.figures["inventory"], 0)
        else:  # enough for a week after the first delivery
            unit = night.forecast.sales.history.unit
            on_hand = (np.ceil(night.forecast.level * (days + WEEK) / unit) * unit).astype(np.int64)
        for stock in self.stocks.values():
            stock.restart(joins, on_hand)
        coming, issued = self._expect_real_receipts(night, on_hand, days)
        # What stores are given comes out of their warehouse, unless it had left there before the first night.
        sent = _by_warehouse(night, coming if is_first else coming + on_hand * joins)
        is_cross_dock = work.terms.policy.is_cross_dock
        if is_first:
            sent = np.minimum(sent, np.where(is_cross_dock, on_hand + coming, issued))
        for stock in self.stocks.values():
            stock.send(sent, is_cross_dock, night.day + days)
            stock.receive(night.day)

    def _expect_real_receipts(self, night: PastNight, on_hand: np.ndarray, days: np.ndarray) -> np.ndarray:
        """Put each SKU's real receipts of the next `days` on order. Returns their sum, and that of its real issues."""
        totals = np.zeros((2, len(days)), np.int64)
        for ahead in range(1, min(days.max(), self._trial.nights[-1].work_day - night.day) + 1):
            moved = moved_on(night.by_forecast, night.day + ahead)
            received = moved.received * (days >= ahead)
            early = np.clip(moved.sold - on_hand, 0, received)  # these were sold on the day they came
            for stock in self.stocks.values():
                stock.expect(early, night.day + ahead - 1)
                stock.expect(received - early, night.day + ahead)
            on_hand = np.maximum(on_hand + moved.received - moved.issued - moved.sold, 0)
            totals += received, moved.issued * (days >= ahead)
        return totals

    def _order(self, night: PastNight) -> None:
        for place, stock in self.stocks.items():
            held = night.order(place, stock.on_hand, stock.lines(night.day))
            self.ordered[place] = quantity = held.orders.quantity
            self._tally.order_lines[place] += quantity > 0
            self._tally.is_absurd |= held.why != NOT_HELD
            due = night.day + held.orders.steps.delivery_day
            stock.send(_by_warehouse(night, quantity), night.by_forecast.terms.policy.is_cross_dock, due)
            stock.expect(quantity, due)
            stock.receive(night.day)

    def totals(self) -> Figures:
        if not (night := self._night):
            return {}
        tally, values, sales = self._tally, night.chosen.values, night.forecast.sales
        is_wanted = tally.was_counted & _matching(night.chosen.skus["location_code"], self._trial.locations)
        is_huge = tally.peak >= np.maximum(HUGE, ABSURD_TIMES * np.bincount(sales.item, tally.demand)[sales.item])
        is_absurd = tally.is_absurd | is_huge | (tally.bulk >= HUGE)
        cost, price = (night.by_forecast.money(name) / SCALE for name in ("unit_cost", "unit_price"))
        is_transfer, method = night.by_forecast.terms.is_transfer, [0, 0, *[1] * len(self._trial.levels)]
        lead_days = np.where(is_transfer, *(values.number(f"{kind}lead_time_days", -1) for kind in ("transfer_", "")))
        quantities = {
            name: getattr(tally, name) for name in ("demand", "estimated", "bulk", "compared", "lost", "stock")
        }
        quantities |= {"expected": tally.expected[method], "missed": tally.missed[method]}
        quantities |= {"lost_value": tally.lost * np.where(price > 0, price, cost), "stock_value": tally.stock * cost}
        by_sku = {name: each / SCALE for name, each in quantities.items()} | {
            "order_lines": tally.order_lines,
            "skus": is_wanted,
            "without_cost": cost == 0,
            "without_price": (cost == 0) & (price == 0),
            "with_cost_as_price": (cost > 0) & (price == 0),
            "without_cover": (values.number("stock_cover_days", -1) < 0) & ~night.chosen.is_warehouse,
            "without_lead_time": lead_days < 0,
        }
        by_sku = {name: each * ~is_absurd for name, each in by_sku.items()} | {"left_out": is_absurd}
        rows = np.rint(np.vstack([by_sku[name] for name in (*COMMON, *BY_POLICY)]) * is_wanted * PARTS).astype(np.int64)
        categories = whole(values.skus[CATEGORY])
        names = categories.dictionary.to_pylist()
        by_category = np.array([sums(numbers(categories), row, len(names)) for row in rows]).T
        return {name: row for name, row in zip(names, by_category, strict=True) if row.any()}


def _by_warehouse(night: PastNight, quantities: np.ndarray) -> np.ndarray:
    stores = np.flatnonzero(night.chosen.warehouse >= 0)
    return sums(night.chosen.warehouse[stores], quantities[stores], len(quantities))


def _matching(codes: pa.ChunkedArray, text: str) -> np.ndarray:
    return parse_filter(text).mask(whole(codes).dictionary)[numbers(codes)]
