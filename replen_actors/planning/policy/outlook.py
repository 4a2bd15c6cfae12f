"""What lies ahead of each SKU, in the form that ordering takes: its dated lines, its demand and its delivery days."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.planning.demand.curves import curves_of
from replen_actors.planning.demand.forecast import Forecast
from replen_actors.planning.demand.table import SPANS
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.entries import refuse_too_large, sums
from replen_actors.planning.inventory.open_lines import OpenLines
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.network.tiers import gathered
from replen_actors.planning.network.warehouses import reaches
from replen_actors.planning.policy import projection
from replen_actors.planning.policy.expiry import expiring
from replen_actors.planning.policy.projection import AFTERWARDS_DAYS, Deliveries, Demand, Lines, Policy
from replen_actors.planning.policy.safety import Variation
from replen_actors.planning.policy.schedule import days_ahead
from replen_actors.planning.policy.terms import Terms
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import EXPECTED

FIRST_DAY = 1
"""The day after the work date, on which late and undated lines are expected."""
_SAFETY_AT_MOST = 3
"""To rule out overflow, safety stock is taken to be at most this many times the demand that is looked at."""


@dataclass(frozen=True)
class Outlook:
    """The arguments of `plan_orders`, and for each SKU a few sums of lines that its reasons mention."""

    stock: np.ndarray
    lines: Lines
    demand: Demand
    deliveries: Deliveries
    variation: Variation | None
    forecast: Demand
    """Like `demand`, but also for the SKUs that cannot order."""
    open_days: Demand
    """A demand of 1 on each open day."""
    last_day: np.ndarray
    """By SKU, up to which day these are known."""
    overdue: np.ndarray
    """The net quantity of the lines that are too late to count."""
    late: np.ndarray
    """The receipts that are late, but still count."""
    posted_later: np.ndarray
    """The net quantity of the entries after the work date that count as lines."""
    waste: "Moves"
    """The stock that will expire unsold. `lines` has it as issues."""


@dataclass(frozen=True)
class Moves:
    """Quantities that come or go on a day, in no order."""

    sku: np.ndarray
    day: np.ndarray
    quantity: np.ndarray


def outlook_of(figures: StockFigures, daily_sales: np.ndarray, terms: Terms, forecast: Forecast | None) -> Outlook:
    skus, rules, policy = figures.chosen.skus, figures.rules, terms.policy
    overdue, late = np.zeros((2, len(skus)), np.int64)
    later = _posted_later(figures.entries, figures.skus, daily_sales, rules)
    moves = [later, *_counted(figures.lines, rules, overdue, late)]
    sku, day, quantity = map(np.concatenate, zip(*(vars(each).values() for each in moves), strict=True))
    lines = lines_of(Moves(sku, day, quantity), len(skus))

    calendar, is_open, deliveries = days_ahead(figures, policy, max(AFTERWARDS_DAYS, *SPANS) + 1)
    selling_days = np.cumsum(is_open, axis=1, dtype=float) - is_open[:, :1]
    open_days = Demand(np.ones(len(skus)), calendar * is_open.shape[1], selling_days.ravel())
    looks_further = policy.service_level | policy.life_days | policy.last_day | terms.minimum_order_value
    last_day = np.maximum(
        reaches(policy, deliveries) + AFTERWARDS_DAYS * (looks_further > 0), max(SPANS) * terms.follows_forecast
    )
    steady = open_days._replace(rate=daily_sales.astype(float))
    expected, variation = curves_of(figures, steady, last_day, forecast, terms)
    demand = expected._replace(rate=expected.rate * policy.can_order)

    sizes = expected.rate * expected.curve[expected.start + last_day] * (1 + _SAFETY_AT_MOST * terms.follows_forecast)
    sizes = sizes * (policy.can_order | terms.follows_forecast) + np.bincount(sku, np.abs(quantity), len(skus))
    _refuse_what_could_wrap(
        skus,
        sizes
        + policy.reorder_point
        + policy.maximum
        + policy.multiple
        + policy.safety_stock
        + policy.least_order
        + policy.first_quantity,
        policy,
    )
    stock, posted_later = np.maximum(figures.figures["inventory"], 0), sums(later.sku, later.quantity, len(skus))
    waste = Moves(*np.zeros((3, 0), np.int64))
    if terms.life_days.any():
        timing = np.zeros((2, len(skus)), np.int64)
        projection.time_orders(policy, deliveries, np.arange(len(skus)), np.zeros(len(skus), np.int64), timing)
        # What lasts until the horizon has done its part. A warehouse's demand is not known yet, so it counts only
        # what has expired.
        until = (timing[1] - 1) * ~policy.is_warehouse
        # With levels and no sales yet, all that is on order would seem to expire, and be ordered again.
        delivery = deliveries.next_day[deliveries.start + policy.lead_days]
        until = np.where(policy.by_levels & (demand.rate == 0), np.minimum(until, delivery), until)
        waste = Moves(*expiring(figures, stock, lines, demand, terms.life_days * (figures.chosen.skip < 0), until))
        lines = lines_of(
            Moves(*map(np.append, (sku, day, quantity), (waste.sku, waste.day, -waste.quantity))), len(skus)
        )
    return Outlook(
        stock, lines, demand, deliveries, variation, expected, open_days, last_day, overdue, late, posted_later, waste
    )


def lines_of(moves: Moves, count: int) -> Lines:
    """For `count` SKUs."""
    order = np.argsort((moves.sku << 32) + moves.day)
    first = np.concatenate([[0], np.cumsum(np.bincount(moves.sku, minlength=count))])
    return Lines(first, moves.day[order], moves.quantity[order])


def _counted(open_lines: Sequence[OpenLines], rules: Rules, overdue: np.ndarray, late: np.ndarray) -> Iterator[Moves]:
    """The lines that are not too late, each on the day it is expected. It adds to `overdue` and `late`."""
    for lines in (each for each in open_lines if each.column in EXPECTED):
        sign, sku, quantity = EXPECTED[lines.column], lines.sku, lines.quantity
        day = np.where(lines.is_dated, lines.day.astype(np.int64) - rules.work_day, FIRST_DAY)
        is_overdue = day < -rules.overdue_days
        np.add.at(overdue, sku[is_overdue], sign * quantity[is_overdue])
        counts = ~is_overdue & (quantity != 0)
        sku, day, quantity = sku[counts], day[counts], quantity[counts]
        if sign > 0:
            np.add.at(late, sku[day < 0], quantity[day < 0])
        day[day < 0] = FIRST_DAY
        if lines.column == "qty_in_transfer_out":  # these leave before the first day's sales, as tonight's transfers do
            day[day == FIRST_DAY] = 0
        moves = Moves(sku, day, sign * quantity)
        yield _by_day(moves) if (quantity < 0).any() else moves  # a negative line may correct another


def _by_day(moves: Moves) -> Moves:
    """One net move for each SKU and day, in that order."""
    keys, place = np.unique((moves.sku << 32) + moves.day, return_inverse=True)
    return Moves(keys >> 32, keys & 0xFFFFFFFF, sums(place, moves.quantity, len(keys)))


def _posted_later(entries: ledger_walk.Entries, skus: ledger_walk.Skus, daily_sales: np.ndarray, rules: Rules) -> Moves:
    """Entries after the work date, as lines: the open lines that they closed are gone from the input.

    The demand already stands for a day's usual sales, so only sales beyond those are an issue.
    """
    after = rules.work_day if rules.ignored_until is None else rules.ignored_until
    rows = np.flatnonzero(entries.day > after) if entries.day.max(initial=after) > after else np.arange(0)
    if not len(rows):
        return Moves(rows, rows, rows)
    owner = np.full(len(entries.starts), -1)
    counts = skus.end_stretch - skus.first_stretch
    own_sku = np.repeat(np.arange(len(counts)), counts)
    owner[np.arange(len(own_sku)) + (skus.end_stretch - np.cumsum(counts))[own_sku]] = own_sku
    by_row = np.argsort(entries.starts)
    sku = owner[by_row[np.searchsorted(entries.starts[by_row], rows, "right") - 1]]
    sku, rows = sku[sku >= 0], rows[sku >= 0]

    kind, day = entries.kind[rows], entries.day[rows].astype(np.int64) - rules.work_day
    quantity, is_sale = entries.quantity[rows] * entries.stock_sign[kind], entries.demand_sign[kind] < 0
    moved, sold = _by_day(Moves(sku, day, quantity)), _by_day(Moves(sku, day, -quantity * is_sale))
    return Moves(moved.sku, moved.day, moved.quantity + np.clip(sold.quantity, 0, daily_sales[sold.sku]))


def _refuse_what_could_wrap(skus: pa.Table, sizes: np.ndarray, policy: Policy) -> None:
    """`sizes` bound what each SKU can order. A warehouse answers for its stores' too."""
    refuse_too_large(skus, sizes)
    refuse_too_large(skus, gathered(np.add, sizes, policy.warehouse, policy.tier))
