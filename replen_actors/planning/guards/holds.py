"""Lines that are too absurd to go out. A held line keeps its need, orders nothing, and says why."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from replen_actors.base.arrays import SCALE, numbers
from replen_actors.planning.guards import entry_scans
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.policy.ordering import Orders
from replen_actors.planning.policy.projection import Policy

HOLDS = (
    "held, as its item is only in parameters: correct the item number, or add a new item to items",
    "held, as one sale is far beyond its stock and its other sales: correct that entry, which may be a barcode",
    "held, as the need is over 1,000 times the item's largest entry: check its parameters and open lines",
)
UNKNOWN_ITEM, ABSURD_SALE, ABSURD_NEED = range(3)
NOT_HELD = -1
HUGE = 100_000 * SCALE
"""From this size on, a quantity needs no long history to stand out."""


@dataclass(frozen=True)
class Held:
    """Orders in which the held lines have quantity 0."""

    orders: Orders
    why: np.ndarray
    """For each SKU, a place in `HOLDS` or `NOT_HELD`."""


def with_holds(stock: StockFigures, policy: Policy, plan: Callable[[Policy], Orders]) -> Held:
    """A held store is left out of a second plan, so that its warehouse neither gives nor buys for it."""
    first = plan(policy)
    why = np.where(_only_in_parameters(stock), UNKNOWN_ITEM, NOT_HELD)
    why[_with_absurd_sale(stock, first.need > 0)] = ABSURD_SALE
    why[_with_absurd_need(stock, np.where(policy.is_warehouse, 0, first.need), why)] = ABSURD_NEED
    orders = first
    if (is_left_out := (why != NOT_HELD) & (policy.warehouse >= 0)).any():
        orders = plan(policy._replace(can_order=policy.can_order & ~is_left_out))
        # The held stores keep the need and the steps of the first plan, so that people can see what was held.
        for kept, own in zip(*((each.need, *each.steps, *each.safety) for each in (orders, first)), strict=True):
            kept[is_left_out] = own[is_left_out]
    # A warehouse is judged only now, as its need no longer holds that of its held stores.
    why[_with_absurd_need(stock, np.where(policy.is_warehouse, orders.need, 0), why)] = ABSURD_NEED
    why[orders.need == 0] = NOT_HELD
    return Held(replace(orders, quantity=np.where(why == NOT_HELD, orders.quantity, 0)), why)


def _only_in_parameters(stock: StockFigures) -> np.ndarray:
    item = numbers(stock.chosen.skus["item_no"])
    is_known = np.zeros(item.max(initial=0) + 1, bool)
    is_known[item[(stock.chosen.item_row >= 0) | (stock.skus.end_stretch > stock.skus.first_stretch)]] = True
    for lines in stock.lines:
        is_known[item[lines.sku]] = True
    return ~is_known[item]


def largest_moves(stock: StockFigures, among: np.ndarray) -> np.ndarray:
    found = np.zeros((3, len(among)), np.int64)
    entry_scans.largest_moves(stock.entries, stock.skus, np.flatnonzero(among), stock.rules.work_day, found)
    return found


def _with_absurd_sale(stock: StockFigures, has_need: np.ndarray) -> np.ndarray:
    """The SKUs whose order rests on a sale of five times the stock there was, and 100 times their usual sale."""
    inventory, daily_sales = stock.figures["inventory"], stock.figures["daily_sales"]
    # Only a SKU that sells much, or is far below zero, can have had such a sale. The entries of others are not read.
    may_have = has_need & ((daily_sales >= SCALE // 2) | (inventory <= -entry_scans.MIN_SLIP // 2))
    sale_rows = largest_moves(stock, may_have)[2]
    skus = np.flatnonzero(may_have & (sale_rows >= 0))
    rows, around = sale_rows[skus], np.zeros((4, len(skus)))
    entry_scans.around_sale(stock.posted_entries, stock.skus, skus, rows, around)
    stock_then, others, logarithms, reversals = around
    sold, usual_sale = np.abs(stock.entries.quantity[rows]), np.exp(logarithms / np.maximum(others, 1))
    is_odd = (sold > 5 * stock_then) & (sold > 100 * usual_sale) & (reversals == 0)
    still_counts = (stock.entries.day[rows] >= stock.figures["sales_date_from"][skus]) | (inventory[skus] <= -sold // 2)
    return skus[is_odd & still_counts & ((others >= 5) | (sold >= HUGE))]


def _with_absurd_need(stock: StockFigures, need: np.ndarray, why: np.ndarray) -> np.ndarray:
    """Which SKUs are not held yet, and have a huge need of over 1,000 times the largest entry of their item."""
    if not (is_huge := need >= HUGE).any():
        return is_huge
    item = numbers(stock.chosen.skus["item_no"])
    largest = np.zeros(item.max() + 1, np.int64)
    np.maximum.at(largest, item, largest_moves(stock, np.isin(item, item[is_huge]) & (why != ABSURD_SALE))[0])
    largest[largest == 0] = HUGE // 10  # an item that has never moved gives no measure
    return is_huge & (why == NOT_HELD) & (need // 1000 > largest[item])
