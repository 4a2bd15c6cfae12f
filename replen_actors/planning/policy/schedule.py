"""On which nights each SKU orders, and on which days goods can reach it."""

import numpy as np

from replen_actors.base.arrays import numbers, whole
from replen_actors.base.weekdays import EVERY_DAY, weekday_of
from replen_actors.planning.calendars import distinct_rows, open_days
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.network.tiers import upwards
from replen_actors.planning.policy.projection import Deliveries, Policy

_WAITS = 2
"""In each tier, ordering can look past this many waits for an order day or a delivery."""


def quiet_nights(order_days: np.ndarray, delivery_days: np.ndarray, lead_days: np.ndarray, work_day: int) -> np.ndarray:
    """By SKU, a bit for each of the next seven nights on which it does not order. The work date's is the lowest.

    Where several order days reach the same delivery, only the last one orders.
    """

    def quiet(key: int) -> int:
        lead, orders, deliveries = key >> 14, key >> 7 & EVERY_DAY, key & EVERY_DAY

        def first(days: int, earliest: int) -> int:
            return next(day for day in range(earliest, earliest + 7) if days >> weekday_of(work_day + day) & 1)

        def orders_on(night: int) -> bool:
            is_last = first(deliveries, night + lead) < first(deliveries, first(orders, night + 1) + lead)
            return first(orders, night) == night and is_last

        return sum(1 << night for night in range(7) if not orders_on(night))

    # SKUs with the same three terms share one key, which is worked out once.
    keys = (lead_days % 7) << 14 | order_days << 7 | delivery_days
    by_key = np.zeros(7 << 14, np.int64)
    for key in np.flatnonzero(np.bincount(keys)).tolist():
        by_key[key] = quiet(key)
    return by_key[keys]


def days_ahead(stock: StockFigures, policy: Policy, more_days: int) -> tuple[np.ndarray, np.ndarray, Deliveries]:
    """Each SKU's calendar, whether each calendar is open on each day from the work date, and the delivery days.

    They reach `more_days` past any day that ordering can look at.
    """
    closed_days, work_day, locations = (
        stock.tables["closed_days"],
        stock.rules.work_day,
        whole(stock.chosen.skus["location_code"]),
    )
    own = policy.lead_days + policy.cover_days + 2
    closed = np.count_nonzero(np.unique(numbers(closed_days["date"])) >= work_day)
    waits = (closed + 2) * (7 if policy.days_without_delivery.any() else 1) + 7 * policy.quiet_nights.any()
    for stores in reversed(list(upwards(policy.warehouse, policy.tier))):
        own[stores] += own[policy.warehouse[stores]]
    count = int(own.max() + _WAITS * (policy.tier.max() + 1) * waits + more_days)
    calendar, is_open = distinct_rows(open_days(closed_days, locations.dictionary, work_day, count))
    calendar = calendar[numbers(locations)]

    keys = calendar << 7 | policy.days_without_delivery
    is_used = np.bincount(keys) > 0
    used = np.flatnonzero(is_used)
    takes_goods = is_open[used >> 7] & (used[:, None] >> weekday_of(work_day + np.arange(count)) & 1 == 0)
    next_day = np.minimum.accumulate(np.where(takes_goods, np.arange(count), count)[:, ::-1], axis=1)[:, ::-1]
    table = (np.cumsum(is_used) - 1)[keys]
    if len(docked := np.flatnonzero(np.append(policy.is_cross_dock, False)[policy.warehouse])):
        next_day = _through_cross_docks(next_day, table, docked, policy)
    return calendar, is_open, Deliveries(table * count, next_day.ravel())


def _through_cross_docks(next_day: np.ndarray, table: np.ndarray, stores: np.ndarray, policy: Policy) -> np.ndarray:
    """Add the delivery days of stores whose goods must first reach their warehouse, and point `table` to them."""
    warehouse, last = policy.warehouse[stores], next_day.shape[1] - 1
    ways = np.stack([table[warehouse], policy.lead_days[stores] - policy.lead_days[warehouse], table[stores]])
    _, firsts, way = np.unique(
        np.ravel_multi_index(tuple(ways), ways.max(axis=1) + 1), return_index=True, return_inverse=True
    )
    to_warehouse, on_the_road, to_store = ways[:, firsts, None]
    received = next_day[to_warehouse, np.maximum(np.arange(last + 1) - on_the_road, 0)]
    table[stores] = len(next_day) + way
    return np.vstack([next_day, next_day[to_store, np.minimum(received + on_the_road, last)]])
