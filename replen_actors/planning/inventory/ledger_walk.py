"""The one compiled pass through the ledger, which finds balances, out-of-stock periods and average sales.

Its functions share a file because Numba's cache only notices edits to a caller's own file.

Quantities are integers in units of 0.00001, and days are counted from 1970-01-01.
"""

from typing import NamedTuple

import numpy as np

from replen_actors.planning.compiling import bare, compiled, inlined

LIMIT = 10**18
"""No sum may reach this, as decimal(18,5) ends here. Each term is under a tenth of it, so 64 bits cannot overflow."""
NEVER = 2**31 - 1
"""A day that is later than any other."""

# The rows of `Figures.by_sku`
BALANCE, IN_STOCK, PLAIN, ADJUSTED, DAYS_OUT, OPENED = range(6)
# The running sums of a profile line
_DEMAND, _DEMAND_IN_STOCK, _DAYS, _DAYS_IN_STOCK = range(4)


class Entries(NamedTuple):
    """Ledger entries and sales adjustments.

    A stretch is a series of neighbouring rows that belong to one SKU and are in date order. A SKU has a stretch in each
    stored file that holds some of its entries.
    """

    day: np.ndarray
    kind: np.ndarray
    quantity: np.ndarray
    stock_sign: np.ndarray
    """By kind: 1 for an entry, 0 for a sales adjustment."""
    demand_sign: np.ndarray
    """By kind: what the quantity is multiplied with to give demand."""
    starts: np.ndarray
    ends: np.ndarray
    """Each stretch's first row, and the row after its last. A SKU's stretches follow each other in these arrays."""


class Skus(NamedTuple):
    """For each SKU: its stretches, its sales profile and location, and whether its stock-outs are recorded."""

    first_stretch: np.ndarray
    end_stretch: np.ndarray
    profile: np.ndarray
    location: np.ndarray
    has_periods: np.ndarray


class Calendar(NamedTuple):
    """The days that sales profiles cover, and which of them each location was open."""

    work_day: int
    first_day: int
    """The first day of any profile line."""
    open_before: np.ndarray
    """By location, and by day from `first_day`: how many earlier days were open."""
    lines: np.ndarray
    """First day, last day (never after the work day) and weight of every profile's lines."""
    first_line: np.ndarray
    """Each profile's first row in `lines`, and then the number of rows."""


class Figures(NamedTuple):
    """What the walk finds: a few figures for each SKU, and all out-of-stock periods."""

    by_sku: np.ndarray
    period_sku: np.ndarray
    period_start: np.ndarray
    period_end: np.ndarray
    """The day back in stock, or NEVER."""
    line_sums: np.ndarray
    """The running sums of each profile line. After the walk they are those of its last SKU."""


@compiled
def stretch_starts(item: np.ndarray, variant: np.ndarray, location: np.ndarray) -> np.ndarray:
    """The rows at which a new SKU begins, followed by the number of rows."""
    starts = np.empty(len(item) + 1, np.int32)
    starts[0] = 0
    count = min(1, len(item))
    for row in range(1, len(item)):
        if (item[row] ^ item[row - 1]) | (variant[row] ^ variant[row - 1]) | (location[row] ^ location[row - 1]):
            starts[count] = row
            count += 1
    starts[count] = len(item)
    return starts[: count + 1]


@compiled
def add_by_group(totals: np.ndarray, groups: np.ndarray, quantities: np.ndarray) -> int:
    """Add each quantity to its group's total. Returns a group that passed LIMIT, or -1."""
    for row in range(len(groups)):
        totals[groups[row]] += quantities[row]
        if abs(totals[groups[row]]) >= LIMIT:
            return groups[row]
    return -1


@inlined
def _share(amount: int, numerator: int, denominator: int) -> int:
    """`amount * numerator / denominator`, rounded half away from zero, for a fraction of at most 1."""
    size = abs(amount)
    if size < 2**31:  # weights are under 2**30, so the product fits
        quotient, remainder = divmod(size * numerator, denominator)
    else:  # long multiplication by halves of the numerator, which stays inside 64 bits
        whole, rest = divmod(size, denominator)
        high, carried = divmod(rest * (numerator >> 15), denominator)
        low, remainder = divmod((carried << 15) + rest * (numerator & 0x7FFF), denominator)
        quotient = whole * numerator + (high << 15) + low
    rounded = quotient + (2 * remainder >= denominator)
    return rounded if amount >= 0 else -rounded


@inlined
def _average(lines: np.ndarray, sums: np.ndarray, first: int, end: int, demand: int, days: int) -> int:
    total_weight = average = 0
    for line in range(first, end):
        if sums[line, days]:
            total_weight += lines[line, 2]
    for line in range(first, end):
        if sums[line, days] and sums[line, demand]:
            average += _share(sums[line, demand], lines[line, 2], sums[line, days] * total_weight)
    return max(average, 0)


@bare
def _close_day(out: Figures, periods: int, since: int, was_in_stock: bool, in_stock: bool, day: int) -> tuple[int, int]:
    """Note whether a day ended in stock. Returns the number of ended periods, and the day on which the next began."""
    since = day if was_in_stock else since
    # The period is written every day, and counted only if it ends today. A branch here would often be mispredicted.
    out.period_start[np.uint64(periods)], out.period_end[np.uint64(periods)] = since, day
    return periods + (in_stock & ~was_in_stock), since


