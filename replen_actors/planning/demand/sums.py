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
"""A SKU that sells this many units a day counts half in the totals, so that a few do not decide the factors."""
LONG_GAP = 5
"""Days in stock with no sale count for less, once the chance of so long a gap is under e to the minus this."""
OPEN_GAP_WEIGHT = 0.1
"""A gap that has not ended keeps at least this weight, so that the level of a SKU which sells no more does fall."""
LONGEST_PHANTOM_DAYS = 120
"""A count to zero shows that a gap was phantom stock. After a longer gap it is more likely the end of the item."""
SURGE, MAX_SURGE = 4, 12
"""A day that sold out is often the start of a surge, so its variance beyond chance is this many times the usual.

There is a limit, as most of a very lumpy SKU's variance comes from its promotions and seasons.
"""
RECENT_SALES = 12
"""The usual gap, and the rate on a day that sold out, go by about this many earlier days with sales."""
_WEEKS = LEVEL_DAYS // 7
ORDINARY, PROMOTED = range(2)
# The columns of the level sums, after the sales and the days for each half-life.
SCATTER, SCATTER_SALES, MISSES, MISSES_BY_CHANCE, MISSES_SCALE = range(10, 15)
SILENCE, LAST_SALE, DAYS_IN_STOCK, DAYS_SOLD_OUT, STUCK, STUCK_AT, LEVEL_SUMS = range(15, 22)


class CellMap(NamedTuple):
    """Which cells each day of the history counts for. Days are counted from `first_day` here."""

    first_day: int
    first_promotion_cell: int
    weekday: np.ndarray
    week_cell: np.ndarray
    open_until_cell: np.ndarray
    """By calendar of open days and by a week's cell: how many days were open up to that week's end."""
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


class Year(NamedTuple):
    """Room in which one SKU's last year is worked on."""

    factors: np.ndarray
    promoted: np.ndarray
    """By day: the factors of the days that are being added up, and those of the promoted days until their turn."""
    expected: np.ndarray
    expected_before: np.ndarray
    counted: np.ndarray
    """By day: its factors less the weight that a long gap loses, their running sum, and the share that is left."""
    week_sold: np.ndarray
    week_squares: np.ndarray
    gaps: np.ndarray
    sold: np.ndarray
    left: np.ndarray
    sale_day: np.ndarray
    is_sold_out: np.ndarray
    """These five go by day with sales."""


def empty_year() -> Year:
    kinds = {"sale_day": np.uint16, "is_sold_out": bool}
    return Year(*(np.zeros(LEVEL_DAYS + 1, kinds.get(name, float)) for name in Year._fields))


@internal
def _total(values: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for place in range(np.uint64(start), np.uint64(stop)):
        total += values[place]
    return total


@internal
def _wanted(sold: float, mean: float, lumpiness: float) -> float:
    """What was likely wanted on a day that sold out: the mean of its demand, given that this was at least `sold`."""
    variance = (1.0001 + min(SURGE * (lumpiness - 1), MAX_SURGE)) * mean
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
    first, last = np.uint64(cells.week_cell[start]), np.uint64(cells.week_cell[stop - 1])
    open_until = cells.open_until_cell[cells.open_calendar[sku]]
    for week in range(first, last + np.uint64(1)):
        days[week] += sign * (open_until[week] - open_until[week - np.uint64(1)])
    days[first] -= sign * (open_before[start, 7] - open_until[first - np.uint64(1)])
    days[last] -= sign * (open_until[last] - open_before[stop, 7])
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
            expected = (open_before[stop, 7] - open_before[start, 7]) * promotions.first_guess[row]
            days[cells.first_promotion_cell + promotions.kind[row]] += expected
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
    sold: np.ndarray,
    days: np.ndarray,
) -> None:
    """Add the SKUs from `first_sku` on to their rows of `by_item`, which has what was sold and expected by cell.

    `by_weekday` gets each SKU's own sales and open days in stock. `sold` and `days` are zeros by cell, to work in.
    """
    for place in range(len(row_of)):
        sku = first_sku + place
        all_days = _days_by_cell(history, promotions, cells, sku, days)
        _sales_by_cell(history, promotions, cells, sku, all_days, sold)
        for weekday in range(7):
            by_weekday[0, sku, weekday], by_weekday[1, sku, weekday] = sold[weekday], days[weekday]
        rate = _total(sold, 0, 7) / max(_total(days, 0, 7), 1.0)
        weight = (rate > 0) / (1 + rate / HEAVY_UNITS)
        item_sold, item_expected = by_item[0, row_of[place]], by_item[1, row_of[place]]
        for cell in range(len(sold)):
            item_sold[cell] += weight * sold[cell]
            item_expected[cell] += weight * rate * days[cell]
            sold[cell] = days[cell] = 0.0


@vectorised
def add_parts(totals: np.ndarray, groups: np.ndarray, rows: np.ndarray, parts: int) -> None:
    """Add each row to its group's, in whole parts, so that the totals do not depend on the order of the rows."""
    for row in range(len(rows)):
        total, values = totals[groups[row]], rows[row]
        for column in range(len(values)):
            total[column] += np.int64(values[column] * parts + 0.5)


