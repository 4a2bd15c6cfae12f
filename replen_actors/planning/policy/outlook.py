"""What lies ahead of each SKU, in the form that ordering takes: its dated lines, its demand and its delivery days."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import numbers, whole
from replen_actors.planning.calendars import open_days
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.inventory.entries import refuse_too_large, sums
from replen_actors.planning.inventory.open_lines import OpenLines
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.policy.ordering import days_needed
from replen_actors.planning.policy.projection import Deliveries, Demand, Lines, Policy
from replen_actors.planning.rules import Rules
from replen_actors.tables.results import EXPECTED

FIRST_DAY = 1
"""The day after the work date, on which late and undated lines are expected."""
_DELIVERIES_IN_A_ROW = 4
"""A look ahead can wait for an open day this often: twice at the warehouse, and then twice at its store."""


@dataclass(frozen=True)
class Outlook:
    """The arguments of `plan_orders`, and for each SKU a few sums of lines that its reasons mention."""

    stock: np.ndarray
    lines: Lines
    demand: Demand
    deliveries: Deliveries
    overdue: np.ndarray
    """The net quantity of the lines that are too late to count."""
    late: np.ndarray
    """The receipts that are late, but still count."""
    posted_later: np.ndarray
    """The net quantity of the entries after the work date that count as lines."""


@dataclass(frozen=True)
class Moves:
    """Quantities that come or go on a day, in no order."""

    sku: np.ndarray
    day: np.ndarray
    quantity: np.ndarray


def outlook_of(figures: StockFigures, daily_sales: np.ndarray, policy: Policy) -> Outlook:
    skus, rules = figures.chosen.skus, figures.rules
    overdue, late = np.zeros((2, len(skus)), np.int64)
    later = _posted_later(figures.entries, figures.skus, daily_sales, rules)
    moves = [later, *_counted(figures.lines, rules, overdue, late)]
    sku, day, quantity = map(np.concatenate, zip(*(vars(each).values() for each in moves), strict=True))
    order = np.argsort((sku << 32) + day)
    first = np.concatenate([[0], np.cumsum(np.bincount(sku, minlength=len(skus)))])
    lines = Lines(first, day[order], quantity[order])

    stock, rate, days = (
        np.maximum(figures.figures["inventory"], 0),
        (daily_sales * policy.can_order).astype(float),
        days_needed(policy),
    )
    sizes = rate * days + np.bincount(sku, np.abs(quantity), len(skus))
    _refuse_what_could_wrap(skus, sizes + policy.reorder_point + policy.maximum + policy.multiple, policy)

    calendar, is_open = _open_days(
        figures.tables["closed_days"], skus["location_code"], rules.work_day, int(days.max())
    )
    start, width = calendar * is_open.shape[1], is_open.shape[1]
    next_open = np.minimum.accumulate(np.where(is_open, np.arange(width), width)[:, ::-1], axis=1)[:, ::-1]
    selling_days = np.cumsum(is_open, axis=1, dtype=float) - is_open[:, :1]
    demand, deliveries = Demand(rate, start, selling_days.ravel()), Deliveries(start, next_open.ravel())
    return Outlook(stock, lines, demand, deliveries, overdue, late, sums(later.sku, later.quantity, len(skus)))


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
    stores = np.flatnonzero(policy.warehouse >= 0)
    refuse_too_large(skus, sizes)
    refuse_too_large(skus, sizes + np.bincount(policy.warehouse[stores], sizes[stores], len(sizes)))


def _open_days(
    closed_days: pa.Table, locations: pa.ChunkedArray, work_day: int, days: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each SKU's calendar, and for each calendar and day from the work date whether it is open.

    Locations that are open on the same days share a calendar.
    """
    codes, closed = whole(locations), np.unique(numbers(closed_days["date"]))
    count = days + _DELIVERIES_IN_A_ROW * (np.count_nonzero(closed >= work_day) + 1)
    is_open = open_days(closed_days, codes.dictionary, work_day, int(count))
    firsts: dict[bytes, int] = {}
    alike = [firsts.setdefault(row.tobytes(), place) for place, row in enumerate(is_open)]
    distinct, calendar = np.unique(alike, return_inverse=True)
    return calendar[numbers(codes)], is_open[distinct]
