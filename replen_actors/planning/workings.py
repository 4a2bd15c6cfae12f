"""The calculation of one range of items, from their input to their result tables."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from replen_actors.base.tasks import Progress
from replen_actors.planning.demand.forecast import Forecast
from replen_actors.planning.demand.likes import Likes, blended, likes_of
from replen_actors.planning.demand.sales import Sales
from replen_actors.planning.demand.table import forecasts
from replen_actors.planning.guards.counting import count_evidence
from replen_actors.planning.guards.evidence import Evidence
from replen_actors.planning.guards.holds import NOT_HELD, Held, with_holds
from replen_actors.planning.inventory.ledger_walk import OPENED
from replen_actors.planning.inventory.stock_figures import StockFigures, take_stock
from replen_actors.planning.methods import all_methods
from replen_actors.planning.pipeline import DRAFT, ItemInput
from replen_actors.planning.policy.drafts import Facts, facts_of, with_facts
from replen_actors.planning.policy.ordering import Orders, plan_orders
from replen_actors.planning.policy.outlook import Outlook, outlook_of
from replen_actors.planning.policy.proposals import proposals
from replen_actors.planning.policy.reasons import reasons
from replen_actors.planning.policy.terms import Terms, terms_of
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import RESULTS, Summary


class Workings(StockFigures):
    """The stock figures of some items, and each step from those to their proposals.

    A step is worked out when it is first asked for, and then kept. A run writes its tables from these arrays, and an
    explanation reads the same ones.
    """

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self)

    @cached_property
    def sales(self) -> Sales:
        # Given `self`, the two would refer to each other, and their arrays would outlive the chunk.
        return Sales(StockFigures(**self.own_fields()))

    @cached_property
    def forecast(self) -> Forecast | None:
        """None if no SKU here orders by it."""
        return Forecast(self.sales, self.likes) if self.terms.follows_forecast.any() else None

    @cached_property
    def likes(self) -> Likes | None:
        """None if no SKU here borrows another's history."""
        if not (read_items := self.read_items):
            return None
        return likes_of(self.chosen, lambda codes: work_out(replace(read_items(codes), read_items=None), self.rules))

    @cached_property
    def daily_sales(self) -> np.ndarray:
        """What each SKU is expected to sell on an open day, by its own method."""
        expected = np.zeros(len(self.chosen.keys), np.int64)
        for place, method in enumerate(all_methods()):
            if (is_own := self.terms.method == place).any():
                own = self.forecast.level if self.forecast and method.follows_forecast else method.daily_sales(self)
                expected = np.where(is_own, own, expected).astype(np.int64, copy=False)
        if likes := self.likes:
            averages = np.array([each.relies_on_history and not each.follows_forecast for each in all_methods()])
            own, days = likes.borrowers, self.rules.work_day - self.walked.by_sku[OPENED, likes.borrowers]
            borrowed = blended(expected[own], likes.borrowed(likes.lenders.figures["daily_sales"]), days)
            expected[own] = np.where(averages[self.terms.method[own]], borrowed, expected[own])
        return expected

    @cached_property
    def outlook(self) -> Outlook:
        return outlook_of(self, self.daily_sales, self.terms, self.forecast)

    @cached_property
    def held(self) -> Held:
        ahead = self.outlook
        return with_holds(
            self,
            self.terms.policy,
            partial(plan_orders, ahead.stock, ahead.lines, ahead.demand, ahead.deliveries, variation=ahead.variation),
        )

    @property
    def orders(self) -> Orders:
        return self.held.orders

    def evidence(self, since: int | None, with_orders: bool) -> Evidence:
        """What the guards count. Where nothing is ordered, no accident can change an order."""
        if with_orders and self.terms.policy.can_order.any():
            is_held, orders_later = self.held.why != NOT_HELD, self.orders.steps.may_order == 0
            return count_evidence(self, self.terms.policy.can_order, self.orders.need, is_held, orders_later, since)
        nobody = np.zeros(len(self.chosen.keys), bool)
        return count_evidence(self, nobody, nobody.astype(np.int64), nobody, nobody, since)

    @cached_property
    def vendor_facts(self) -> Facts:
        return facts_of(self, self.terms, self.outlook, self.orders, self.held.why != NOT_HELD)

    def proposals(self) -> pa.Table:
        """As they are before any vendor's minimum is applied."""
        if not self.terms.policy.can_order.any():
            return RESULTS["proposals"].empty_table()
        return self._proposals(np.zeros(len(self.chosen.keys), bool))[2]

    def draft(self) -> pa.Table:
        """The proposals, and a row for each other SKU that counts towards a vendor's minimum or could fill it up."""
        facts = self.vendor_facts
        is_listed, rows, table = self._proposals((facts.minimum > 0) & ((facts.room > 0) | (facts.on_order > 0)))
        return with_facts(table, facts, rows, is_listed)

    def _proposals(self, also: np.ndarray) -> tuple[np.ndarray, np.ndarray, pa.Table]:
        is_phantom = self.terms.follows_forecast & (self.forecast.is_phantom if self.forecast else False)
        is_listed, rows, *words = reasons(self, self.terms, self.outlook, self.held, self.daily_sales, is_phantom, also)
        return is_listed, rows, proposals(self, self.terms.policy, self.orders, rows, *words)

    def forecasts(self) -> pa.Table:
        if not self.forecast or not (variation := self.outlook.variation):
            return RESULTS["forecasts"].empty_table()
        rows = np.flatnonzero(self.terms.follows_forecast & self.chosen.is_calculated)
        return forecasts(self, rows, self.daily_sales, self.outlook.forecast, variation)

    def results(self, wanted: Collection[str] = tuple(RESULTS)) -> tuple[dict[str, pa.Table], Summary]:
        """The result tables, sorted by key. Forecasts and proposals are worked out only if they are `wanted`.

        Where a vendor has a minimum, a draft stands in place of the proposals.
        """
        periods, is_calculated = self.out_of_stock(), self.chosen.is_calculated
        tables = {"out_of_stock": periods, "item_quantities": self.item_quantities()}
        summary = Summary(
            int(is_calculated.sum()), periods["date_in_stock"].null_count, len(periods), self.chosen.skipped
        )
        if "forecasts" in wanted:
            tables["forecasts"] = self.forecasts()
        if "proposals" not in wanted:
            return tables, summary
        summary = replace(summary, without_cover=int((self.terms.lacks_cover & is_calculated).sum()))
        if (self.terms.minimum_order_value * self.terms.policy.can_order).any():
            return tables | {DRAFT: self.draft()}, summary
        tables["proposals"] = self.proposals()
        return tables, replace(summary, proposals=len(tables["proposals"]))


def work_out(given: ItemInput, rules: Rules, progress: Progress = lambda items_done: None) -> Workings:
    """Runs, `calculate()`, `replen check` and explanations all calculate through this function."""
    return Workings(**vars(take_stock(given, rules, progress)))
