"""What to order, as a pure function of stock, dated lines, demand by day and policy.

Shelves go first. Tier by tier, each warehouse then hands out what it has, and orders for what its stores will order
next. It looks ahead from the state after tonight's transfers, so entering tonight's orders leaves nothing more to
propose.
"""

from dataclasses import dataclass

import numpy as np

from replen_actors.planning.inventory.entries import sums
from replen_actors.planning.network.sharing import Claimants, share_out
from replen_actors.planning.network.warehouses import (
    coming_orders,
    has_target,
    pooled_safety,
    reaches,
    room_for_store_orders,
    safety_by_night,
    sellable_in_range,
    with_store_orders,
)
from replen_actors.planning.policy import projection, safety
from replen_actors.planning.policy.projection import (
    NO_LIMIT,
    Deliveries,
    Demand,
    Lines,
    Policy,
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
    """A warehouse comes with all its stores. Demand reaches as far as `reaches` says, and `AFTERWARDS_DAYS` more for a
    SKU that has a service level, a shelf life or a last day.

    `variation` is needed if any SKU has a service level.
    """
    count = len(stock)
    steps = Steps(*np.zeros((len(Steps._fields), count), np.int64))
    claims = StoreClaims(*np.zeros((len(StoreClaims._fields), count), np.int64))
    claims.sellable[:] = NO_LIMIT
    margins = SafetySteps(*np.zeros((len(SafetySteps._fields), count), np.int64))
    # For a warehouse, and for a shelf with a target, this first pass only finds the days and the projected stock.
    skus = np.flatnonzero(policy.can_order | policy.is_warehouse)
    projection.find_needs(stock, lines, demand, deliveries, policy, claims, margins.stock, skus, steps)
    _add_shelf_targets(stock, lines, demand, policy, variation, steps, margins)
    shelves = np.flatnonzero(policy.can_order & has_target(policy) & ~policy.is_warehouse)
    projection.find_needs(stock, lines, demand, deliveries, policy, claims, margins.stock, shelves, steps)

    counted, _ = split_at_horizon(lines, steps)
    promised = -sums(skus_of(lines), np.minimum(counted, 0), count)
    can_give, (given, asked, sent, lacking) = (
        np.maximum(stock - promised, 0) * policy.can_ship,
        np.zeros((4, count), np.int64),
    )
    reach = reaches(policy, deliveries) if policy.tier.any() else steps.horizon
    ahead, with_orders = room_for_store_orders(steps, policy, reach), demand
    for tier in range(1, policy.tier.max(initial=0) + 1):
        stores = np.flatnonzero(policy.can_order & (np.append(policy.tier, 0)[policy.warehouse] == tier))
        supplier, is_ordering = policy.warehouse[stores], policy.can_order & (policy.tier == tier)
        asked += sums(supplier, steps.rounded[stores], count)
        is_short = (asked > can_give) & ~policy.is_cross_dock
        given[stores] = _given(lines, steps, policy, stores[is_short[supplier]], can_give)[stores]
        sent += sums(supplier, given[stores], count)

        stocking = np.flatnonzero(is_ordering & ~policy.is_cross_dock)
        supplied = stores[(is_ordering & ~policy.is_cross_dock)[supplier]]
        by_night = safety_by_night(demand, deliveries, policy, variation, steps, reach, supplied)
        projection.look_ahead(lines, with_orders, deliveries, policy, by_night, steps, given, supplied, ahead)
        if len(sharers := supplied[policy.shares_cover[policy.warehouse[supplied]]]):
            projection.lacking_cover(stock - sent, lines, with_orders, policy, steps, sharers, lacking)
            lacking[sharers] = np.maximum(lacking - given, coming_orders(ahead))[sharers]
        _add_claims(policy, ahead, lacking, supplied, stocking, claims)
        claims.sellable[stocking] = sellable_in_range(demand, policy, steps, stocking)
        with_orders = with_store_orders(with_orders, ahead, steps, policy, reach, stocking)
        if variation and len(own := stocking[policy.service_level[stocking] > 0]):
            for kept, values in zip(
                margins, pooled_safety(demand, policy, variation, steps, given, with_orders, own), strict=True
            ):
                kept[own] = values[own]
        warehouses = np.flatnonzero(is_ordering)
        projection.find_needs(
            stock - sent, lines, with_orders, deliveries, policy, claims, margins.stock, warehouses, steps
        )

    need = steps.rounded * policy.can_order
    quantity = np.where(policy.warehouse >= 0, given, need)
    return Orders(steps, need, quantity, promised, can_give, asked, sent, ahead, lacking, claims, with_orders, margins)


def _add_shelf_targets(
    stock: np.ndarray,
    lines: Lines,
    demand: Demand,
    policy: Policy,
    variation: Variation | None,
    steps: Steps,
    margins: SafetySteps,
) -> None:
    """A shelf that replaces its sales gets the margin with which it wants just those, less what is on order."""
    if variation and len(own := np.flatnonzero(policy.can_order & (policy.service_level > 0) & ~policy.is_warehouse)):
        found = safety.for_shelves(stock, lines, demand, variation, steps, policy.service_level, policy.life_days, own)
        for kept, values in zip(margins, found, strict=True):
            kept[own] = values
    if len(own := np.flatnonzero(policy.can_order & policy.replaces_sales)):
        on_order = sums(skus_of(lines), np.maximum(split_at_horizon(lines, steps)[0], 0), len(stock))
        margins.stock[own] = (steps.position + policy.unreplaced - on_order - steps.urgent - policy.safety_stock)[own]


def _add_claims(
    policy: Policy,
    ahead: StoreOrders,
    lacking: np.ndarray,
    stores: np.ndarray,
    warehouses: np.ndarray,
    claims: StoreClaims,
) -> None:
    def per_warehouse(quantities: np.ndarray) -> np.ndarray:
        return sums(policy.warehouse[stores], quantities[stores], len(quantities))[warehouses]

    start, shares, coming = (
        ahead.start[warehouses],
        policy.shares_cover[warehouses],
        per_warehouse(coming_orders(ahead)),
    )
    waiting = per_warehouse(ahead.unserved_need) - ahead.by_night[start + ahead.first_served[warehouses]]
    claims.unfilled[warehouses] = np.where(shares, coming, ahead.by_night[start])
    claims.most_waiting[warehouses] = np.where(shares, coming, np.maximum(waiting, 0))
    claims.shared_cover[warehouses] = per_warehouse(lacking)


def split_at_horizon(lines: Lines, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Each line's quantity if it counts tonight, and its quantity if it is due too far ahead."""
    counted = lines.quantity * (lines.day <= steps.last_line_day[skus_of(lines)])
    return counted, lines.quantity - counted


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
