"""What each SKU sold on which days, and on which days it had something to sell.

Returns are netted against the sales that they undo, and a bulk sale is cut to the size of its neighbours. Days are
counted from 1970-01-01. The compiled functions share a file because Numba's cache only notices edits to a caller's own.
"""

from typing import NamedTuple

import numpy as np

from replen_actors.base.arrays import SCALE
from replen_actors.planning.compiling import bare, internal
from replen_actors.planning.demand.promotions import Promotions
from replen_actors.planning.inventory.ledger_walk import NEVER, Entries, Skus

RETURN_DAYS = 90
"""A return is netted against the sales of at most this many days before it."""
BULK_TIMES, BULK_UNITS = 3.5, 2
"""A day is a bulk sale if it has this many times the sales of any day within a week of it, and this many units more."""
PROMOTED_BULK_TIMES = 50
BARCODE_TIMES = 1000
"""A day with this many times a typical day's sales is likely a scanned barcode, and makes no other day look usual."""
FEW_DAYS, NEW_SKU_UNITS = 7, 1000
"""A SKU with fewer days in stock has shown nothing to compare with, so only more units than this are a bulk sale."""


class History(NamedTuple):
    """Each SKU's days with sales, and its runs of days on which it could sell. Both are in order of date."""

    first_sale: np.ndarray
    """By SKU its first day with sales, with one more number to end the last SKU's."""
    day: np.ndarray
    sold: np.ndarray
    """In the SKU's own `unit`."""
    is_sold_out: np.ndarray
    """Whether the day's sales took all there was, so that more may have been wanted."""
    left: np.ndarray
    """The stock in the books after the day's sales, in units of 0.00001."""
    first_run: np.ndarray
    run_start: np.ndarray
    run_stop: np.ndarray
    """A run's first day, and the day after its last."""
    unit: np.ndarray
    """By SKU, the quantity that is counted as one, in units of 0.00001. It is less than 1 for goods sold by weight."""
    lumpiness: np.ndarray
    """By SKU, the variance of its daily sales over their mean, and at least 1."""
    written_off: np.ndarray
    """By SKU, the last day on which something other than a sale emptied the shelf, or -NEVER."""
    bulk_days: np.ndarray
    """By SKU, how many days were cut."""


class EventDays(NamedTuple):
    """Which days of the history belong to which event."""

    first_day: int
    place: np.ndarray
    """By calendar and day, its place among the event factors, or a negative number."""
    calendar: np.ndarray
    """By SKU."""


def history_of(
    entries: Entries, skus: Skus, promotions: Promotions, events: EventDays, last_day: np.ndarray, among: np.ndarray
) -> History:
    """`last_day` is, by SKU, the last day whose sales are posted. Only the SKUs that `among` marks get a history."""
    count, rows = len(among), len(entries.day)
    history = History(
        np.zeros(count + 1, np.int64),
        np.empty(rows, np.int32),
        np.empty(rows),
        np.empty(rows, bool),
        np.empty(rows, np.int64),
        np.zeros(count + 1, np.int64),
        np.empty(rows + count, np.int32),
        np.empty(rows + count, np.int32),
        np.full(count, float(SCALE)),
        np.ones(count),
        np.full(count, -NEVER),
        np.zeros(count, np.int64),
    )
    _read(entries._replace(starts=entries.starts.copy()), skus, events.first_day, last_day, among, history)
    _cut_bulk_sales(promotions, events, history)
    return history


@internal
def _add_run(out: History, first: int, count: int, start: int, stop: int) -> int:
    """Returns the new number of runs."""
    if start >= stop:
        return count
    if count > first and start <= out.run_stop[count - 1]:
        out.run_stop[count - 1] = stop
        return count
    out.run_start[count], out.run_stop[count] = start, stop
    return count + 1


@internal
def _net_return(out: History, first: int, count: int, day: int, returned: float) -> int:
    """Take it off the latest day that sold as much, or else off the latest days. Returns the new number of days."""
    oldest = count
    while oldest > first and out.day[oldest - 1] >= day - RETURN_DAYS:
        oldest -= 1
    undone = count - 1
    while undone >= oldest and out.sold[undone] < returned:
        undone -= 1
    for sale in range(undone if undone >= oldest else count - 1, oldest - 1, -1):
        taken = min(out.sold[sale], returned)
        out.sold[sale] -= taken
        returned -= taken
    kept = oldest
    for sale in range(oldest, count):
        out.day[kept], out.sold[kept], out.is_sold_out[kept] = out.day[sale], out.sold[sale], out.is_sold_out[sale]
        out.left[kept] = out.left[sale]
        kept += out.sold[sale] > 0
    return kept


