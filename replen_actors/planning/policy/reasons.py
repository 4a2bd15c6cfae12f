"""Why a SKU has a row in `proposals`: as a code for programs, and in words for people."""

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import coded
from replen_actors.planning.guards.holds import HOLDS, NOT_HELD, Held
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.entries import sums
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.methods import all_methods
from replen_actors.planning.policy.expiry import has_expired_stock
from replen_actors.planning.policy.ordering import Orders, skus_of, split_at_horizon
from replen_actors.planning.policy.outlook import Outlook
from replen_actors.planning.policy.projection import NO_LIMIT, would_order
from replen_actors.planning.policy.terms import Terms
from replen_actors.planning.vendor_minimums import NO_NEED
from replen_actors.settings.calculation import CALCULATION_TYPES
from replen_actors.tables.results import ReasonCode

SHORT_HISTORY_DAYS = 7


def would_need(terms: Terms, orders: Orders, without: np.ndarray) -> np.ndarray:
    """Which SKUs would have a need if this much of their receipts did not come."""
    marks = np.zeros(len(without), bool)
    would_order(terms.policy, orders.warehouse_demand, orders.steps, without, marks)
    return marks


def left_out_as_far(outlook: Outlook, orders: Orders) -> np.ndarray:
    """By SKU, the net quantity of the lines that are due after its horizon."""
    return sums(skus_of(outlook.lines), split_at_horizon(outlook.lines, orders.steps)[1], len(outlook.stock))


