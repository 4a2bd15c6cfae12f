"""Compiled looks at the ledger entries of the few SKUs that a guard doubts."""

import numpy as np

from replen_actors.planning.compiling import bare
from replen_actors.planning.inventory.ledger_walk import Entries, Skus

MIN_SLIP = 100 * 100_000
"""A sale of under 100 units is never taken for a slip."""


@bare
def moves_since(entries: Entries, skus: Skus, among: np.ndarray, since: int, work_day: int, out: np.ndarray) -> None:
    """For each SKU, three sums from day `since` on: what came in, what went out, and the net after the work day."""
    for sku in among:
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
            row = entries.ends[stretch] - 1
            while row >= entries.starts[stretch] and entries.day[row] >= since:
                quantity = entries.quantity[row] * entries.stock_sign[entries.kind[row]]
                out[0, sku] += max(quantity, 0)
                out[1, sku] -= min(quantity, 0)
                out[2, sku] += quantity * (entries.day[row] > work_day)
                row -= 1


@bare
def largest_moves(entries: Entries, skus: Skus, among: np.ndarray, work_day: int, out: np.ndarray) -> None:
    """For each SKU: the size of its largest entry, that of the next largest, and the row of its largest sale or -1."""
    for sku in among:
        largest = second = 0
        sale, sale_row = MIN_SLIP - 1, -1
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
            for row in range(entries.starts[stretch], entries.ends[stretch]):
                if entries.day[row] > work_day:
                    break
                size = abs(entries.quantity[row])
                largest, second = max(largest, size), max(second, min(largest, size))
                if size > sale and entries.quantity[row] * entries.demand_sign[entries.kind[row]] > 0:
                    sale, sale_row = size, row
        out[0, sku], out[1, sku], out[2, sku] = largest, second, sale_row


@bare
def around_sale(entries: Entries, skus: Skus, among: np.ndarray, sale_rows: np.ndarray, out: np.ndarray) -> None:
    """For one sale of each SKU: the stock that there was for it, and what its other sales were like.

    The rows of `out` are that stock, the number of other sales, the sum of their logarithms, and equal returns.
    """
    for place, sku in enumerate(among):
        sale = sale_rows[place]
        sold = entries.quantity[sale] * entries.demand_sign[entries.kind[sale]]
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
            for row in range(entries.starts[stretch], entries.ends[stretch]):
                moved = entries.quantity[row] * entries.stock_sign[entries.kind[row]]
                demand = entries.quantity[row] * entries.demand_sign[entries.kind[row]]
                if entries.day[row] < entries.day[sale] or (entries.day[row] == entries.day[sale] and moved > 0):
                    out[0, place] += moved
                if demand > 0 and row != sale:
                    out[1, place] += 1
                    out[2, place] += np.log(demand)
                out[3, place] += demand == -sold