@bare
def _read(entries: Entries, skus: Skus, first_day: int, last_day: np.ndarray, among: np.ndarray, out: History) -> None:
    """Go through each SKU's entries day by day.

    A day could sell if it began with stock. The ledger does not say at what hour goods came, so a day's receipts count
    too only once the SKU has been seen to sell goods on the day they came. Sales that take the stock below zero show
    that the books are wrong, and that the shelf was not empty.
    """
    cursors, sales, runs = entries.starts, 0, 0
    for sku in range(len(among)):
        first_sale, first_run, stock, counted_until = sales, runs, 0, NEVER
        sells_on_arrival, is_always_in_stock = False, not skus.has_periods[sku]
        day = NEVER
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku] * among[sku]):
            day = min(day, entries.day[cursors[stretch]])
        while day <= last_day[sku]:
            demand = sold = received = change = 0
            following = NEVER
            for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
                row, end = np.uint64(cursors[stretch]), np.uint64(entries.ends[stretch])
                while row < end and entries.day[row] == day:
                    kind = np.uint64(entries.kind[row])
                    wanted, moved = entries.quantity[row] * entries.demand_sign[kind], entries.quantity[row]
                    moved *= entries.stock_sign[kind]
                    demand, sold, change = demand + wanted, sold + wanted * entries.stock_sign[kind], change + moved
                    received += max(moved, 0) * (wanted == 0)
                    row += np.uint64(1)
                cursors[stretch] = row
                if row < end:
                    following = min(following, entries.day[row])

            on_shelf, closing = stock + received * sells_on_arrival, stock + change
            is_beyond_books = sold > 0 and (closing < 0 or sold > stock + received)
            could_sell = on_shelf > 0 or is_beyond_books or is_always_in_stock
            if day >= first_day:
                had_stock = stock > 0 or is_always_in_stock or (stock < 0 and is_beyond_books)
                start = max(min(counted_until, day), first_day) if had_stock else day
                runs = _add_run(out, first_run, runs, start, day + could_sell)
                if demand < 0:
                    sales = _net_return(out, first_sale, sales, day, float(-demand))
                out.day[sales], out.sold[sales], out.left[sales] = day, demand, on_shelf - sold
                out.is_sold_out[sales] = demand == sold and sold == on_shelf and not is_always_in_stock
                sales += (demand > 0) & could_sell
            sells_on_arrival |= received > 0 and sold > max(stock, 0)
            if closing <= 0 < stock - sold:
                out.written_off[sku] = day
            stock, counted_until, day = closing, day + 1, following
        if stock > 0 or is_always_in_stock:
            runs = _add_run(out, first_run, runs, max(counted_until, first_day), last_day[sku] + 1)
        out.first_sale[sku + 1], out.first_run[sku + 1] = sales, runs


@internal
def _is_promoted(promotions: Promotions, sku: int, day: int) -> bool:
    for each in range(promotions.first[sku], promotions.first[sku + 1]):
        if promotions.start[each] <= day < promotions.stop[each]:
            return True
    return False


@internal
def _usual_size(out: History, events: EventDays, sku: int, sale: int, typical: float, times: float) -> float:
    """The day's own sales, unless they stand alone. Then it is the most that a day within a week of it sold.

    They do not stand alone if the SKU often sells as much, or did so at another time of the same event.
    """
    first, end, sold, near = out.first_sale[sku], out.first_sale[sku + 1], out.sold[sale], typical
    for other in range(max(sale - 7, first), min(sale + 8, end)):
        if other != sale and abs(out.day[other] - out.day[sale]) <= 7 and out.sold[other] < BARCODE_TIMES * typical:
            near = max(near, out.sold[other])
    if sold <= times * near + BULK_UNITS:
        return sold
    places, alike, alike_at_event = events.place[events.calendar[sku]], 0, 0
    event = places[out.day[sale] - events.first_day]
    for other in range(first, end):
        if sold / 2 <= out.sold[other]:
            alike += 1
            alike_at_event += event >= 0 and places[out.day[other] - events.first_day] == event
    if alike_at_event >= 2 and sold < BARCODE_TIMES * typical:
        return sold
    is_habit = (alike >= 4 and alike >= 0.03 * (end - first)) or (alike >= 2 and alike >= 0.25 * (end - first))
    return sold if is_habit else near


@internal
def _never_varies(out: History, first: int, end: int, days: int) -> bool:
    """Whether it sells the same on nearly all its `days`, mostly with stock to spare, so that no sale was lost."""
    sold_out = 0
    for sale in range(first, end):
        if out.sold[sale] != out.sold[first]:
            return False
        sold_out += out.is_sold_out[sale]
    return end - first >= max(FEW_DAYS, 0.8 * days) and 2 * sold_out < end - first


@bare
def _cut_bulk_sales(promotions: Promotions, events: EventDays, out: History) -> None:
    """Also find each SKU's unit and lumpiness, and turn its sales into that unit."""
    for sku in range(len(out.unit)):
        first, end = out.first_sale[sku], out.first_sale[sku + 1]
        if first == end:
            continue
        days, smallest, reciprocals = 0, float(SCALE), 0.0
        for run in range(out.first_run[sku], out.first_run[sku + 1]):
            days += out.run_stop[run] - out.run_start[run]
        for sale in range(first, end):
            smallest, reciprocals = min(smallest, out.sold[sale]), reciprocals + 1 / out.sold[sale]
        out.unit[sku] = unit = min(max(smallest, np.floor((end - first) / reciprocals / 20)), SCALE)
        for sale in range(first, end):
            out.sold[sale] /= unit

        total = squares = 0.0
        # A harmonic mean is the size of a typical day with sales, however large a few of them are.
        least = BULK_TIMES * (end - first - 1) / (reciprocals * unit) + BULK_UNITS
        for sale in range(first, end):
            if out.sold[sale] > (least if days >= FEW_DAYS else NEW_SKU_UNITS):
                typical = max((end - first - 1) / max(reciprocals * unit - 1 / out.sold[sale], 1e-12), 1.0)
                times = PROMOTED_BULK_TIMES if _is_promoted(promotions, sku, out.day[sale]) else BULK_TIMES
                usual = _usual_size(out, events, sku, sale, typical, times)
                if usual < out.sold[sale]:
                    out.sold[sale], out.is_sold_out[sale] = usual, False
                    out.bulk_days[sku] += 1
            total, squares = total + out.sold[sale], squares + out.sold[sale] ** 2
        out.lumpiness[sku] = max(squares / total - total / days, 1.0)
        if _never_varies(out, first, end, days):
            for sale in range(first, end):
                out.is_sold_out[sale] = False
