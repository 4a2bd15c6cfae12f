"""Proposals before the vendors' minimums are applied, with what that step needs to know of each SKU."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from replen_actors.planning.inventory.entries import sums
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.network.tiers import gathered
from replen_actors.planning.policy.ordering import Orders
from replen_actors.planning.policy.outlook import Outlook
from replen_actors.planning.policy.projection import AFTERWARDS_DAYS, NO_LIMIT
from replen_actors.planning.policy.safety import demand_until
from replen_actors.planning.policy.terms import Terms

MAX_PULLED_DAYS = 56
"""A need is pulled forward from at most this many days after the delivery."""


class Facts(NamedTuple):
    """By SKU. Quantities and money are in units of 0.00001."""

    minimum: np.ndarray
    """Its vendor's minimum order value. It is 0 if there is none, or if the SKU cannot be part of tonight's order."""
    unit_cost: np.ndarray
    on_order: np.ndarray
    """What open purchase lines are dated for tonight's delivery day."""
    cannot_wait: np.ndarray
    """1 if a shelf would run out before the next order's delivery."""
    spare: np.ndarray
    """What it will have beyond its safety stock once tonight's need has come."""
    daily_demand: np.ndarray
    multiple: np.ndarray
    first_step: np.ndarray
    """The least that can be added to its need."""
    room: np.ndarray
    """The most that can be added."""


def facts_of(stock: StockFigures, terms: Terms, outlook: Outlook, orders: Orders, is_held: np.ndarray) -> Facts:
    policy, steps, demand = terms.policy, orders.steps, outlook.demand
    skus = np.arange(len(orders.need))
    by_delivery = demand_until(demand, skus, steps.delivery_day)
    until_next = demand_until(orders.warehouse_demand, skus, steps.next_delivery_day)
    until_next -= demand_until(orders.warehouse_demand, skus, steps.delivery_day)
    days = np.minimum(AFTERWARDS_DAYS, outlook.last_day - steps.delivery_day)
    daily = (demand_until(demand, skus, steps.delivery_day + days) - by_delivery) // days
    daily = gathered(np.add, daily, policy.warehouse, policy.tier)

    margin = np.maximum(steps.safety, 0) * (policy.service_level > 0)
    owed = np.where(policy.is_warehouse, steps.urgent - steps.safety, until_next)
    cannot_wait = (steps.position < owed + margin // 2) | (steps.position <= 0) | (policy.first_quantity > 0)
    cannot_wait |= policy.is_cross_dock

    filled = steps.position + orders.need
    limit = np.minimum(np.where(policy.maximum > 0, policy.maximum, NO_LIMIT), steps.sellable)
    # A warehouse's goods must still be fresh when they reach a shelf, and be gone when the range ends.
    days = np.where(terms.life_days > 0, terms.life_days // np.where(policy.is_warehouse, 2, 1), NO_LIMIT)
    days = np.minimum(days, np.where(terms.days_left > 0, terms.days_left - steps.delivery_day, NO_LIMIT))
    limit = np.where(days <= 2 * MAX_PULLED_DAYS, np.minimum(limit, daily * days.clip(0, 2 * MAX_PULLED_DAYS)), limit)
    spare = filled - margin - policy.safety_stock - policy.reorder_point * policy.by_levels
    room = np.minimum(limit - filled, daily * MAX_PULLED_DAYS - spare + policy.multiple - 1)
    is_fixed = policy.is_cross_dock | policy.replaces_sales | (policy.first_quantity > 0) | (daily == 0)
    # An item whose range is yet to start has no stock, which would make it look the most urgent.
    starts = gathered(
        np.minimum, np.where(policy.is_warehouse, NO_LIMIT, policy.first_day), policy.warehouse, policy.tier
    )
    is_fixed |= starts > steps.next_delivery_day
    on_order = np.zeros(len(skus), np.int64)
    for lines in (each for each in stock.lines if each.column == "qty_on_purchase_order"):
        is_due = lines.is_dated & (lines.day == stock.rules.work_day + steps.delivery_day[lines.sku])
        on_order += sums(lines.sku, lines.quantity * is_due, len(skus))
    return Facts(
        terms.minimum_order_value * (policy.can_order & (steps.may_order > 0) & ~is_held),
        stock.money("unit_cost"),
        np.maximum(on_order, 0),
        (cannot_wait & (orders.need > 0)).astype(np.int64),
        spare,
        daily,
        policy.multiple,
        np.where(orders.need > 0, policy.multiple, np.maximum(policy.least_order, policy.multiple)),
        np.maximum(room, 0) * ~is_fixed,
    )


def with_facts(proposals: pa.Table, facts: Facts, rows: np.ndarray, is_listed: np.ndarray) -> pa.Table:
    """`rows` are the proposals' SKUs. One that is not `is_listed` keeps its row only if it is pulled forward."""
    for name, values in (*facts._asdict().items(), ("is_listed", is_listed)):
        proposals = proposals.append_column(name, pa.array(values[rows]))
    return proposals