@internal
def _fill_factors(shapes: Shapes, sku: int, out: np.ndarray) -> None:
    """Weekday times season times event for each day from the first, and 0 for a closed one."""
    weekday, season, event = shapes.weekday[sku], shapes.season[shapes.item[sku]], shapes.event[shapes.item[sku]]
    day_event, is_open = shapes.day_event[shapes.location[sku]], shapes.is_open[shapes.location[sku]]
    for day in range(min(len(out), len(is_open))):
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
    lately: np.ndarray,
    fading: np.ndarray,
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
            own[day] *= level[sku] * (1 + (lately[sku] - 1) * fading[day])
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
def _add_up_expected(year: Year) -> None:
    total = 0.0
    for day in range(LEVEL_DAYS):
        total += year.expected[day]
        year.expected_before[day + 1] = total


@internal
def _find_floor(year: Year, count: int, surprise_of_a_day: float, out: np.ndarray) -> None:
    """Look for a stock figure at which the latest sales keep stopping, as they do if that much is missing.

    Each delivery then sells, so there is no long gap. A stop at the same figure is a surprise, and so is a gap after
    it.
    """
    floor = surprise = sold_then = 0.0
    for place in range(max(count - 3 * RECENT_SALES, 0), count):
        left = year.left[place]
        if left < floor or surprise <= 0:
            floor, surprise, sold_then = left, 0.0, year.sold[place]
        if left == floor and floor > 0:
            # A SKU that always sells the same comes back to the same figure anyway.
            if year.sold[place] != sold_then:
                surprise += log(1 + sqrt(year.sold[place]))
            surprise += year.gaps[place + 1] * surprise_of_a_day - 1.3  # an ordinary gap is a surprise of 1
        else:
            surprise -= 0.3
    out[STUCK], out[STUCK_AT] = surprise, floor


@internal
def _weigh_gaps(year: Year, count: int, days_in_stock: int, written_off: int, out: np.ndarray) -> None:
    """Expect less of each gap between sales that is too long to be chance, as the shelf was most likely empty.

    `SILENCE` gets the surprise of the gap since the last sale, unless a count has ended it.
    """
    sale_day, gaps, start = year.sale_day, year.gaps, 0
    sale_day[count] = LEVEL_DAYS
    for place in range(count + 1):
        gaps[place] = year.expected_before[sale_day[place]] - year.expected_before[np.uint64(start)]
        start = sale_day[place] + 1
    one_day = year.expected_before[LEVEL_DAYS] / days_in_stock
    usual = (days_in_stock - count + 0.5) / count * one_day
    for _ in range(2):  # the long gaps must not count towards the usual one
        longest, total = LONG_GAP / _surprise(1.0, usual, one_day), 0.5 * one_day
        for place in range(count):
            total += min(gaps[place], longest)
        usual = total / count

    _find_floor(year, count, _surprise(1.0, usual, one_day), out)
    start, has_changed = 0, False
    for place in range(count + 1):
        gap = gaps[place]
        surprise = _surprise(gap, usual, one_day) if gap > LONG_GAP * usual else 0.0  # this spares most logarithms
        if surprise > LONG_GAP:
            weight, has_changed = (LONG_GAP / surprise) ** 2, True
            open_from = written_off if written_off - start < LONGEST_PHANTOM_DAYS else 0
            for day in range(start, sale_day[place]):
                year.expected[day] *= max(weight, OPEN_GAP_WEIGHT) if place == count and day > open_from else weight
            gap *= LONG_GAP / surprise
        usual, start = usual + (gap - usual) / RECENT_SALES, sale_day[place] + 1
    if has_changed:
        _add_up_expected(year)
    out[SILENCE] = surprise * (written_off <= sale_day[count - 1])
    out[STUCK] *= written_off <= sale_day[count - 1]


@internal
def _restore_lost_sales(year: Year, count: int, lumpiness: float) -> None:
    """Raise each day that sold out to what was likely wanted, at the rate of the sales before it."""
    units = RECENT_SALES * _total(year.sold, 0, count) / count
    days, expected_before = RECENT_SALES * year.expected_before[LEVEL_DAYS] / count, 0.0
    for place in range(count):
        day = year.sale_day[place]
        days = days * (1 - 1 / RECENT_SALES) + year.expected_before[day + 1] - expected_before
        units, expected_before = units * (1 - 1 / RECENT_SALES), year.expected_before[day + 1]
        if year.is_sold_out[place]:
            year.sold[place] = _wanted(
                year.sold[place], (units + year.sold[place]) / days * year.expected[day], lumpiness
            )
        units += year.sold[place]


