"""What really happened on a day, and what customers are taken to have wanted on it.

The compiled functions share a file because Numba's cache only notices edits to a caller's own file.
"""

import zlib
from typing import NamedTuple

import numpy as np

from replen_actors.base.arrays import SKU, is_any, numbers, whole
from replen_actors.planning.compiling import bare, internal
from replen_actors.planning.demand.forecast import Forecast
from replen_actors.planning.inventory.ledger_walk import NEVER, Entries, Skus
from replen_actors.planning.inventory.stock_figures import StockFigures

BULK_TIMES = 10
"""A day that the forecast takes for a bulk sale is cut to its usual size only if it is this many times as large."""
_MANY_UNITS = 200
"""From this mean on, demand is drawn in larger lots, so that a draw takes few steps."""


class Moved(NamedTuple):
    """By SKU, a day's entries."""

    sold: np.ndarray
    """Net of the day's returns, and at least 0."""
    received: np.ndarray
    issued: np.ndarray
    """What came and what left, apart from sales."""


class Wanted(NamedTuple):
    """By SKU, a day's demand."""

    demand: np.ndarray
    estimated: np.ndarray
    """The part of it that the real shelf could not sell."""
    bulk: np.ndarray
    """What was sold beyond it, in a bulk sale."""
    could_sell: np.ndarray


def moved_on(stock: StockFigures, day: int) -> Moved:
    moved = Moved(*np.zeros((3, len(stock.chosen.keys)), np.int64))
    _add_up_day(stock.posted_entries, stock.skus, day, moved)
    return moved


def wanted_on(forecast: Forecast, moved: Moved, expected: np.ndarray, seeds: np.ndarray) -> Wanted:
    """The demand of the forecast's own work date, as far as that evening's ledger shows it.

    Where the shelf was empty or sold out, it is drawn around what was `expected`, and is at least what was sold.
    """
    history, stock, sold = forecast.sales.history, forecast.sales.stock, moved.sold
    day, unit = stock.rules.work_day, history.unit
    selling = np.flatnonzero(np.diff(history.first_sale))
    selling = selling[history.day[history.first_sale[selling + 1] - 1] == day]
    last_sale = history.first_sale[selling + 1] - 1
    usual, is_sold_out = sold.copy(), np.zeros(len(sold), bool)
    usual[selling], is_sold_out[selling] = (
        np.rint(history.sold[last_sale] * unit[selling]),
        history.is_sold_out[last_sale],
    )
    served = np.where(sold > BULK_TIMES * usual, usual, sold)
    could_sell = (np.diff(history.first_run) > 0) & (history.run_stop[history.first_run[1:] - 1] > day)

    # The history ends early if hardly anything sold, as if the sales were yet to be posted. By now they have been.
    closing, is_missing = stock.figures["inventory"], forecast.sales.posted_until < day
    had_stock = closing - moved.received + moved.issued > 0
    is_always_in_stock = ~stock.skus.has_periods | (stock.stock_known_from > -NEVER)
    could_sell |= is_missing & (had_stock | is_always_in_stock | (sold > 0))
    is_sold_out |= is_missing & ~had_stock & ~is_always_in_stock & (moved.received == 0)

    # Books that are below zero say nothing about the shelf. A busy location that sold nothing at all was closed.
    was_open = ~is_any(stock.chosen.skus["location_code"], *stock.rules.reported_until)
    is_known = (closing >= 0) & was_open
    short = np.flatnonzero((is_sold_out | ~could_sell) & is_known & (expected > 0))
    mean, spread, more = expected[short] / unit[short], forecast.levels.ordinary, np.zeros(len(short))
    variance = spread.dispersion[short] * mean + spread.doubt[short] * mean**2
    _draw_beyond(np.rint(served[short] / unit[short]), mean, variance, _chances(seeds[short], day), more)
    estimated = np.zeros(len(sold), np.int64)
    estimated[short] = np.rint(more * unit[short])
    return Wanted(served + estimated, estimated, sold - served, could_sell)


def seeds_of(stock: StockFigures) -> np.ndarray:
    """A number for each SKU that depends on its codes alone."""
    seeds = np.zeros(len(stock.chosen.keys), np.uint64)
    for codes in (whole(stock.chosen.skus[name]) for name in SKU):
        by_code = np.array([zlib.crc32(code.encode()) for code in codes.dictionary.to_pylist()], np.uint64)
        seeds = _mixed(seeds + by_code[numbers(codes)])
    return seeds


def _chances(seeds: np.ndarray, day: int) -> np.ndarray:
    """Numbers from 0 to 1 that look random."""
    return (_mixed(seeds + np.uint64(day % 2**32)) >> np.uint64(11)) / 2.0**53


def _mixed(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. NumPy's generators cannot be seeded for each place of an array."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values


@bare
def _add_up_day(entries: Entries, skus: Skus, day: int, out: Moved) -> None:
    for sku in range(len(out.sold)):
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
            row, end = entries.starts[stretch], entries.ends[stretch]
            while row < end:
                middle = (row + end) // 2
                row, end = (middle + 1, end) if entries.day[middle] < day else (row, middle)
            while row < entries.ends[stretch] and entries.day[row] == day:
                moved = entries.quantity[row] * entries.stock_sign[entries.kind[row]]
                if entries.demand_sign[entries.kind[row]]:
                    out.sold[sku] -= moved
                else:
                    out.received[sku] += max(moved, 0)
                    out.issued[sku] -= min(moved, 0)
                row += 1
        out.sold[sku] = max(out.sold[sku], 0)


@internal
def _beyond(least: float, mean: float, variance: float, chance: float) -> int:
    """How far a negative binomial draw lies beyond `least`, given that it is at least that."""
    failure, size = 1 - mean / variance, mean * mean / (variance - mean)
    # The chances are relative to that of `least`, so that they do not vanish far out in the tail.
    total, weight, steps = 0.0, 1.0, 0
    while weight > 1e-9 * total:
        total += weight
        weight *= failure * (size + least + steps) / (least + steps + 1)
        steps += 1
    left, weight = chance * total - 1, 1.0
    for step in range(steps):
        if left <= 0:
            return step
        weight *= failure * (size + least + step) / (least + step + 1)
        left -= weight
    return steps


@bare
def _draw_beyond(sold: np.ndarray, mean: np.ndarray, variance: np.ndarray, chance: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(sold)):
        lot = np.ceil(mean[place] / _MANY_UNITS)
        lots = mean[place] / lot
        spread = min(max(variance[place] / lot**2, 1.0001 * lots), 1000 * lots)
        out[place] = lot * _beyond(np.ceil(sold[place] / lot), lots, spread, chance[place])
