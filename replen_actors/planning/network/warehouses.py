"""What a warehouse's stores will order from it, and the safety stock that it holds for them.

A warehouse that is supplied by another counts as one of that one's stores.
"""

import numpy as np

from replen_actors.base.keys import spans_of
from replen_actors.planning.inventory.entries import sums
from replen_actors.planning.network.tiers import upwards
from replen_actors.planning.policy import projection, safety
from replen_actors.planning.policy.projection import (
    AFTERWARDS_DAYS,
    NO_LIMIT,
    Deliveries,
    Demand,
    Policy,
    Safety,
    Steps,
    StoreOrders,
)
from replen_actors.planning.policy.safety import SafetySteps, Variation


def reaches(policy: Policy, deliveries: Deliveries) -> np.ndarray:
    """By SKU, the horizon of its order on the last night that its warehouse looks at, or else of tonight's."""
    count = len(policy.warehouse)
    timing = np.zeros((2, count), np.int64)
    projection.time_orders(policy, deliveries, np.arange(count), np.zeros(count, np.int64), timing)
    reach = timing[1]
    for stores in reversed(list(upwards(policy.warehouse, policy.tier))):
        later = np.zeros((2, len(stores)), np.int64)
        projection.time_orders(policy, deliveries, stores, reach[policy.warehouse[stores]], later)
        reach[stores] = later[1]
    return reach


def room_for_store_orders(steps: Steps, policy: Policy, reach: np.ndarray) -> StoreOrders:
    """A warehouse that shares its cover looks only as far as its next delivery, and others as far as they `reach`."""
    lengths = (reach + 1) * (policy.is_warehouse & policy.can_order)
    lag = _shipping_lag(steps.delivery_day)
    last_counted = np.where(policy.shares_cover, steps.next_delivery_day - 1, steps.horizon - lag)
    return StoreOrders(
        np.cumsum(lengths) - lengths,
        np.maximum(steps.delivery_day, 1),
        last_counted,
        np.where(policy.warehouse >= 0, reach - lag, last_counted),
        np.zeros(lengths.sum(), np.int64),
        *np.zeros((4, len(lengths)), np.int64),
    )


def with_store_orders(
    own: Demand, orders: StoreOrders, steps: Steps, policy: Policy, reach: np.ndarray, warehouses: np.ndarray
) -> Demand:
    """Give these warehouses curves of their own, which hold their sales and their stores' orders after tonight.

    Where the cover is shared, the stores' orders are part of what they lack, and so are left out here.
    """
    lengths = reach[warehouses] + 1
    place, day = spans_of(lengths)
    sku = warehouses[place]
    start, ordered = orders.start[sku], np.cumsum(orders.by_night)  # this may wrap, but the differences are right
    night = np.maximum(day - _shipping_lag(steps.delivery_day)[sku], 0) * ~policy.shares_cover[sku]
    curve = ordered[start + night] - ordered[start] + own.rate[sku] * own.curve[own.start[sku] + day]
    rate, starts = own.rate.copy(), own.start.copy()
    rate[warehouses], starts[warehouses] = 1, np.cumsum(lengths) - lengths + len(own.curve)
    return Demand(rate, starts, np.concatenate([own.curve, curve]))


def safety_by_night(
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    variation: Variation | None,
    steps: Steps,
    reach: np.ndarray,
    stores: np.ndarray,
) -> Safety:
    """For each night that these stores' warehouses look at. A shelf's follows its forecast, and others keep
    tonight's."""
    stores = stores[has_target(policy)[stores]]
    start, nights = np.zeros(len(reach), np.int64), reach[policy.warehouse[stores]] + 1
    start[stores] = np.cumsum(nights) - nights
    place, night = spans_of(nights)
    sku = stores[place]
    by_night = steps.safety[sku]
    if variation and len(own := np.flatnonzero(((policy.service_level > 0) & ~policy.is_warehouse)[sku])):
        sku, night, timing = sku[own], night[own], np.zeros((2, len(own)), np.int64)
        projection.time_orders(policy, deliveries, sku, night, timing)
        usual = safety.on_later_nights(demand, variation, policy.service_level, sku, night, timing[0])
        # After tonight, a store orders once a whole sale is more likely than not.
        change = usual - usual[np.arange(len(own)) - night] - variation.unit[sku] / 2 * (night > 0)
        by_night[own] += change.astype(np.int64)
    return Safety(start, by_night)


