"""Learns the factors for weekdays, seasons, events and promotions, for the chain, for each category and for each item.

Each of these starts from the factors of the one above it, and moves away only as far as its own sales give reason to.
The master pools with this module, so it does not import Numba.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from replen_actors.base.weekdays import weekday_of
from replen_actors.planning.demand.events import EVENT_DAYS, NO_EVENT, Events
from replen_actors.planning.demand.periods import HISTORY_DAYS, WEEKS_IN_YEAR, week_numbers

DISCOUNT_STEPS = (0, 15, 25, 40)
LENGTH_STEPS = (2, 5)
"""These percentages and numbers of days sort promotions into kinds."""
PROMOTION_KINDS = (len(DISCOUNT_STEPS) + 1) * (len(LENGTH_STEPS) + 1)

WEEKDAY_UNITS, PROMOTION_UNITS = 300, 50
"""An inherited factor weighs as much as this many units sold."""
COUNT_NOISE = 1.5
"""The variance of a number of sales, over that number."""
WEEK_NOISE, ITEM_WEEK_NOISE = 0.003, 0.03
"""The variance of the logarithm of a week's sales, beyond that of the count: of any group, and more for one item."""
CHAIN_DOUBT, ITEM_DOUBT = 0.04, 0.8
"""A rise that was seen in one year only must pass this logarithm to be believed: in any group, and for one item."""
DOUBT_OF_A_FALL = 4
"""A fall is doubted more. It is often a fault of supply, and believing it wrongly loses sales."""
DOUBT_LEFT = 0.05
"""The share of the doubt that remains once it has been seen in several years."""
LOCAL_SHARE = 0.7
"""How far a week is judged by itself, and not by how strong the whole year's pattern is."""
DEAD_SHARE = 0.15
"""A week that sold under this share of what was expected shows nothing, unless that week of another year did too."""
MAX_GROWTH = 0.2
MIN_WEEKS = 48
MANY_UNITS = 500
"""With this many sold, even sales are evidence too: against a season that the group would inherit."""
_TINY = 1e-9


