"""The compiled passes through a SKU's history that add up what the factors, the level and the spread are learned from.

They share a file because Numba's cache only notices edits to a caller's own file.
"""

from math import erfc, exp, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from replen_actors.planning.compiling import internal, vectorised
from replen_actors.planning.demand.history import History
from replen_actors.planning.demand.periods import LEVEL_DAYS
from replen_actors.planning.demand.promotions import Promotions

HALF_LIVES = (2, 7, 21, 60, 180)
"""Sales and days are added up five times, with weights that halve in this many days."""
RECENCY = 0.5 ** (np.arange(LEVEL_DAYS)[::-1] / np.array(HALF_LIVES)[:, None])
HEAVY_UNITS = 25
"""A SKU that sells this many units a day counts half in the totals, so that a few large ones do not decide the
factors."""
LONG_GAP = 5
"""Days in stock with no sale count for less, once the chance of so long a gap is under e to the minus this."""
OPEN_GAP_WEIGHT = 0.1
"""A gap that has not ended keeps at least this weight, so that the level of a SKU which sells no more does fall."""
ORDINARY, PROMOTED = range(2)
# The columns of the level sums, after the sales and the days for each half-life.
SCATTER, SCATTER_SALES, MISSES, MISSES_BY_CHANCE, MISSES_SCALE = range(10, 15)
SILENCE, LAST_SALE, DAYS_IN_STOCK, DAYS_SOLD_OUT, LEVEL_SUMS = range(15, 20)


class CellMap(NamedTuple):
    """Which cells each day of the history counts for. Days are counted from `first_day` here."""

    first_day: int
    first_promotion_cell: int
    weekday: np.ndarray
    week_cell: np.ndarray
    week_stop: np.ndarray
    """By day, the first day of the next week."""
    open_before: np.ndarray
    """By calendar of open days and by day: how many earlier days were open on each weekday, and then in all."""
    event_cell: np.ndarray
    next_event_day: np.ndarray
    """These two are by calendar of events and by day."""
    open_calendar: np.ndarray
    event_calendar: np.ndarray
    """These two are by SKU."""


class Shapes(NamedTuple):
    """Each SKU's factors, and the calendar of a span of days to which they apply."""

    weekday: np.ndarray
    item: np.ndarray
    location: np.ndarray
    """These three are by SKU, and the next three by item."""
    season: np.ndarray
    event: np.ndarray
    """Its last column is 1, for days without an event."""
    promotion: np.ndarray
    first_day: int
    day_weekday: np.ndarray
    day_week: np.ndarray
    day_event: np.ndarray
    is_open: np.ndarray
    """These two are by location and day."""


