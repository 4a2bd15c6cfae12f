"""What to order, as a pure function of stock, dated lines, demand by day and policy.

Stores go first. Each warehouse then hands out what it has, and buys for what its stores will order next. It looks
ahead from the state after tonight's transfers, so entering tonight's orders leaves nothing more to propose.
"""

from dataclasses import dataclass

import numpy as np

from replen_actors.base.keys import spans_of
from replen_actors.planning.inventory.entries import sums
from replen_actors.planning.network.sharing import Claimants, share_out
from replen_actors.planning.policy import projection, safety
from replen_actors.planning.policy.projection import (
    Deliveries,
    Demand,
    Lines,
    Policy,
    Safety,
    Steps,
    StoreClaims,
    StoreOrders,
)
from replen_actors.planning.policy.safety import SafetySteps, Variation


@dataclass(frozen=True)
class Orders:
    """Tonight's orders by SKU, with every figure that led to them, so that an explanation shows these very numbers."""

    steps: Steps
    need: np.ndarray
    quantity: np.ndarray
    """The need, or a store's share if its warehouse is short."""
    promised: np.ndarray
    """The part of a warehouse's stock that open lines will take."""
    can_give: np.ndarray
    asked: np.ndarray
    sent: np.ndarray
    """What a warehouse's stores need tonight, and what they get."""
    store_orders: StoreOrders
    lacking_cover: np.ndarray
    """By store, what it still lacks after tonight of a cover that it shares with its warehouse."""
    claims: StoreClaims
    warehouse_demand: Demand
    """A warehouse's own sales and its stores' orders together."""
    safety: SafetySteps

    @property
    def has_store_demand(self) -> np.ndarray:
        marks, ahead = (self.asked > 0) | (self.claims.shared_cover > 0), self.store_orders
        nights = np.flatnonzero(ahead.by_night)
        marks[np.searchsorted(ahead.start, nights, "right") - 1] = True
        return marks


def plan_orders(
    stock: np.ndarray,
    lines: Lines,
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    variation: Variation | None = None,
) -> Orders:
    """A warehouse comes with all its stores. Demand reaches as far as `last_days` says.

    `variation` is needed if any SKU has a service level.
    """
    count = len(stock)
    steps = Steps(*np.zeros((len(Steps._fields), count), np.int64))
    claims = StoreClaims(*np.zeros((len(StoreClaims._fields), count), np.int64))
    margins = SafetySteps(*np.zeros((len(SafetySteps._fields), count), np.int64))
    # For a warehouse, and for a SKU with a service level, this first pass only finds the days and the projected stock.
    skus = np.flatnonzero(policy.can_order | policy.is_warehouse)
    projection.find_needs(stock, lines, demand, deliveries, policy, claims, margins.stock, skus, steps)
    has_service_level = policy.can_order & (policy.service_level > 0)
    if variation and len(shelves := np.flatnonzero(has_service_level & ~policy.is_warehouse)):
        found = safety.for_shelves(stock, lines, demand, variation, steps, policy.service_level, shelves)
        for kept, values in zip(margins, found, strict=True):
            kept[shelves] = values
        projection.find_needs(stock, lines, demand, deliveries, policy, claims, margins.stock, shelves, steps)

    stores = np.flatnonzero(policy.can_order & (policy.warehouse >= 0))
    supplier = policy.warehouse[stores]

    def per_warehouse(quantities: np.ndarray) -> np.ndarray:
        return sums(supplier, quantities[stores], count)

    counted, _ = split_at_horizon(lines, steps)
    promised = -sums(skus_of(lines), np.minimum(counted, 0), count)
    can_give, asked = np.maximum(stock - promised, 0) * policy.can_ship, per_warehouse(steps.rounded)
    given = _given(lines, steps, policy, stores[(asked > can_give)[supplier]], can_give)
    sent = per_warehouse(given)

    buying = policy.is_warehouse & policy.can_order
    warehouses, ahead = np.flatnonzero(buying), _room_for_store_orders(steps, policy, buying)
    supplied = stores[buying[supplier]]
    by_night = _safety_by_night(demand, deliveries, policy, variation, steps, supplied[has_service_level[supplied]])
    projection.look_ahead(lines, demand, deliveries, policy, by_night, steps, given, supplied, ahead)
    first_orders = ahead.by_night[(ahead.start + ahead.first_served)[warehouses]]
    claims.unfilled[warehouses] = ahead.by_night[ahead.start[warehouses]]
    claims.most_waiting[warehouses] = np.maximum(per_warehouse(ahead.unserved_need)[warehouses] - first_orders, 0)

    lacking = np.zeros(count, np.int64)
    if len(sharers := stores[(buying & policy.shares_cover)[supplier]]):
        projection.lacking_cover(stock, lines, demand, policy, steps, sharers, lacking)
        coming = coming_orders(ahead)
        lacking[sharers] = np.maximum(lacking - given, coming)[sharers]
        claims.shared_cover[:] = per_warehouse(lacking)
        for claim in (claims.unfilled, claims.most_waiting):
            np.copyto(claim, per_warehouse(coming), where=policy.shares_cover)

    warehouse_demand = _with_store_orders(demand, ahead, steps, policy, warehouses)
    if variation and len(buyers := warehouses[has_service_level[warehouses]]):
        found = _warehouse_safety(demand, policy, variation, steps, given, buyers)
        planned = safety.demand_until(warehouse_demand, buyers, steps.next_delivery_day[buyers])
        for kept, values in zip(margins, found, strict=True):
            kept[buyers] = values[buyers]
        # Slow stores are each unlikely to order, so together they order more than looking ahead for each one shows.
        margins.stock[buyers] += np.maximum(margins.mean[buyers] - planned, 0)
    projection.find_needs(
        stock - sent, lines, warehouse_demand, deliveries, policy, claims, margins.stock, warehouses, steps
    )

    need = steps.rounded * policy.can_order
    quantity = np.where(policy.warehouse >= 0, given, need)
    return Orders(
        steps, need, quantity, promised, can_give, asked, sent, ahead, lacking, claims, warehouse_demand, margins
    )