@dataclass(frozen=True)
class Cells:
    """The sets of days for which sales are added up: weekdays, kinds of promotion, weeks, and the days around events.

    Promoted days count only for their kind. Every other day counts for its weekday, its week and perhaps an event.
    """

    last_day: int
    events: Events
    weekdays = slice(0, 7)
    promotions = slice(7, 7 + PROMOTION_KINDS)

    @property
    def first_day(self) -> int:
        return self.last_day + 1 - HISTORY_DAYS

    @cached_property
    def week_numbers(self) -> np.ndarray:
        """By day of the history."""
        return week_numbers(np.arange(self.first_day, self.last_day + 1))

    @cached_property
    def weeks(self) -> slice:
        return slice(self.promotions.stop, self.promotions.stop + int(np.ptp(self.week_numbers)) + 1)

    @cached_property
    def event_days(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By calendar and day, its place among the event cells or -1. Then by cell, its event's day and its date."""
        found = self.events.on_days(self.first_day, HISTORY_DAYS)
        which, first, cell = np.unique(found[found != NO_EVENT], return_index=True, return_inverse=True)
        cells = np.full(found.shape, NO_EVENT)
        cells[found != NO_EVENT] = cell
        return cells, which, np.nonzero(found != NO_EVENT)[1][first] + self.first_day

    @property
    def count(self) -> int:
        return self.weeks.stop + len(self.event_days[1])


class Totals(NamedTuple):
    """By group and cell, what sold, and what would have if every SKU had kept to its own average."""

    sold: np.ndarray
    expected: np.ndarray
    items: np.ndarray
    """By group, how many items of equal size would be as diverse as its own are."""


class Factors(NamedTuple):
    """Each has a row for each group."""

    weekday: np.ndarray
    season: np.ndarray
    """By week of the year."""
    event: np.ndarray
    """For each name of an event, its `EVENT_DAYS` days."""
    promotion: np.ndarray
    """By kind, what the first guess of a lift is multiplied with."""

    @classmethod
    def neutral(cls, groups: int, events: Events) -> Self:
        widths = (7, WEEKS_IN_YEAR, len(events.names) * EVENT_DAYS, PROMOTION_KINDS)
        return cls(*(np.ones((groups, width)) for width in widths))

    def take(self, groups: np.ndarray) -> Self:
        return type(self)(*(each[groups] for each in self))


def learn(totals: Totals, inherited: Factors, cells: Cells) -> Factors:
    """Both have a row for each group. A group's factors depend on its own rows alone."""
    sold, expected = totals.sold, totals.expected
    weekday = refine_weekdays(sold[:, cells.weekdays], expected[:, cells.weekdays], inherited.weekday)
    promotion = _promotions(sold[:, cells.promotions], expected[:, cells.promotions], inherited.promotion)
    event, season = inherited.event.copy(), inherited.season.copy()
    is_large = sold[:, cells.weekdays].sum(axis=1) >= MANY_UNITS
    if len(own := np.flatnonzero(is_large | _is_uneven(sold, expected, cells))):
        totals = Totals(*(each[own] for each in totals))
        event[own], expected_by_week = _events(totals, inherited.take(own)._replace(weekday=weekday[own]), cells)
        season[own] = _seasons(totals.sold[:, cells.weeks], expected_by_week, totals.items, season[own], cells)
    return Factors(*(np.maximum(each.round(3), 0.001) for each in (weekday, season, event, promotion)))


def _is_uneven(sold: np.ndarray, expected: np.ndarray, cells: Cells) -> np.ndarray:
    """Which groups' months or events differ by more than chance. Most slow items show nothing, and are passed over."""
    months = np.arange(cells.weeks.start, cells.weeks.stop, 4)
    if cells.count > cells.weeks.stop:
        months = np.append(months, np.arange(cells.weeks.stop, cells.count, 3))
    sold, expected = np.add.reduceat(sold, months, axis=1), np.add.reduceat(expected, months, axis=1)
    return ((sold - expected) ** 2 / (expected + 1)).sum(axis=1) > COUNT_NOISE * (expected / (expected + 1)).sum(
        axis=1
    ) + 10


def refine_weekdays(sold: np.ndarray, expected: np.ndarray, inherited: np.ndarray) -> np.ndarray:
    """The more a group's week differs from the inherited one beyond chance, the more its own is taken."""
    expected = _scaled_to(sold, expected * inherited)
    total = expected.sum(axis=1, keepdims=True) + _TINY
    misfit = ((sold - expected) ** 2 / (expected + 1)).sum(axis=1, keepdims=True)
    variance = np.maximum((misfit - 6 * 4 * COUNT_NOISE) / total, COUNT_NOISE / WEEKDAY_UNITS)
    weight = COUNT_NOISE / variance
    factors = inherited * (sold + weight) / (expected + weight)
    return factors / factors.mean(axis=1, keepdims=True)


def _scaled_to(sold: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return expected * sold.sum(axis=1, keepdims=True) / (expected.sum(axis=1, keepdims=True) + _TINY)


def _promotions(sold: np.ndarray, expected: np.ndarray, inherited: np.ndarray) -> np.ndarray:
    def ratio(sold: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (sold + PROMOTION_UNITS) / (expected + PROMOTION_UNITS)

    of_all_kinds = inherited * ratio(sold.sum(axis=1, keepdims=True), (expected * inherited).sum(axis=1, keepdims=True))
    return of_all_kinds * ratio(sold, expected * of_all_kinds)


def _events(totals: Totals, known: Factors, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Set each day around an event beside the ordinary days of the weeks around it.

    Returns the events' factors, and what was expected in each week with them.
    """
    _, which, day = cells.event_days
    if not len(day):
        return known.event, totals.expected[:, cells.weeks]
    first_week, place = cells.week_numbers[0], cells.events.factor_places(which)
    week = week_numbers(day) - first_week
    season = known.season[:, (first_week + np.arange(cells.weeks.stop - cells.weeks.start)) % WEEKS_IN_YEAR]
    sold, plainly_expected = totals.sold[:, cells.weeks.stop :], totals.expected[:, cells.weeks.stop :]
    by_weekday = plainly_expected * known.weekday[:, weekday_of(day)]

    def by_week(values: np.ndarray) -> np.ndarray:
        found = np.zeros(season.shape)
        np.add.at(found.T, week, values.T)
        return found

    ordinary_sold = _nearby(totals.sold[:, cells.weeks] - by_week(sold), (1, 2, 3, 4, 3, 2, 1)).clip(0)
    ordinary_expected = (totals.expected[:, cells.weeks] - by_week(by_weekday)).clip(0)
    level = (ordinary_sold + 4) / (_nearby(ordinary_expected * season, (1, 2, 3, 4, 3, 2, 1)) + 4)
    expected = by_weekday * (season * level)[:, week] * known.event[:, place]
    deviation, weight = _deviations(sold, expected, totals.items, days=1)

    factors, dated = known.event.copy(), which // EVENT_DAYS
    for name in np.unique(place // EVENT_DAYS):
        own = np.flatnonzero(place // EVENT_DAYS == name)
        times = np.unique(dated[own], return_inverse=True)[1]
        by_time = np.zeros((2, len(sold), times.max() + 1, EVENT_DAYS))
        by_time[:, :, times, place[own] % EVENT_DAYS] = deviation[:, own], weight[:, own]
        factors[:, name * EVENT_DAYS : (name + 1) * EVENT_DAYS] *= np.exp(
            _believed(by_time[0], by_time[1], totals.items)
        )
    return factors, ordinary_expected + by_week(by_weekday * factors[:, place])


def _seasons(
    sold: np.ndarray, expected: np.ndarray, items: np.ndarray, inherited: np.ndarray, cells: Cells
) -> np.ndarray:
    """`sold` and `expected` are by week of the history. The year's broad shape is learned first, then single weeks."""
    year, before = WEEKS_IN_YEAR, cells.week_numbers[0] % WEEKS_IN_YEAR
    weeks = np.arange(sold.shape[1])
    expected = _scaled_to(sold, expected * inherited[:, (before + weeks) % year])
    has_a_year = np.ptp(np.where(expected > 0, weeks, (expected > 0).argmax(axis=1)[:, None]), axis=1) >= MIN_WEEKS
    is_dead = (sold < DEAD_SHARE * expected) & (expected > 3)
    is_dead_again = _nearby(is_dead, (1, *[0] * (2 * year - 1), 1)) > 0
    expected *= (~is_dead | is_dead_again) & has_a_year[:, None]
    deviation, weight = _deviations(sold, expected, items, days=7)

    pair = weight[:, year:] * weight[:, :-year] / (weight[:, year:] + weight[:, :-year] + _TINY)
    growth = ((deviation[:, year:] - deviation[:, :-year]) * pair).sum(axis=1) / (pair.sum(axis=1) + 30)
    deviation -= growth.clip(-MAX_GROWTH, MAX_GROWTH)[:, None] * weeks / year
    ordered = np.sort(np.where(expected > 0, deviation, np.inf), axis=1)
    median = ordered[np.arange(len(expected)), (expected > 0).sum(axis=1) // 2]
    deviation = np.where(expected > 0, deviation - np.where(has_a_year, median, 0)[:, None], 0)

    def by_year(values: np.ndarray) -> np.ndarray:
        return np.pad(values, ((0, 0), (before, -(before + len(weeks)) % year))).reshape(len(values), -1, year)

    shares = np.array([1, 2, 3, 2, 1]) / 3
    broad_weight = _nearby(weight, shares)
    broad = _believed(
        by_year(_nearby(weight * deviation, shares) / (broad_weight + _TINY)), by_year(broad_weight), items
    )
    factors = inherited * np.exp(broad + _believed(by_year(deviation) - broad[:, None], by_year(weight), items))
    return factors / factors.mean(axis=1, keepdims=True)


def _nearby(values: np.ndarray, shares: tuple[int, ...] | np.ndarray) -> np.ndarray:
    """For each week, the sum over the weeks around it, each times its share."""
    padded = np.pad(values, ((0, 0), (len(shares) // 2,) * 2))
    return np.sum([share * padded[:, at : at + values.shape[1]] for at, share in enumerate(shares) if share], axis=0)


def _deviations(sold: np.ndarray, expected: np.ndarray, items: np.ndarray, days: int) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of sold over expected in cells of so many days, and one over its variance."""
    noise = COUNT_NOISE / (expected + _TINY) + (WEEK_NOISE + ITEM_WEEK_NOISE / items[:, None]) * (7 / days) ** 0.5
    return np.log((sold + 2) / (expected + 2)), (expected > 0) / noise


def _believed(deviation: np.ndarray, weight: np.ndarray, items: np.ndarray) -> np.ndarray:
    """From deviations by group, year and cell: the part of their mean that can be expected to come again.

    That is the part which stands out from the years' disagreement, and from the doubt about what was seen only once.
    """

    def blended(values: np.ndarray) -> np.ndarray:
        return LOCAL_SHARE * values + (1 - LOCAL_SHARE) * values.mean(axis=1, keepdims=True)

    total = weight.sum(axis=1) + _TINY
    mean = (deviation * weight).sum(axis=1) / total
    one_year = ((weight / total[:, None]) ** 2).sum(axis=1)  # 1 if one year has all the weight, and 1/2 for two alike
    scatter = (weight * (deviation - mean[:, None]) ** 2).sum(axis=1) / total
    disagreement = blended(scatter * one_year / np.maximum(1 - one_year, 0.25))
    doubt = (CHAIN_DOUBT**2 + ITEM_DOUBT**2 / items[:, None]) * np.where(mean < 0, DOUBT_OF_A_FALL, 1)
    noise = np.maximum(disagreement, 1 / total) + doubt * (np.maximum(2 * one_year - 1, 0) + DOUBT_LEFT * one_year)
    return mean * np.maximum(1 - noise / (blended(mean**2) + _TINY), 0)
