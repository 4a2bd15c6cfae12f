"""The stock that will pass its shelf life before it sells. The oldest is taken to sell first.

Goods that come on one day can be sold for `shelf_life_days` days after it.
"""

import numpy as np

from replen_actors.planning.compiling import bare
from replen_actors.planning.inventory.receipts import received_by_age
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.policy.projection import Demand, Lines

WRITE_OFF_DAYS = 2
"""Staff have this many days after the goods' last one to write them off."""


def has_expired_stock(figures: StockFigures, life_days: np.ndarray) -> np.ndarray:
    """Mark the SKUs whose books still show goods that should have been thrown away. They are spoiled or missing."""
    marks, skus = np.zeros(len(life_days), bool), np.flatnonzero(life_days)
    if len(skus):
        starts = np.concatenate([[0], np.cumsum(life_days[skus] + WRITE_OFF_DAYS)])
        received = received_by_age(figures.posted_entries, figures.skus, figures.rules.work_day, skus, starts)
        marks[skus] = figures.figures["inventory"][skus] > np.add.reduceat(received, starts[:-1])
    return marks & ~_is_age_unknown(figures, life_days + WRITE_OFF_DAYS)


def _is_age_unknown(figures: StockFigures, days: np.ndarray) -> np.ndarray:
    """Whether the ledger may lack some of the receipts of the last so many days."""
    return (figures.stock_known_from > figures.rules.work_day - days) | figures.counts.is_listed


def expiring(
    figures: StockFigures, stock: np.ndarray, lines: Lines, demand: Demand, life_days: np.ndarray, last_day: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The SKU, the day and the quantity of all that expires up to each SKU's `last_day`."""
    skus, work_day = np.flatnonzero(life_days), figures.rules.work_day
    starts = np.concatenate([[0], np.cumsum(life_days[skus])])
    received = received_by_age(figures.posted_entries, figures.skus, work_day, skus, starts)
    # Where the ledger does not show when the stock came, it counts as fresh.
    received[starts[1:] - life_days[skus]] += (stock * _is_age_unknown(figures, life_days))[skus]
    out_starts = np.concatenate([[0], np.cumsum(last_day[skus] + 1)])
    wasted = np.zeros(out_starts[-1], np.int64)
    _waste(stock, lines, demand, skus, starts, received, out_starts, wasted)
    at = np.flatnonzero(wasted)
    place = np.searchsorted(out_starts, at, "right") - 1
    return skus[place], at - out_starts[place], wasted[at]


@bare
def _waste(
    stock: np.ndarray,
    lines: Lines,
    demand: Demand,
    skus: np.ndarray,
    starts: np.ndarray,
    received: np.ndarray,
    out_starts: np.ndarray,
    out: np.ndarray,
) -> None:
    for place, sku in enumerate(skus):
        life, older = starts[place + 1] - starts[place], stock[sku]
        for age in range(life):  # the stock is made of the latest receipts
            received[starts[place] + age] = min(received[starts[place] + age], older)
            older -= received[starts[place] + age]
        # These are running totals: all that has reached its last day, been thrown away, been asked for and been sold.
        due, wasted, asked_before, sold = older, 0, 0, 0
        for day in range(out_starts[place + 1] - out_starts[place]):
            asked = int(demand.rate[sku] * demand.curve[demand.start[sku] + day] + 0.5)
            left, issued = stock[sku] - wasted - sold, 0
            if 0 < day <= life:
                due += received[starts[place] + life - day]
            for line in range(lines.first[sku], lines.first[sku + 1]):
                due += max(lines.quantity[line], 0) * (lines.day[line] + life == day)
                issued -= min(lines.quantity[line], 0) * (0 < lines.day[line] <= day)
                left += lines.quantity[line] * (lines.day[line] < day)
            # A sale that finds no stock is lost, and so takes nothing from a later delivery.
            sold, asked_before = sold + min(asked - asked_before, max(left, 0)), asked
            out[out_starts[place] + day] = max(due - wasted - (sold + issued) * (day > 0), 0)
            wasted += out[out_starts[place] + day]