@internal
def _total(values: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for place in range(np.uint64(start), np.uint64(stop)):
        total += values[place]
    return total


@internal
def _wanted(sold: float, mean: float, lumpiness: float) -> float:
    """What was likely wanted on a day that sold out: the mean of its demand, given that this was at least `sold`."""
    variance = max(lumpiness, 1.0001) * mean
    if mean < 30 and sold < 60:
        failure, size = 1 - mean / variance, mean * mean / (variance - mean)
        chance, below, mean_below = exp(size * log(mean / variance)), 0.0, 0.0
        for units in range(int(sold + 0.5)):
            below, mean_below = below + chance, mean_below + units * chance
            chance *= failure * (size + units) / (units + 1)
        if below < 1 - 1e-6:
            return max((mean - mean_below) / (1 - below), sold)
    spread = sqrt(variance + 0.02 * mean * mean)
    distance = (sold - 0.5 - mean) / spread
    if distance > 4:
        return sold + spread / distance
    return max(mean + spread * exp(-distance * distance / 2) / sqrt(pi / 2) / erfc(distance / sqrt(2)), sold)


@internal
def _count_days(cells: CellMap, sku: int, start: int, stop: int, sign: float, days: np.ndarray) -> None:
    """Add the open days from `start` to `stop` to their weekdays, weeks and events, or take them off."""
    open_before, events = cells.open_before[cells.open_calendar[sku]], cells.event_calendar[sku]
    for weekday in range(7):
        days[weekday] += sign * (open_before[stop, weekday] - open_before[start, weekday])
    day = start
    while day < stop:
        until = min(cells.week_stop[day], stop)
        days[cells.week_cell[day]] += sign * (open_before[until, 7] - open_before[day, 7])
        day = until
    day = cells.next_event_day[events, start]
    while day < stop:
        days[cells.event_cell[events, day]] += sign * (open_before[day + 1, 7] - open_before[day, 7])
        day = cells.next_event_day[events, day + 1]


@internal
def _days_by_cell(history: History, promotions: Promotions, cells: CellMap, sku: int, days: np.ndarray) -> int:
    """Count the SKU's open days in stock. A promoted day counts as its first guess of a lift. Returns all its days."""
    open_before, zero = cells.open_before[cells.open_calendar[sku]], cells.first_day
    promotion, last_promotion, all_days = promotions.first[sku], promotions.first[sku + 1], 0
    for run in range(history.first_run[sku], history.first_run[sku + 1]):
        run_start, run_stop = history.run_start[run], history.run_stop[run]
        _count_days(cells, sku, run_start - zero, run_stop - zero, 1.0, days)
        all_days += run_stop - run_start
        while promotion < last_promotion and promotions.stop[promotion] <= run_start:
            promotion += 1
        for each in range(promotion, last_promotion):
            start, stop = max(promotions.start[each], run_start) - zero, min(promotions.stop[each], run_stop) - zero
            if start >= stop:
                break
            _count_days(cells, sku, start, stop, -1.0, days)
            row = promotions.row[each]
            due = (open_before[stop, 7] - open_before[start, 7]) * promotions.first_guess[row]
            days[cells.first_promotion_cell + promotions.kind[row]] += due
    return all_days


@internal
def _sales_by_cell(
    history: History, promotions: Promotions, cells: CellMap, sku: int, all_days: int, sold: np.ndarray
) -> None:
    open_before, event_cell = cells.open_before[cells.open_calendar[sku]], cells.event_cell[cells.event_calendar[sku]]
    promotion, last_promotion = promotions.first[sku], promotions.first[sku + 1]
    average = _total(history.sold, history.first_sale[sku], history.first_sale[sku + 1]) / all_days
    for sale in range(history.first_sale[sku], history.first_sale[sku + 1]):
        date, units = history.day[sale], history.sold[sale]
        day = date - cells.first_day
        units *= open_before[day + 1, 7] - open_before[day, 7]
        if history.is_sold_out[sale] and units:
            units = _wanted(units, max(average, units / 2), history.lumpiness[sku])
        while promotion < last_promotion and promotions.stop[promotion] <= date:
            promotion += 1
        if promotion < last_promotion and promotions.start[promotion] <= date:
            sold[cells.first_promotion_cell + promotions.kind[promotions.row[promotion]]] += units
        else:
            sold[cells.weekday[day]] += units
            sold[cells.week_cell[day]] += units
            if event_cell[day] >= 0:
                sold[event_cell[day]] += units


@vectorised
def add_to_cells(
    history: History,
    promotions: Promotions,
    cells: CellMap,
    first_sku: int,
    row_of: np.ndarray,
    by_item: np.ndarray,
    by_weekday: np.ndarray,
) -> None:
    """Add the SKUs from `first_sku` on to their rows of `by_item`, which has what was sold and what was due by cell.

    `by_weekday` gets each SKU's own sales and open days in stock.
    """
    sold, days = np.zeros(by_item.shape[2]), np.zeros(by_item.shape[2])
    for place in range(len(row_of)):
        sku = first_sku + place
        all_days = _days_by_cell(history, promotions, cells, sku, days)
        _sales_by_cell(history, promotions, cells, sku, all_days, sold)
        for weekday in range(7):
            by_weekday[0, sku, weekday], by_weekday[1, sku, weekday] = sold[weekday], days[weekday]
        rate = _total(sold, 0, 7) / max(_total(days, 0, 7), 1.0)
        weight = (rate > 0) / (1 + rate / HEAVY_UNITS)
        item_sold, item_due = by_item[0, row_of[place]], by_item[1, row_of[place]]
        for cell in range(len(sold)):
            item_sold[cell] += weight * sold[cell]
            item_due[cell] += weight * rate * days[cell]
            sold[cell] = days[cell] = 0.0


@internal
def _fill_factors(shapes: Shapes, sku: int, out: np.ndarray) -> None:
    """Weekday times season times event for each day from the first, and 0 for a closed one."""
    weekday, season, event = shapes.weekday[sku], shapes.season[shapes.item[sku]], shapes.event[shapes.item[sku]]
    day_event, is_open = shapes.day_event[shapes.location[sku]], shapes.is_open[shapes.location[sku]]
    for day in range(len(out)):
        out[day] = (
            weekday[shapes.day_weekday[day]] * season[shapes.day_week[day]] * event[day_event[day]] * is_open[day]
        )


@internal
def _usual_lift(shapes: Shapes, promotions: Promotions, sku: int, row: int) -> float:
    return promotions.first_guess[row] * shapes.promotion[shapes.item[sku], promotions.kind[row]]


@vectorised
def expected_by_day(
    shapes: Shapes,
    promotions: Promotions,
    level: np.ndarray,
    own_response: np.ndarray,
    skus: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
    lifts: np.ndarray,
) -> None:
    """Write each SKU's level times its factors to its part of `out`.

    `lifts` gets the lift of each promoted day. If there are no promotions it may be empty.
    """
    for place, sku in enumerate(skus):
        own = out[starts[place] : starts[place + 1]]
        _fill_factors(shapes, sku, own)
        for day in range(len(own)):
            own[day] *= level[sku]
        for each in range(promotions.first[sku], promotions.first[sku + 1]):
            row = promotions.row[each]
            lift = promotions.own_lift[row]
            if lift < 0:
                lift = max(np.rint(100 * own_response[sku] * _usual_lift(shapes, promotions, sku, row)) / 100, 1.0)
            start, stop = promotions.start[each] - shapes.first_day, promotions.stop[each] - shapes.first_day
            for day in range(max(start, 0), min(stop, len(own))):
                own[day] *= lift
                lifts[starts[place] + day] = lift


@internal
def _surprise(gap: float, usual_gap: float, one_day: float) -> float:
    """Minus the logarithm of the chance of a gap this long between two days with sales."""
    return gap / one_day * log(1 + one_day / max(usual_gap, 0.02 * one_day))


@internal
def _weigh_gaps(due: np.ndarray, sale_days: np.ndarray, written_off: int, gaps: np.ndarray) -> float:
    """Lower the weight in `due` of each gap between sales that is too long to be chance. Returns the last gap's
    surprise.

    The shelf was most likely empty then, whatever the books say.
    """
    count, start, total, open_days = len(sale_days), 0, 0.0, 0
    for place in range(count + 1):
        stop = sale_days[place] if place < count else len(due)
        gaps[place], start = _total(due, start, stop), stop + 1
    for day in range(len(due)):
        total, open_days = total + due[day], open_days + (due[day] > 0)
    one_day = total / open_days
    usual = (open_days - count + 0.5) / count * one_day
    for _ in range(2):  # the long gaps must not count towards the usual one
        longest, total = LONG_GAP / _surprise(1.0, usual, one_day), 0.5 * one_day
        for place in range(count):
            total += min(gaps[place], longest)
        usual = total / count

    start = 0
    for place in range(count + 1):
        stop, gap = sale_days[place] if place < count else len(due), gaps[place]
        surprise = _surprise(gap, usual, one_day) if gap > LONG_GAP * usual else 0.0  # this spares most logarithms
        if surprise > LONG_GAP:
            weight = (LONG_GAP / surprise) ** 2
            for day in range(start, stop):
                due[day] *= max(weight, OPEN_GAP_WEIGHT) if place == count and day > written_off else weight
            gap *= LONG_GAP / surprise
        if place < count:
            usual, start = usual + 0.08 * (gap - usual), stop + 1
    return _surprise(gaps[count], usual, one_day) if written_off < start else 0.0


@internal
def _restore_lost_sales(
    sold: np.ndarray, due: np.ndarray, sale_days: np.ndarray, is_sold_out: np.ndarray, lumpiness: float
) -> None:
    """Raise each day that sold out to what was likely wanted, at the rate of the dozen sales before it."""
    units, days, start = (
        12 * _total(sold, 0, len(sold)) / len(sale_days),
        12 * _total(due, 0, len(due)) / len(sale_days),
        0,
    )
    for day in sale_days:
        days = days * 11 / 12 + _total(due, start, day + 1)
        if is_sold_out[day]:
            sold[day] = _wanted(sold[day], (units * 11 / 12 + sold[day]) / days * due[day], lumpiness)
        units, start = units * 11 / 12 + sold[day], day + 1


@internal
def _add_weeks(sold: np.ndarray, due: np.ndarray, counted: np.ndarray, memory: float, out: np.ndarray) -> None:
    """Measure the spread: how the days scatter within their week, and how far each week was from the weeks before.

    `counted` is 1 for a day that counts in full. `memory` is the share of its weight that a week keeps a week later.
    """
    earlier_sold = earlier_due = 0.0
    for week in range(LEVEL_DAYS // 7):
        for column in (SCATTER, SCATTER_SALES):
            out[column] *= max(memory + 0.04, 0.96)
        for column in (MISSES, MISSES_BY_CHANCE, MISSES_SCALE):
            out[column] *= 0.98
        week_sold = week_due = squares = days = 0.0
        for day in range(7 * week, 7 * week + 7):
            week_sold, week_due = week_sold + sold[day], week_due + due[day]
            squares, days = squares + counted[LEVEL_DAYS + day], days + counted[day]
        if week_sold > 0 and days > 1:
            out[SCATTER] += (squares * week_due - week_sold * week_sold) / days
            out[SCATTER_SALES] += (days - 1) * week_sold / days
        if week_due > 0 and earlier_sold > 0:
            share = week_due / earlier_due
            mean = (earlier_sold + week_sold) * share / (1 + share)
            weight = 1 / (mean + 0.3)
            out[MISSES] += (week_sold - earlier_sold * share) ** 2 * weight
            out[MISSES_BY_CHANCE] += mean * (1 + 0.55 * share) * weight
            out[MISSES_SCALE] += mean * mean * weight
        earlier_sold, earlier_due = earlier_sold * memory + week_sold, earlier_due * memory + week_due


@vectorised
def add_up_levels(
    history: History, promotions: Promotions, shapes: Shapes, recency: np.ndarray, out: np.ndarray
) -> None:
    """Add up each SKU's last year. `out` has a block for its ordinary days, and perhaps one for its promoted days.

    A day is due its factors. So sales over what is due is the level, and on promoted days the SKU's own response too.
    """
    factors, full, due, sold = np.zeros((4, LEVEL_DAYS))
    counted, gaps, sale_days = np.zeros(2 * LEVEL_DAYS), np.zeros(LEVEL_DAYS + 1), np.zeros(LEVEL_DAYS, np.int64)
    is_sold_out, zero = np.zeros(LEVEL_DAYS, np.bool_), shapes.first_day
    for sku in range(len(shapes.item)):
        first_run, end_run = history.first_run[sku], history.first_run[sku + 1]
        if first_run == end_run or history.run_stop[end_run - 1] <= zero:
            continue
        _fill_factors(shapes, sku, factors)
        until = 0
        for run in range(first_run, end_run):
            factors[until : max(history.run_start[run] - zero, 0)] = 0
            until = max(history.run_stop[run] - zero, 0)
        factors[until:] = 0

        for block in range(1 + (promotions.first[sku] < promotions.first[sku + 1])):
            for day in range(LEVEL_DAYS):
                full[day], sold[day] = factors[day] * (block == ORDINARY), 0
            for each in range(promotions.first[sku], promotions.first[sku + 1]):
                lift = _usual_lift(shapes, promotions, sku, promotions.row[each]) * (block == PROMOTED)
                for day in range(max(promotions.start[each] - zero, 0), min(promotions.stop[each] - zero, LEVEL_DAYS)):
                    full[day] = factors[day] * lift
            sums, count = out[block, sku], 0
            for sale in range(history.first_sale[sku], history.first_sale[sku + 1]):
                day = history.day[sale] - zero
                if day >= 0 and full[day] > 0:
                    sold[day], is_sold_out[day], sale_days[count] = history.sold[sale], history.is_sold_out[sale], day
                    sums[DAYS_SOLD_OUT] += is_sold_out[day]
                    count += 1
            days_in_stock = 0
            for day in range(LEVEL_DAYS):
                due[day], days_in_stock = full[day], days_in_stock + (full[day] > 0)
            sums[DAYS_IN_STOCK] = days_in_stock

            if count:
                sums[LAST_SALE] = sale_days[count - 1] + zero
                sums[SILENCE] = _weigh_gaps(due, sale_days[:count], history.written_off[sku] - zero, gaps)
                if sums[DAYS_SOLD_OUT]:
                    _restore_lost_sales(sold, due, sale_days[:count], is_sold_out, history.lumpiness[sku])
                for day in range(LEVEL_DAYS):
                    inverse = 1 / (full[day] + 1e-12)
                    counted[day], counted[LEVEL_DAYS + day] = due[day] * inverse, sold[day] * sold[day] * inverse
                _add_weeks(sold, due, counted, 0.75 if block == ORDINARY else 0.94, sums)
            for half_life in range(len(recency)):
                weighted_sold = weighted_due = 0.0
                for day in range(LEVEL_DAYS):
                    weighted_sold += recency[half_life, day] * sold[day]
                    weighted_due += recency[half_life, day] * due[day]
                sums[half_life], sums[len(recency) + half_life] = weighted_sold, weighted_due