@bare
def walk(entries: Entries, skus: Skus, calendar: Calendar, out: Figures, first: int, end: int, periods: int) -> int:
    """One pass over the entries of SKUs `first` to `end`: balances, out-of-stock periods and averages.

    Periods are written from position `periods` on. Returns their new count, or `-1 - sku` if a sum of
    that SKU passed LIMIT.
    """
    days, kinds, quantities, stock_sign, demand_sign, starts, ends = entries
    work_day, first_day, open_before, lines, first_line = calendar
    by_sku, period_sku, period_start, period_end, sums = out
    cursors = starts  # each stretch is walked once, so its start can move along

    for sku in range(first, end):
        line_from, line_to = first_line[skus.profile[sku]], first_line[skus.profile[sku] + 1]
        for line in range(line_from, line_to):
            sums[line, _DEMAND] = sums[line, _DEMAND_IN_STOCK] = 0
        stretch_from, stretch_to = skus.first_stretch[sku], skus.end_stretch[sku]
        first_period = periods
        opened = NEVER  # the day of the first entry
        today = -NEVER  # the day being summed
        balance = demand = adjusted = largest = since = 0
        was_in_stock = True
        row = row_end = stretch = 0
        until = work_day

        while True:
            # Stay in one stretch for as long as no other has an earlier day.
            if row < row_end and days[row] <= until:
                day = days[row]
            else:
                if row_end:
                    cursors[stretch] = row
                day = until = NEVER
                for other in range(stretch_from, stretch_to):
                    if cursors[other] < ends[other]:
                        waiting = days[cursors[other]]
                        if waiting < day:
                            day, until, stretch = waiting, day, other
                        else:
                            until = min(until, waiting)
                until = min(until, work_day)
                if day <= work_day:
                    row, row_end = cursors[stretch], ends[stretch]

            if day != today:
                if today >= opened:  # close the day
                    in_stock = balance > 0
                    if today >= first_day:
                        for line in range(line_from, line_to):
                            inside = demand * ((lines[line, 0] <= today) & (today <= lines[line, 1]))
                            sums[line, _DEMAND] += inside
                            sums[line, _DEMAND_IN_STOCK] += inside * (in_stock & was_in_stock & (today > opened))
                            largest = max(largest, abs(sums[line, _DEMAND]), abs(sums[line, _DEMAND_IN_STOCK]))
                    periods, since = _close_day(out, periods, since, was_in_stock, in_stock, today)
                    was_in_stock = in_stock
                if day > work_day:
                    break
                # Most entries lie before every profile line, where only the stock matters.
                if day < first_day and stock_sign[kinds[row]]:
                    opened, last = min(opened, day), min(until, first_day - 1)
                    while row + 1 < row_end and days[np.uint64(row + 1)] <= last:
                        following = days[np.uint64(row + 1)]
                        balance += quantities[np.uint64(row)]
                        largest = max(largest, abs(balance))
                        in_stock = balance > 0 if following != day else was_in_stock
                        periods, since = _close_day(out, periods, since, was_in_stock, in_stock, day)
                        row, day, was_in_stock = row + 1, following, in_stock
                today, demand = day, 0

            kind, quantity = kinds[row], quantities[row]
            row += 1
            demand += quantity * demand_sign[kind]
            if stock_sign[kind]:
                balance += quantity
                opened = min(opened, day)
            else:
                for line in range(line_from, line_to):
                    adjusted += quantity * ((lines[line, 0] <= day) & (day <= lines[line, 1]))
                    largest = max(largest, abs(adjusted))
            largest = max(largest, abs(balance), abs(demand))

        if largest >= LIMIT:
            return -1 - sku
        if not was_in_stock:
            period_start[periods], period_end[periods] = since, NEVER
            periods += 1
        if not skus.has_periods[sku]:
            periods = first_period
        for period in range(first_period, periods):
            period_sku[period] = sku

        # A day is in stock unless it is the first day or part of a period.
        location, days_out = skus.location[sku], 0
        for line in range(line_from, line_to):
            low, high = max(lines[line, 0], opened) - first_day, lines[line, 1] + 1 - first_day
            sums[line, _DAYS] = sums[line, _DAYS_IN_STOCK] = 0
            if low >= high:
                continue
            sums[line, _DAYS] = open_before[location, high] - open_before[location, low]
            low_in_stock = max(low, opened + 1 - first_day)
            in_stock_days = open_before[location, high] - open_before[location, low_in_stock]
            for period in range(periods - 1, first_period - 1, -1):
                start, stop = period_start[period] - first_day, min(period_end[period] + 1 - first_day, high)
                if stop <= low:
                    break
                if start < stop:
                    days_out += stop - max(start, low)
                    in_stock_days -= open_before[location, stop] - open_before[location, max(start, low_in_stock)]
            sums[line, _DAYS_IN_STOCK] = in_stock_days

        plain = _average(lines, sums, line_from, line_to, _DEMAND, _DAYS)
        by_sku[BALANCE, sku], by_sku[ADJUSTED, sku], by_sku[DAYS_OUT, sku] = balance, adjusted, days_out
        by_sku[OPENED, sku] = opened
        by_sku[PLAIN, sku] = by_sku[IN_STOCK, sku] = plain
        if skus.has_periods[sku]:
            by_sku[IN_STOCK, sku] = _average(lines, sums, line_from, line_to, _DEMAND_IN_STOCK, _DAYS_IN_STOCK)
    return periods


@compiled
def have_sold(entries: Entries, skus: Skus, among: np.ndarray, work_day: int) -> np.ndarray:
    """Which of these SKUs have an entry up to the work day that counts as a sale."""
    found = np.zeros(len(among), np.bool_)
    for place, sku in enumerate(among):
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
            for row in range(entries.starts[stretch], entries.ends[stretch]):
                if found[place] or entries.day[row] > work_day:
                    break
                found[place] = entries.demand_sign[entries.kind[row]] < 0
    return found