def last_days(policy: Policy, deliveries: Deliveries) -> np.ndarray:
    """By SKU, the last day whose demand can matter. For a store, that is from the last night its warehouse looks at."""
    count = len(policy.warehouse)
    timing, skus = np.zeros((2, count), np.int64), np.arange(count)
    projection.time_orders(policy, deliveries, skus, skus * 0, timing)
    if (policy.warehouse >= 0).any():
        projection.time_orders(policy, deliveries, skus, np.append(timing[1], 0)[policy.warehouse], timing)
    return timing[1] + safety.AFTERWARDS_DAYS * (policy.service_level > 0)


def split_at_horizon(lines: Lines, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Each line's quantity if it counts tonight, and its quantity if it is due too far ahead."""
    counted = lines.quantity * (lines.day <= steps.last_line_day[skus_of(lines)])
    return counted, lines.quantity - counted


def coming_orders(ahead: StoreOrders) -> np.ndarray:
    """By store, all that it will order after tonight's transfer, as far as its warehouse looked ahead."""
    return ahead.unfilled + ahead.before_delivery + ahead.over_cover


def skus_of(lines: Lines) -> np.ndarray:
    return np.repeat(np.arange(len(lines.first) - 1), np.diff(lines.first))


def claimants_of(lines: Lines, steps: Steps, policy: Policy) -> Claimants:
    # A SKU with no demand counts as selling 0.00001 a day, so that it can be ranked too.
    daily_demand = np.maximum(steps.demand / np.maximum(steps.horizon - steps.delivery_day, 1), 1)
    days = steps.delivery_day, steps.last_line_day
    return Claimants(steps.rounded, policy.multiple, steps.projected, daily_demand, *days, *lines)


def _given(lines: Lines, steps: Steps, policy: Policy, short: np.ndarray, can_give: np.ndarray) -> np.ndarray:
    """Each store's need, or its share if it is one of the `short` ones."""
    given, short = steps.rounded.copy(), short[steps.rounded[short] > 0]
    short = short[np.argsort(policy.warehouse[short], kind="stable")]
    share_out(claimants_of(lines, steps, policy), short, policy.warehouse, can_give, given)
    return given


def _safety_by_night(
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    variation: Variation | None,
    steps: Steps,
    stores: np.ndarray,
) -> Safety:
    """For each night up to their warehouse's horizon. After tonight a store orders once a whole sale is likely."""
    start, nights = np.zeros(len(policy.warehouse), np.int64), steps.horizon[policy.warehouse[stores]] + 1
    if not variation or not len(stores):
        return Safety(start, start)
    start[stores] = np.cumsum(nights) - nights
    place, night = spans_of(nights)
    sku, timing = stores[place], np.zeros((2, len(night)), np.int64)
    projection.time_orders(policy, deliveries, sku, night, timing)
    usual = safety.on_later_nights(demand, variation, policy.service_level, sku, night, timing[0])
    change = usual - usual[start[sku]] - variation.unit[sku] / 2 * (night > 0)
    return Safety(start, steps.safety[sku] + change.astype(np.int64))


def _warehouse_safety(
    demand: Demand, policy: Policy, variation: Variation, steps: Steps, given: np.ndarray, warehouses: np.ndarray
) -> SafetySteps:
    """Only the stores that have a service level add to it, as nothing is known of how the others' sales vary."""
    stores = np.flatnonzero(policy.can_order & (policy.service_level > 0) & np.isin(policy.warehouse, warehouses))
    headroom = steps.position + given - np.maximum(steps.urgent, steps.demand)
    return safety.for_warehouses(
        demand,
        variation,
        policy.service_level,
        steps.next_delivery_day,
        np.concatenate([stores, warehouses]),
        np.concatenate([policy.warehouse[stores], warehouses]),
        np.concatenate([policy.multiple[stores], np.ones(len(warehouses))]),
        np.concatenate([headroom[stores], np.zeros(len(warehouses))]),
    )


def _shipping_lag(delivery_day: np.ndarray) -> np.ndarray:
    """A night's transfers are demand on the next day, as they can take what came that evening.

    An order with no lead time is too late for tonight's transfers, and so serves one night later.
    """
    return np.minimum(delivery_day, 1)


def _room_for_store_orders(steps: Steps, policy: Policy, is_buying: np.ndarray) -> StoreOrders:
    """A warehouse that shares its cover looks only as far as its next delivery, and others to their horizon."""
    lengths = (steps.horizon + 1) * is_buying
    ends = np.cumsum(lengths)
    to_horizon = steps.horizon - _shipping_lag(steps.delivery_day)
    last_night = np.where(policy.shares_cover, steps.next_delivery_day - 1, to_horizon)
    by_store = np.zeros((4, len(lengths)), np.int64)
    by_night = np.zeros(lengths.sum(), np.int64)
    return StoreOrders(ends - lengths, np.maximum(steps.delivery_day, 1), last_night, by_night, *by_store)


def _with_store_orders(
    own: Demand, orders: StoreOrders, steps: Steps, policy: Policy, warehouses: np.ndarray
) -> Demand:
    """Give these warehouses curves of their own, which hold their sales and their stores' orders after tonight.

    Where the cover is shared, the stores' orders are part of what they lack, and so are left out here.
    """
    lengths = steps.horizon[warehouses] + 1
    sku = np.repeat(warehouses, lengths)
    start = orders.start[sku]
    day = np.arange(len(sku)) - start
    ordered = np.cumsum(orders.by_night)  # this may wrap, but the differences are right
    night = np.maximum(day - _shipping_lag(steps.delivery_day)[sku], 0) * ~policy.shares_cover[sku]
    curve = ordered[start + night] - ordered[start] + own.rate[sku] * own.curve[own.start[sku] + day]
    rate, starts = own.rate.copy(), own.start.copy()
    rate[warehouses], starts[warehouses] = 1, orders.start[warehouses] + len(own.curve)
    return Demand(rate, starts, np.concatenate([own.curve, curve]))