def pooled_safety(
    demand: Demand,
    policy: Policy,
    variation: Variation,
    steps: Steps,
    given: np.ndarray,
    with_orders: Demand,
    warehouses: np.ndarray,
) -> SafetySteps:
    """It answers for all the shelves behind it that have a service level. Nothing is known of how the others vary."""
    count, can_order = len(given), policy.can_order
    is_wanted = np.zeros(count, bool)
    is_wanted[warehouses] = True
    headroom = steps.position + given - np.maximum(steps.urgent, steps.demand) - policy.safety_stock
    stores = np.flatnonzero(can_order & (policy.warehouse >= 0))
    per_store = headroom / np.maximum(np.bincount(policy.warehouse[stores], minlength=count), 1)
    found = [(warehouses, warehouses, np.ones(len(warehouses)), np.zeros(len(warehouses)))]
    sellers = through = stores[policy.service_level[stores] > 0]
    pack, room = policy.multiple[sellers], headroom[sellers]
    while len(sellers):
        through = policy.warehouse[through]
        found.append((sellers[counts := is_wanted[through]], through[counts], pack[counts], room[counts]))
        goes_on = can_order[through] & (policy.warehouse[through] >= 0) & ~counts
        sellers, through, pack, room = (each[goes_on] for each in (sellers, through, pack, room))
        pack, room = np.maximum(pack, policy.multiple[through]), room + per_store[through]
    columns = (np.concatenate(each) for each in zip(*found, strict=True))
    foreseen = np.zeros(count)
    foreseen[warehouses] = safety.demand_until(with_orders, warehouses, steps.next_delivery_day[warehouses])
    return safety.for_warehouses(demand, variation, policy.service_level, steps.next_delivery_day, foreseen, *columns)


def sellable_in_range(demand: Demand, policy: Policy, steps: Steps, warehouses: np.ndarray) -> np.ndarray:
    """What the shelves behind these warehouses can sell, from when tonight's order reaches them until their range ends.

    It is `NO_LIMIT` for a warehouse that sells by itself, or that has a shelf with no end in sight.
    """
    count = len(policy.warehouse)
    if not policy.last_day.any():
        return np.full(len(warehouses), NO_LIMIT)
    behind, arrival = np.full(count, -1), steps.delivery_day.copy()
    behind[warehouses] = warehouses
    for stores in reversed(list(upwards(policy.warehouse, policy.tier))):
        stores = stores[policy.can_order[stores] & (behind[policy.warehouse[stores]] >= 0)]
        behind[stores] = behind[policy.warehouse[stores]]
        arrival[stores] = arrival[policy.warehouse[stores]] + policy.lead_days[stores]
    skus = np.flatnonzero(behind >= 0)
    owner, last_day = behind[skus], policy.last_day[skus]
    ends = (last_day > 0) & (last_day <= steps.horizon[owner] + AFTERWARDS_DAYS)
    until = np.where(ends, last_day, steps.horizon[owner])
    sold = safety.demand_until(demand, skus, until) - safety.demand_until(demand, skus, arrival[skus].clip(0, until))
    goes_on = np.bincount(owner, ~ends & (~policy.is_warehouse[skus] | (sold > 0)), count) > 0
    sold = np.maximum(sold, policy.first_quantity[skus] * (arrival[skus] < last_day))
    is_limited = (np.bincount(owner, ends, count) > 0) & ~goes_on
    return np.where(is_limited, sums(owner, sold, count), NO_LIMIT)[warehouses]


def has_target(policy: Policy) -> np.ndarray:
    """The SKUs whose `Steps.urgent` counts."""
    return (policy.service_level > 0) | policy.replaces_sales | policy.is_warehouse


def coming_orders(ahead: StoreOrders) -> np.ndarray:
    """By store, all that it will order after tonight's transfer, up to its warehouse's horizon."""
    return ahead.unfilled + ahead.before_delivery + ahead.over_cover


def _shipping_lag(delivery_day: np.ndarray) -> np.ndarray:
    """A night's transfers are demand on the next day, as they can take what came that evening.

    An order with no lead time is too late for tonight's transfers, and so serves one night later.
    """
    return np.minimum(delivery_day, 1)
