"""A seeded chain: its locations, what its planner has set, and what its customers want on each day."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from random import Random

import numpy as np

WAREHOUSE = "WH"
STORES = ("S1", "S2", "S3", "S4")
CLOSED_ON_SUNDAYS = "S3"
HOLIDAYS = (date(2026, 4, 3), date(2026, 5, 25), date(2026, 5, 26))
FIRST_NIGHT = date(2026, 3, 2)
DAY = timedelta(days=1)
ZERO = Decimal(0)


@dataclass(frozen=True)
class Policy:
    """What the planner has set. Each field is a column of `parameters`, and None leaves it blank."""

    calculation_type: str = "average_usage"
    stock_cover_days: int | None = None
    warehouse_cover_days: int | None = None
    manual_daily_sales: Decimal | None = None
    reorder_point: Decimal | None = None
    maximum_inventory: Decimal | None = None
    lead_time_days: int | None = None
    transfer_lead_time_days: int | None = None
    order_multiple: Decimal | None = None
    transfer_multiple: Decimal | None = None
    rounding_precision_percent: int | None = None
    replenish_from: str | None = None


@dataclass(frozen=True, eq=False)
class Sku:
    item: str
    location: str
    policy: Policy = field(repr=False)
    rate: Decimal = field(repr=False)  # What customers want on an average open day.
    opening_stock: Decimal = field(repr=False)  # What it holds on the first night.

    @property
    def lead_time(self):
        return self.policy.transfer_lead_time_days if self.policy.replenish_from else self.policy.lead_time_days

    @property
    def pack(self):
        return (self.policy.transfer_multiple if self.policy.replenish_from else self.policy.order_multiple) or 1


class Chain:
    """With steady demand a shelf is asked for the same quantity on every open day, and there are no sales orders."""

    def __init__(self, seed, items, steady):
        self.seed = seed
        self.steady = steady
        self.item_policies = {}
        self.skus = {}
        # The measures ask the same questions of the calendar many times over.
        self.open_days = cache(self.open_days)
        self.delivery_day = cache(self.delivery_day)
        random = Random(seed)
        for number in range(items):
            self._add_item(f"I{number:03}", random)
        self.shelves = [sku for sku in self.skus.values() if sku.location != WAREHOUSE]

    def source_of(self, sku):
        """Return the warehouse's SKU that supplies this one, or None if a vendor does."""
        return self.skus.get((sku.item, sku.policy.replenish_from))

    def supplied_by(self, warehouse):
        shelves = (self.skus[warehouse.item, store] for store in STORES)
        return [shelf for shelf in shelves if self.source_of(shelf) is warehouse]

    def is_open(self, location, day):
        return day not in HOLIDAYS and not (location == CLOSED_ON_SUNDAYS and day.weekday() == 6)

    def open_days(self, location, after, until):
        """Count the open days after one day, up to and including another."""
        return sum(self.is_open(location, after + ahead * DAY) for ahead in range(1, (until - after).days + 1))

    def delivery_day(self, sku, ordered_on):
        """Return the day on whose evening an order arrives. Without a lead time, goods come at once."""
        day = ordered_on + (sku.lead_time or 0) * DAY
        while not self.is_open(sku.location, day):
            day += DAY
        return day

    def demand(self, day):
        """Return what customers want from each shelf on a day. It does not depend on what was ordered."""
        wanted = {shelf: shelf.rate for shelf in self.shelves if self.is_open(shelf.location, day)}
        if self.steady:
            return wanted
        draws = np.random.default_rng([self.seed, day.toordinal()]).poisson([float(rate) for rate in wanted.values()])
        return dict(zip(wanted, map(Decimal, draws.tolist()), strict=True))

    def sales_orders(self, day):
        """Yield the SKU, quantity and shipment date of each order that a customer places on a day."""
        if self.steady:
            return
        random = Random(f"sales orders {self.seed} {day}")
        for sku in self.skus.values():
            if random.random() < 0.01:
                yield sku, Decimal(random.randint(1, 40)), day + random.choice([1, 3, 7, 14, 30, 200]) * DAY

    def _add_item(self, item, random):
        terms = _item_terms(random)
        has_cover = terms.calculation_type != "stock_levels" or random.random() < 0.5
        limits = random.choice(["none", "none", "none", "reorder point", "maximum", "both"])
        usual_cover = random.choice([1, 2, 3, 5, 7, 10, 14, 21])
        transferred_share = random.choice([0, 0.7, 1, 1])
        shelves = []
        for store in STORES:
            rate = Decimal(random.choice(["0.4", "1", "2", "3.5", "6", "10", "25"]))
            cover = usual_cover + random.choice([0, 0, 0, 2])
            policy = replace(
                terms,
                stock_cover_days=cover if has_cover else None,
                replenish_from=WAREHOUSE if random.random() < transferred_share else None,
                **_shelf_values(terms.calculation_type, limits, rate, cover, random),
            )
            stock = ZERO if random.random() < 0.25 else rate * random.randint(1, cover + 5)
            shelves.append(Sku(item, store, policy, rate, stock))

        # The first store's values are set for the whole item, so they must not be taken for the warehouse's own.
        self.item_policies[item] = replace(shelves[0].policy, replenish_from=None)
        self.skus.update({(item, shelf.location): shelf for shelf in shelves})
        supplied = [shelf for shelf in shelves if shelf.policy.replenish_from]
        if supplied:
            policy = self.item_policies[item]
            if random.random() < 0.25:
                days = usual_cover + 2 + (terms.transfer_lead_time_days or 0) + random.choice([3, 7, 14])
                policy = replace(policy, warehouse_cover_days=days)
            stock = sum(shelf.rate for shelf in supplied) * random.choice([0, 2, 10, 20])
            self.skus[item, WAREHOUSE] = Sku(item, WAREHOUSE, policy, ZERO, stock)


def _item_terms(random):
    """Draw the values that an item has in all its locations."""

    def pack(*sizes):
        size = random.choice([None, *sizes])
        return size and Decimal(size)

    return Policy(
        calculation_type=random.choice(["average_usage", "average_usage", "manual_estimate", "stock_levels"]),
        lead_time_days=random.choice([None, 0, 1, 2, 3, 5, 7, 14, 30]),
        transfer_lead_time_days=random.choice([None, 0, 1, 1, 2, 4]),
        order_multiple=pack("1", "0.25", "6", "7.35", "12", "24"),
        transfer_multiple=pack("1", "0.01", "2.5", "4", "6"),
        rounding_precision_percent=random.choice([None, None, None, None, 25, 50]),
    )


def _shelf_values(method, limits, rate, cover, random):
    """Draw the values that a planner would set in proportion to what one shelf sells."""
    values = {}
    reorder_days = random.randint(2, 6)
    if method == "manual_estimate":
        values["manual_daily_sales"] = rate
    if method == "stock_levels" or limits in ("reorder point", "both"):
        values["reorder_point"] = rate * reorder_days
    if method == "stock_levels" or limits in ("maximum", "both"):
        values["maximum_inventory"] = rate * (reorder_days + random.randint(1, cover + 3))
    return values
