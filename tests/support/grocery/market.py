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


@dataclass(frozen=True, eq=False)
class Market:
    first_date: date
    first_night: int
    """The days before this one are history."""
    skus: pd.DataFrame
    """Each SKU's `item_no`, `location_code` and `lead_days`. Its `source` is another SKU's row or `VENDOR`, and
    `listed_on` is the day on whose evening a shelf is first filled."""
    demand: np.ndarray
    """By day and SKU, what shoppers want."""
    closed_dates: tuple[date, ...] = ()
    tables: dict = field(default_factory=dict)
    """More input for Replen, such as `items` and `promotions`."""
    bulk_demand: dict = field(default_factory=dict)
    """By day and then SKU, what a bulk buyer would take. The chain does not mean to stock for it."""
    vanishing: dict = field(default_factory=dict)
    """By day, the SKUs whose goods go missing without an entry in the books."""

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

    def delivery_days(self, night):
        """Return by SKU the day on whose evening that night's order arrives."""
        open_days = np.flatnonzero(self.is_open)
        return open_days[np.searchsorted(open_days, night + self.skus["lead_days"].to_numpy())]

    def with_stores(self, values):
        """Add each store's value to that of the SKU which supplies it."""
        total, stores = values.copy(), self.source != VENDOR
        np.add.at(total, self.source[stores], values[stores])
        return total

    @cached_property
    def launches(self):
        """By day and SKU, the first deliveries, which a person orders. Each is a fair guess at a week's sales."""
        found = np.zeros_like(self.demand)
        for sku, day in self.skus["listed_on"][~self.is_warehouse].items():
            found[day, sku] = (self.demand[day : day + 28, sku].sum() // (4 * UNIT) + 1) * UNIT
        return found
