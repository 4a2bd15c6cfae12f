"""A past night as each policy sees it. Every SKU orders by the policy's method, whatever its own is."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import from_numbers, numbers, repeated
from replen_actors.planning.backtest.trial import AVERAGE, FIRST_FORECAST, USUAL_COVER_DAYS, Trial
from replen_actors.planning.demand.forecast import Forecast
from replen_actors.planning.guards.holds import Held, with_holds
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.parameters import Parameters
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.policy.ordering import plan_orders
from replen_actors.planning.policy.projection import Demand, Lines
from replen_actors.planning.workings import Workings, work_out

_OF_TODAY = ("purchase_lines", "sales_lines", "transfer_lines", "assembly_headers", "assembly_lines", "unposted_sales")
"""The tables that say how things stand now, and so nothing about a past night."""


def as_known_then(given: ItemInput) -> ItemInput:
    """The rules of each night see to it that later entries are ignored."""
    return replace(given, tables={**given.tables, **{name: given.tables[name].slice(0, 0) for name in _OF_TODAY}})


class PastNight:
    """The figures and the forecast come from the real ledger up to this night, and all policies share them."""

    def __init__(self, given: ItemInput, trial: Trial, night: int) -> None:
        self._trial, self._figures = trial, work_out(given, trial.rules_of(night))
        self.day, self.chosen = self._figures.rules.work_day, self._figures.chosen

    @cached_property
    def by_average(self) -> Workings:
        cover = self._figures.rules.defaults["stock_cover_days"]
        return self._with("average_usage", {"stock_cover_days": USUAL_COVER_DAYS if cover is None else cover})

    @cached_property
    def by_forecast(self) -> Workings:
        """It has no cover, which would hide what the service level does."""
        level = self._trial.own_level or self._trial.levels[0]
        no_cover = {"stock_cover_days": None, "warehouse_cover_days": None}
        return self._with("forecast", {"service_level_percent": level, **no_cover})

    @property
    def forecast(self) -> Forecast:
        assert self.by_forecast.forecast
        return self.by_forecast.forecast

    @cached_property
    def is_simulated(self) -> np.ndarray:
        """The SKUs that are left to the policies. It takes a person to list a SKU, or to bring back a dormant one."""
        opened, is_counted_later = self._figures.walked.by_sku[ledger_walk.OPENED], self._figures.counts.day > self.day
        # A later count stands in the ledger as an entry of tonight, even for a SKU that does not exist yet.
        is_listed = (opened <= self.day - is_counted_later) & ~self.forecast.is_dormant
        return (self.by_forecast.terms.policy.can_order & is_listed) | self.chosen.is_warehouse

    def expected(self, days: int) -> np.ndarray:
        """By method, day after tonight and SKU, the sales that `average_usage` and the forecast expect."""

        def by_day(demand: Demand) -> np.ndarray:
            return demand.rate * np.diff(demand.curve[demand.start + np.arange(days + 1)[:, None]], axis=0)

        ahead = self.by_forecast.outlook
        return np.array([by_day(ahead.open_days) * self.by_average.daily_sales, by_day(ahead.forecast)])

    def first_delivery(self) -> np.ndarray:
        """By SKU, after how many days its next order would come."""
        policy, deliveries = self.by_forecast.terms.policy, self.by_forecast.outlook.deliveries
        night = np.argmin(policy.quiet_nights[:, None] >> np.arange(7) & 1, axis=1)
        days = deliveries.next_day[deliveries.start + night + policy.lead_days]
        # A warehouse that the ledger does not know must buy before it can give.
        return days + np.append(days * ~self.chosen.is_seen, 0)[policy.warehouse]

    def order(self, place: int, stock: np.ndarray, lines: Lines) -> Held:
        """What the policy in this place orders, with its own stock and lines in place of the real ones."""
        work = self.by_average if place == AVERAGE else self.by_forecast
        policy, ahead = work.terms.policy, work.outlook
        # A SKU joins with its real first delivery. The ledger would never show a simulated one, so it would repeat.
        no_first = np.zeros_like(policy.first_quantity)
        policy = policy._replace(can_order=policy.can_order & self.is_simulated, first_quantity=no_first)
        # At the user's own level, the rows of `parameters` keep theirs.
        if place != AVERAGE and (level := self._trial.levels[place - FIRST_FORECAST]) != self._trial.own_level:
            policy = policy._replace(service_level=np.full_like(policy.service_level, level))
        plan = partial(plan_orders, stock, lines, ahead.demand, ahead.deliveries, variation=ahead.variation)
        return with_holds(work, policy, plan)

    def _with(self, method: str, defaults: Mapping[str, str | int | None]) -> Workings:
        """These `defaults` replace the user's. One that is None is taken out of the rows of `parameters` too."""
        values = self.chosen.values
        rows, levels = values.rows, values.rows["service_level_percent"]
        changed = {name: pa.nulls(len(rows), rows[name].type) for name, value in defaults.items() if value is None}
        changed["calculation_type"] = repeated("", len(rows))
        is_set = np.asarray(levels.is_valid()) & (numbers(levels) > 0)
        changed["service_level_percent"] = from_numbers(numbers(levels), levels.type, is_set)
        for name, column in changed.items():
            rows = rows.set_column(rows.schema.get_field_index(name), name, column)
        rules = self._figures.rules
        rules = replace(rules, defaults={**rules.defaults, **defaults, "calculation_type": method})
        chosen = replace(self.chosen, values=Parameters(rows, values.skus, rules.defaults))
        return replace(Workings(**self._figures.own_fields()), rules=rules, chosen=chosen)
