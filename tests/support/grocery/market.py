"""What a chain is given, whatever it orders. Days are counted from `Market.first_date`."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

UNIT = 1000
"""Quantities are whole thousandths of a piece or a kilogram, so that the books add up exactly."""
VENDOR = -1
DAYS_AHEAD = 45
"""The calendar reaches this far past the last night, so that its orders have a day to arrive on."""
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@dataclass(frozen=True, eq=False)
class Market:
    first_date: date
    first_night: int
    """The days before this one are history."""
    skus: pd.DataFrame
    """Each SKU's `item_no`, `location_code` and `lead_days`. Its `source` is another SKU's row or `VENDOR`, and
    `listed_on` is the day on whose evening a shelf is first filled.

    They may also have a `pack`, the `life_days` of what their vendor delivers, the weekdays on which they can be
    `ordered_on` and `delivered_on`, and `is_cross_dock`."""
    demand: np.ndarray
    """By day and SKU, what shoppers want."""
    closed_dates: tuple[date, ...] = ()
    tables: dict = field(default_factory=dict)
    """More input for Replen, such as `items` and `promotions`."""
    bulk_demand: dict = field(default_factory=dict)
    """By day and then SKU, what a bulk buyer would take. The chain does not mean to stock for it."""
    vanishing: dict = field(default_factory=dict)
    """By day, the SKUs whose goods go missing without an entry in the books."""
    launches_by_hand: bool = True
    """Whether a person orders the first delivery of the SKUs that are listed after the first day."""

    @property
    def days(self):
        return len(self.demand)

    @cached_property
    def dates(self):
        return pd.date_range(self.first_date, periods=self.days + DAYS_AHEAD)

    def day_of(self, when):
        return (when - self.first_date).days

    @cached_property
    def source(self):
        return self.skus["source"].to_numpy()

    @cached_property
    def is_warehouse(self):
        return np.isin(np.arange(len(self.skus)), self.source)

    @cached_property
    def is_open(self):
        return ~np.isin(self.dates.date, self.closed_dates)

    @cached_property
    def pack(self):
        return self._column("pack", UNIT)

    @cached_property
    def life_days(self):
        """It is 0 for goods that keep."""
        return self._column("life_days", 0)

    @cached_property
    def is_cross_dock(self):
        return self._column("is_cross_dock", False)

    @cached_property
    def is_cross_docked(self):
        """Marks the SKUs that a cross-dock supplies."""
        return self.is_cross_dock[self.source] & (self.source != VENDOR)

    @cached_property
    def takes_orders(self):
        """By weekday and SKU."""
        return self._weekdays("ordered_on")

    @cached_property
    def takes_deliveries(self):
        return self._weekdays("delivered_on")

    def delivery_days(self, night):
        """Return by SKU the day on whose evening that night's order arrives.

        An order waits for a day on which it is taken, and a cross-dock sends goods on only once they have come.
        """
        lead_days = self.skus["lead_days"].to_numpy()
        taken = self._first_days(np.full(len(lead_days), night), self.takes_orders, np.ones_like(self.is_open))
        due = self._first_days(taken + lead_days, self.takes_deliveries, self.is_open)
        passed_on = self._first_days(due[self.source] + lead_days, self.takes_deliveries, self.is_open)
        return np.where(self.is_cross_docked, passed_on, due)

    def _first_days(self, days, by_weekday, by_day):
        skus, first_weekday = np.arange(len(days)), self.first_date.weekday()
        while (waits := ~(by_weekday[(first_weekday + days) % 7, skus] & by_day[days])).any():
            days = days + waits
        return days

    def _column(self, name, default):
        return self.skus[name].to_numpy() if name in self.skus else np.full(len(self.skus), default)

    def _weekdays(self, name):
        return np.array([[day in days for days in self._column(name, " ".join(WEEKDAYS))] for day in WEEKDAYS])

    def with_stores(self, values):
        """Add to each SKU's value those of all that it supplies, through every tier."""
        total = values.copy()
        while (values := self.of_stores(values)).any():
            total += values
        return total

    def of_stores(self, values):
        """Return by SKU the sum of the values of those that it supplies."""
        total, stores = np.zeros_like(values), self.source != VENDOR
        np.add.at(total, self.source[stores], values[stores])
        return total

    @cached_property
    def launches(self):
        """By day and SKU, the first deliveries, which a person orders. Each is a fair guess at a week's sales."""
        found = np.zeros_like(self.demand)
        for sku, day in self.skus["listed_on"][~self.is_warehouse].items():
            if day == 0 or self.launches_by_hand:
                found[day, sku] = (self.demand[day : day + 28, sku].sum() // (4 * UNIT) + 1) * UNIT
        return found
