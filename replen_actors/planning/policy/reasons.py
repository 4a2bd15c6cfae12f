"""Why a SKU has a row in `proposals`: as a code for programs, and in words for people."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import coded
from replen_actors.planning.policy.ordering import Orders, skus_of
from replen_actors.planning.policy.outlook import Outlook
from replen_actors.planning.policy.projection import would_order
from replen_actors.planning.policy.terms import AVERAGE_USAGE, MANUAL_ESTIMATE, STOCK_LEVELS, Terms
from replen_actors.tables.results import ReasonCode

SHORT_HISTORY_DAYS = 7


@dataclass(frozen=True)
class History:
    """By SKU, what its past says about how far its daily sales can be trusted."""

    days: np.ndarray
    is_sold_out: np.ndarray
    """It once sold, but its sales profile shows no sales and its shelf is empty."""
    was_never_in_stock: np.ndarray
    """During its sales profile."""


def would_need(terms: Terms, orders: Orders, without: np.ndarray) -> np.ndarray:
    """Which SKUs would have a need if this much of their receipts did not come."""
    marks = np.zeros(len(without), bool)
    would_order(terms.policy, orders.warehouse_demand, orders.steps, without, marks)
    return marks


def left_out_as_far(outlook: Outlook, orders: Orders) -> np.ndarray:
    """By SKU, the net quantity of the lines that are due after its horizon."""
    lines, total = outlook.lines, np.zeros(len(outlook.stock), np.int64)
    sku = skus_of(lines)
    np.add.at(total, sku, lines.quantity * (lines.day > orders.steps.last_line_day[sku]))
    return total


def reasons(
    terms: Terms, outlook: Outlook, orders: Orders, history: History, inventory: np.ndarray
) -> tuple[np.ndarray, pa.DictionaryArray, pa.DictionaryArray]:
    """The SKUs that get a row, and for each its `reason` and its `reason_code`."""
    steps, policy, method = orders.steps, terms.policy, terms.method
    has_need, is_empty = orders.need > 0, steps.position <= 0
    by_average = (method == AVERAGE_USAGE) & ~policy.is_warehouse
    relies_on_late = would_need(terms, orders, outlook.late)
    by_hand = history.is_sold_out & is_empty & by_average
    is_short = orders.quantity < orders.need
    is_under_point = policy.reorder_point > np.maximum(steps.demand, steps.urgent)

    # The first cause that applies is the row's.
    causes = (
        (~has_need & terms.lacks_value & is_empty, ReasonCode.MISSING_PARAMETER, "no need shows"),
        (~has_need & relies_on_late, ReasonCode.OVERDUE_SUPPLY, "no need shows"),
        (~has_need & by_hand, ReasonCode.DECIDE_BY_HAND, "no need shows"),
        (has_need & policy.by_levels, ReasonCode.BELOW_REORDER_POINT, "stock is at or under the reorder point"),
        (has_need & is_under_point, ReasonCode.BELOW_REORDER_POINT, "stock is under the reorder point"),
        (has_need & orders.has_store_demand, ReasonCode.STORES_DEMAND, "stock will not cover its stores"),
        (has_need & (steps.demand == 0), ReasonCode.OPEN_ORDERS, "stock will not cover its open orders"),
        (has_need & (method == MANUAL_ESTIMATE), ReasonCode.BELOW_COVER, "stock will not cover the manual estimate"),
        (has_need, ReasonCode.BELOW_COVER, "stock will not cover average sales"),
    )
    notes = {
        "out of stock for the whole sales profile, so decide by hand": by_hand & history.was_never_in_stock,
        "out of stock, with no sales in its sales profile, so decide by hand": by_hand & ~history.was_never_in_stock,
        "manual_estimate needs manual_daily_sales, which is not set": terms.lacks_value & (method == MANUAL_ESTIMATE),
        "stock_levels needs reorder_point or maximum_inventory, and neither is set": (
            terms.lacks_value & (method == STOCK_LEVELS)
        ),
        "the warehouse is short": is_short,
        "held to the maximum": (steps.capped < steps.wanted) | (steps.to_maximum < steps.to_reorder_point),
        "one multiple, so that the shelf does not stay empty": steps.to_maximum < steps.rounded,
        "negative inventory counts as 0": inventory < 0,
        "it counts on late receipts, so check that these overdue lines will come": relies_on_late,
        "overdue lines are left out": outlook.overdue != 0,
        "lines due after the horizon are left out": left_out_as_far(outlook, orders) != 0,
        "under seven days of history": by_average & (history.days < SHORT_HISTORY_DAYS),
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
    is_used = np.bincount(number := number[rows]) > 0

    def words(number: int) -> str:
        noted = (text for bit, text in enumerate(notes, cause_bits) if number >> bit & 1)
        return "; ".join([causes[number % (1 << cause_bits) - 1][2], *noted])

    texts = pa.array(map(words, np.flatnonzero(is_used).tolist()), pa.string())
    codes = list(ReasonCode)
    code = np.array([codes.index(each) for _, each, _ in causes])[cause[rows] - 1]
    code[is_short[rows]] = codes.index(ReasonCode.WAREHOUSE_SHORT)
    return rows, coded((np.cumsum(is_used) - 1)[number], texts), coded(code, pa.array([each.value for each in codes]))
