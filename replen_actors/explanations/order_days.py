"""On which nights one SKU may order, and why tonight is not one of them."""

import numpy as np

from replen_actors.explanations.records import WhyNoOrder
from replen_actors.planning.demand.periods import MAX_AHEAD_DAYS
from replen_actors.planning.policy.projection import time_orders
from replen_actors.planning.policy.schedule import days_ahead
from replen_actors.planning.workings import Workings

_SPARE_NIGHTS = 14
"""Two weeks past the day from which it may order hold an order night, whatever the weekdays."""


def order_nights(work: Workings, sku: int) -> list[int]:
    """Those of the next seven nights whose weekday is an order day. Tonight is 0."""
    return [night for night in range(7) if not work.terms.policy.quiet_nights[sku] >> night & 1]


def why_not_tonight(work: Workings, sku: int) -> WhyNoOrder | None:
    """What keeps the SKU from ordering tonight, whatever its stock."""
    steps = work.orders.steps
    return _obstacle(work, sku, 0, steps.delivery_day[sku], steps.next_delivery_day[sku])


def next_order_night(work: Workings, sku: int) -> int | None:
    """The first night after tonight on which it may order. None if its range ends first, or starts years from now."""
    policy = work.terms.policy
    count = min(max(policy.first_day[sku], policy.earliest_delivery[sku]), MAX_AHEAD_DAYS) + _SPARE_NIGHTS
    *_, deliveries = days_ahead(work, policy, int(count))
    nights, timing = np.arange(1, count + 1), np.zeros((2, count), np.int64)
    time_orders(policy, deliveries, np.full(count, sku), nights, timing)
    arrivals = deliveries.next_day[deliveries.start[sku] + policy.lead_days[sku] + nights]
    orders = zip(nights.tolist(), arrivals.tolist(), timing[0].tolist(), strict=True)
    return next((order[0] for order in orders if not _obstacle(work, sku, *order)), None)


def _obstacle(work: Workings, sku: int, night: int, delivery: int, following: int) -> WhyNoOrder | None:
    """Names the condition of the projection's `_may_order` that an order on this night fails."""
    policy = work.terms.policy
    if 0 < policy.last_day[sku] <= delivery:
        return WhyNoOrder.RANGE_ENDS_FIRST
    if following < policy.first_day[sku]:
        return WhyNoOrder.BEFORE_RANGE
    if delivery < policy.earliest_delivery[sku]:
        return WhyNoOrder.AWAITS_FIRST_DELIVERY
    return None if night % 7 in order_nights(work, sku) else WhyNoOrder.NOT_ORDER_DAY