def _sold_out(stock: StockFigures, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that once sold, but are out of stock; and those out for all of their sales profile."""
    marks = among & (stock.figures["inventory"] <= 0)
    marks[marks] = ledger_walk.have_sold(stock.entries, stock.skus, np.flatnonzero(marks), stock.rules.work_day)
    first, last = stock.calendar.lines[:, 0], stock.calendar.lines[:, 1]
    days = np.add.reduceat(np.maximum(last - first + 1, 0), stock.calendar.first_line[:-1])
    return marks, stock.figures["days_out_of_stock"] == days[stock.skus.profile]


def reasons(
    stock: StockFigures,
    terms: Terms,
    outlook: Outlook,
    held: Held,
    daily_sales: np.ndarray,
    is_phantom: np.ndarray,
    also: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, pa.DictionaryArray, pa.DictionaryArray]:
    """Which SKUs have a cause for a row. Then those and the ones that `also` marks, with `reason` and `reason_code`."""
    orders, steps, policy = held.orders, held.orders.steps, terms.policy
    has_need, is_empty = orders.need > 0, steps.position <= 0
    methods = [(method, terms.method == place) for place, method in enumerate(all_methods())]
    by_history = np.any([own for method, own in methods if method.relies_on_history], axis=0) & ~policy.is_warehouse
    relies_on_late = would_need(terms, orders, outlook.late)
    by_hand, was_never_in_stock = _sold_out(
        stock,
        is_empty & by_history & (daily_sales == 0) & (terms.follows_forecast | (stock.figures["daily_sales"] == 0)),
    )
    history_days = stock.rules.work_day + 1 - stock.walked.by_sku[ledger_walk.OPENED]
    is_short = (orders.quantity < orders.need) & (held.why == NOT_HELD)
    is_under_point = policy.reorder_point > np.maximum(steps.demand, steps.urgent)
    is_for_service = (
        (policy.service_level > 0) & (steps.urgent > 0) & ((steps.urgent >= steps.demand) | (policy.cover_days == 0))
    )

    is_limited = (steps.capped < steps.wanted) | (steps.to_maximum < steps.to_reorder_point)
    will_not_sell = is_limited & (steps.sellable < np.where(policy.maximum > 0, policy.maximum, NO_LIMIT))
    is_pack_too_big = will_not_sell & is_empty & (steps.capped > 0) & (steps.may_order > 0)
    is_pack_too_big &= (policy.life_days > 0) & (policy.last_day == 0)
    wastes = np.zeros(len(has_need), bool)
    wastes[outlook.waste.sku] = True
    has_expired = has_expired_stock(stock, terms.life_days)

    # The first cause that applies is the row's.
    causes = (
        *((held.why == place, ReasonCode.HELD, text) for place, text in enumerate(HOLDS)),
        (~has_need & terms.lacks_value & is_empty, ReasonCode.MISSING_PARAMETER, NO_NEED),
        (~has_need & relies_on_late, ReasonCode.OVERDUE_SUPPLY, NO_NEED),
        (~has_need & by_hand, ReasonCode.DECIDE_BY_HAND, NO_NEED),
        (
            ~has_need & is_pack_too_big,
            ReasonCode.DECIDE_BY_HAND,
            "most of its least order would expire, so decide by hand",
        ),
        (has_need & (policy.first_quantity > 0), ReasonCode.FIRST_DELIVERY, "it is the first delivery"),
        *((has_need & own, ReasonCode.REPLACES_SALES, each.reason) for each, own in methods if each.replaces_sales),
        (~has_need & (is_phantom | has_expired), ReasonCode.PHANTOM_STOCK, NO_NEED),
        *((has_need & own, ReasonCode.BELOW_REORDER_POINT, each.reason) for each, own in methods if each.by_levels),
        (has_need & is_under_point, ReasonCode.BELOW_REORDER_POINT, "stock is under the reorder point"),
        (has_need & orders.has_store_demand, ReasonCode.STORES_DEMAND, "stock will not cover its stores"),
        (has_need & is_for_service, ReasonCode.SERVICE_LEVEL, "stock will not keep the service level"),
        (has_need & (steps.demand == 0), ReasonCode.OPEN_ORDERS, "stock will not cover its open orders"),
        *((has_need & own, ReasonCode.BELOW_COVER, each.reason) for each, own in methods if not each.by_levels),
        (also, ReasonCode.PULLED_FORWARD, NO_NEED),
    )
    notes = {
        "out of stock for the whole sales profile, so decide by hand": by_hand
        & was_never_in_stock
        & ~terms.follows_forecast,
        "out of stock, with no sales in its sales profile, so decide by hand": by_hand
        & ~was_never_in_stock
        & ~terms.follows_forecast,
        "out of stock, and with no sales to expect, so decide by hand": by_hand & terms.follows_forecast,
        "it has not sold for too long to be chance, so count its stock": is_phantom & ~has_expired,
        "the books show goods that are past their shelf life, so count its stock": has_expired,
        **{
            f"{name} needs {' or '.join(method.needs_one_of)}, which is not set": terms.lacks_value & own
            for name, (method, own) in zip(CALCULATION_TYPES, methods, strict=True)
            if method.needs_one_of
        },
        "the warehouse is short": is_short,
        "held to the maximum": is_limited & ~will_not_sell,
        "held to what will sell in time": will_not_sell & has_need,
        "raised to the minimum order quantity": (steps.to_minimum > steps.to_maximum) & has_need,
        "stock that will expire is not counted on": wastes,
        "it passes through the warehouse": np.append(policy.is_cross_dock, False)[policy.warehouse] & has_need,
        "one multiple, so that the shelf does not stay empty": steps.to_minimum < steps.rounded,
        "negative inventory counts as 0": stock.figures["inventory"] < 0,
        "it counts on late receipts, so check that these overdue lines will come": relies_on_late,
        "overdue lines are left out": outlook.overdue != 0,
        "lines due after the horizon are left out": left_out_as_far(outlook, orders) != 0,
        "under seven days of history": by_history & (history_days < SHORT_HISTORY_DAYS),
    }

    # Each SKU's reason is a number first, so that only the few that occur are put into words.
    cause = np.zeros(len(has_need), np.uint16)
    for place, (applies, _, _) in reversed(list(enumerate(causes, 1))):
        np.copyto(cause, place, where=applies)
    rows, cause_bits = np.flatnonzero(policy.can_order & (cause > 0)), len(causes).bit_length()
    number = cause.astype(np.int32)
    for bit, applies in enumerate(notes.values(), cause_bits):
        if applies.any():
            number |= applies.astype(np.int32) << bit
    used, place_of_reason = np.unique(number[rows], return_inverse=True)

    def words(number: int) -> str:
        noted = (text for bit, text in enumerate(notes, cause_bits) if number >> bit & 1)
        return "; ".join([causes[number % (1 << cause_bits) - 1][2], *noted])

    texts = pa.array(map(words, used.tolist()), pa.string())
    codes = list(ReasonCode)
    code = np.array([codes.index(each) for _, each, _ in causes])[cause[rows] - 1]
    code[is_short[rows]] = codes.index(ReasonCode.WAREHOUSE_SHORT)
    return (
        (cause > 0) & (cause < len(causes)),
        rows,
        coded(place_of_reason, texts),
        coded(code, pa.array([each.value for each in codes])),
    )