@internal
def _measure_spread(year: Year, count: int, memory: float, out: np.ndarray) -> None:
    """How the days scatter within their week, and how far each week was from the weeks before.

    `memory` is the share of its weight that a week keeps a week later, as a guide to what the next will sell.
    """
    for week in range(_WEEKS):
        year.week_sold[week] = year.week_squares[week] = 0.0
    for place in range(count):
        day = year.sale_day[place]
        year.week_sold[day // 7] += year.sold[place]
        year.week_squares[day // 7] += year.sold[place] ** 2 / year.expected[day]
    earlier_sold = earlier_expected = scatter = scatter_sales = misses = by_chance = scale = 0.0
    for week in range(_WEEKS):
        sold, expected, days = (
            year.week_sold[week],
            year.expected_before[7 * week + 7] - year.expected_before[7 * week],
            0.0,
        )
        for day in range(7 * week, 7 * week + 7):
            days += year.counted[day]
        per_day = (days > 1) / max(days, 1.0)
        scatter = scatter * max(memory + 0.04, 0.96) + (year.week_squares[week] * expected - sold * sold) * per_day
        scatter_sales = scatter_sales * max(memory + 0.04, 0.96) + (days - 1) * sold * per_day
        share = expected / (earlier_expected + 1e-12)
        mean = (earlier_sold + sold) * expected / (earlier_expected + expected + 1e-12)
        weight = (earlier_sold > 0) / (mean + 0.3)
        misses = misses * 0.98 + (sold - earlier_sold * share) ** 2 * weight
        by_chance = by_chance * 0.98 + mean * (1 + 0.55 * share) * weight
        scale = scale * 0.98 + mean * mean * weight
        earlier_sold, earlier_expected = earlier_sold * memory + sold, earlier_expected * memory + expected
    out[SCATTER], out[SCATTER_SALES] = scatter, scatter_sales
    out[MISSES], out[MISSES_BY_CHANCE], out[MISSES_SCALE] = misses, by_chance, scale


@internal
def _add_up_year(history: History, sku: int, first_day: int, year: Year, memory: float, out: np.ndarray) -> None:
    """`year.factors` are the SKU's on the days that count, and 0 on the others."""
    first, count, sold_out, days_in_stock = history.first_sale[sku + 1], 0, 0, 0
    while first > history.first_sale[sku] and history.day[first - 1] >= first_day:
        first -= 1
    for sale in range(np.uint64(first), np.uint64(history.first_sale[sku + 1])):
        day = history.day[sale] - first_day
        year.sale_day[count], year.sold[count], year.left[count] = day, history.sold[sale], history.left[sale]
        year.is_sold_out[count], counts = history.is_sold_out[sale], year.factors[day] > 0
        count, sold_out = count + counts, sold_out + (counts & history.is_sold_out[sale])
    for day in range(LEVEL_DAYS):
        year.expected[day], days_in_stock = year.factors[day], days_in_stock + (year.factors[day] > 0)
    out[DAYS_IN_STOCK], out[DAYS_SOLD_OUT] = days_in_stock, sold_out

    if count:
        _add_up_expected(year)
        out[LAST_SALE] = year.sale_day[count - 1] + first_day
        _weigh_gaps(year, count, days_in_stock, history.written_off[sku] - first_day, out)
        if sold_out:
            _restore_lost_sales(year, count, history.lumpiness[sku])
        for day in range(LEVEL_DAYS):
            year.counted[day] = year.expected[day] / (year.factors[day] + 1e-12)
        _measure_spread(year, count, memory, out)
    for half_life in range(len(HALF_LIVES)):
        sold = expected = 0.0
        for place in range(count):
            sold += RECENCY[half_life, year.sale_day[place]] * year.sold[place]
        for day in range(LEVEL_DAYS):
            expected += RECENCY[half_life, day] * year.expected[day]
        out[half_life], out[len(HALF_LIVES) + half_life] = sold, expected


@vectorised
def add_up_levels(history: History, promotions: Promotions, shapes: Shapes, year: Year, out: np.ndarray) -> None:
    """Add up each SKU's last year. `out` has a block for its ordinary days, and perhaps one for its promoted days.

    A day expects its factors. Sales over that are the level, and on promoted days the response too.
    """
    zero = shapes.first_day
    for sku in range(len(shapes.item)):
        first_run, end_run = history.first_run[sku], history.first_run[sku + 1]
        if first_run == end_run or history.run_stop[end_run - 1] <= zero:
            continue
        _fill_factors(shapes, sku, year.factors)
        until = 0
        for run in range(first_run, end_run + 1):
            for day in range(until, history.run_start[run] - zero if run < end_run else LEVEL_DAYS):
                year.factors[day] = 0.0
            until = max(history.run_stop[min(run, end_run - 1)] - zero, 0)

        is_promoted = False
        for each in range(promotions.first[sku], promotions.first[sku + 1]):
            lift = _usual_lift(shapes, promotions, sku, promotions.row[each])
            for day in range(max(promotions.start[each] - zero, 0), min(promotions.stop[each] - zero, LEVEL_DAYS)):
                year.promoted[day], year.factors[day], is_promoted = year.factors[day] * lift, 0.0, True
        for block in range(1 + is_promoted):
            for day in range(LEVEL_DAYS * block):
                year.factors[day], year.promoted[day] = year.promoted[day], 0.0
            _add_up_year(history, sku, zero, year, 0.75 if block == ORDINARY else 0.94, out[block, sku])
