"""The safety stock that a service level needs: what a SKU must hold beyond its expected sales.

Quantities are in units of 0.00001. The compiled functions share a file because Numba's cache only notices edits to a
caller's own file.
"""

from math import erf, exp, log, pi, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from replen_actors.base.arrays import SCALE
from replen_actors.planning.compiling import bare
from replen_actors.planning.policy.projection import AFTERWARDS_DAYS, Demand, Lines, Steps

SELL_OFF_DAYS = 3
"""Safety stock must sell afterwards, or a promotion or a season would leave months of it. It is limited to the later
safety stock, plus this many days of the later sales for each standard deviation of the service level."""
FIRST_UNIT_DAYS = 14
"""A shelf keeps one unit if being without for this long would miss the service level. So no slow seller dies out."""
FRESH_DEVIATIONS = 1.5
"""Fresh goods are held as safety stock only if they would sell in time with demand this many deviations lower."""
SHARED_DOUBT = 0.5
"""The part of the doubt about a store's level that its warehouse's other stores have in common with it."""
_SMALL_UNITS = 3
_ORDINARY_FALL = 1.5
"""A weekend can sell this many times as much as the weeks after it, and is not limited."""


class Variation(NamedTuple):
    """By SKU, how its sales vary around the forecast. `levels.Spread` explains the terms."""

    unit: np.ndarray
    dispersion: np.ndarray
    doubt: np.ndarray
    promoted_dispersion: np.ndarray
    promoted_doubt: np.ndarray
    promoted: np.ndarray
    """The part of `Demand.curve` that falls on promoted days. It is empty if there are none."""


class Span(NamedTuple):
    """The demand of some SKUs over some days."""

    mean: np.ndarray
    by_chance: np.ndarray
    """The variance that it would have if the level were known."""
    level_error: np.ndarray
    lift_error: np.ndarray
    """The standard deviations that come from the doubt about ordinary days, and about promoted ones."""

    @property
    def variance(self) -> np.ndarray:
        return self.by_chance + self.level_error**2 + self.lift_error**2


class SafetySteps(NamedTuple):
    """How some SKUs' safety stock comes about."""

    mean: np.ndarray
    deviation: np.ndarray
    """Of what they will sell from now until the delivery after next, if they do not run out after tonight's."""
    high: np.ndarray
    """What those sales stay under, with the chance of the service level."""
    limit: np.ndarray
    """The most that may be held above the mean."""
    multiple: np.ndarray
    rounded: np.ndarray
    """Within the limit and rounded up to the multiple: all that a shelf holds, or what a warehouse holds above the
    mean."""
    stock: np.ndarray
    """The safety stock. It is below 0 where whole units make the mean more than enough."""


def span_of(
    demand: Demand, variation: Variation, skus: np.ndarray, after: np.ndarray | int, until: np.ndarray | int
) -> Span:
    """From the evening of one day to that of another. Day -1 is now, before the sales that are not yet posted."""
    start = demand.start[skus]

    def between(curve: np.ndarray) -> np.ndarray:
        return demand.rate[skus] * (
            curve[start + until] - curve[start + np.maximum(after, 0)] * np.greater_equal(after, 0)
        )

    mean = between(demand.curve)
    promoted = between(variation.promoted).clip(0, mean) if len(variation.promoted) else np.zeros(len(mean))
    by_chance = variation.dispersion[skus] * (mean - promoted) + variation.promoted_dispersion[skus] * promoted
    errors = np.sqrt(variation.doubt[skus]) * (mean - promoted), np.sqrt(variation.promoted_doubt[skus]) * promoted
    return Span(mean, by_chance * variation.unit[skus], *errors)


def high_demand(mean: np.ndarray, variance: np.ndarray, unit: np.ndarray, service_level: np.ndarray) -> np.ndarray:
    """The least quantity, in whole units, that demand stays within with the chance of the service level."""
    found = np.empty(len(mean))
    _quantiles(mean / unit, variance / unit**2, service_level / (100 * SCALE), _deviations(service_level), found)
    return found * unit


def for_shelves(
    stock: np.ndarray,
    lines: Lines,
    demand: Demand,
    variation: Variation,
    steps: Steps,
    service_level: np.ndarray,
    life_days: np.ndarray,
    skus: np.ndarray,
) -> SafetySteps:
    """Sales that find no stock before the delivery are lost, so they use up nothing and add no doubt."""
    delivery, following, level, unit = (
        steps.delivery_day[skus],
        steps.next_delivery_day[skus],
        service_level[skus],
        variation.unit[skus],
    )
    sold, left_variance, level_share, lift_share = found = np.zeros((4, len(skus)))
    _until_delivery(stock, lines, demand, variation, skus, delivery, found)
    cycle = span_of(demand, variation, skus, delivery, following)
    mean = sold + cycle.mean
    variance = left_variance + cycle.variance + 2 * (level_share * cycle.level_error + lift_share * cycle.lift_error)
    later = span_of(demand, variation, skus, following, following + AFTERWARDS_DAYS)
    keeps_one = later.mean / unit * FIRST_UNIT_DAYS / AFTERWARDS_DAYS > -np.log(level / (100 * SCALE))
    high = np.maximum(high_demand(mean, variance, unit, level), unit * keeps_one)
    limit = _limit(high - mean, mean, later, following, unit, level)
    if len(fresh := np.flatnonzero((life_days[skus] > 0) & (life_days[skus] <= AFTERWARDS_DAYS))):
        life = span_of(demand, variation, skus[fresh], delivery[fresh], delivery[fresh] + life_days[skus[fresh]])
        sure_to_sell = life.mean - FRESH_DEVIATIONS * np.sqrt(life.variance)
        limit[fresh] = np.minimum(limit[fresh], np.maximum(sure_to_sell - cycle.mean[fresh], 0))
    projected_sales = demand_until(demand, skus, following) - steps.lost[skus]
    rounded = np.minimum(high, np.ceil((mean + limit) / unit) * unit)
    safety = np.rint(rounded - projected_sales).astype(np.int64)
    return SafetySteps(mean, np.sqrt(variance), high, limit, unit, rounded, safety)


def on_later_nights(
    demand: Demand,
    variation: Variation,
    service_level: np.ndarray,
    skus: np.ndarray,
    night: np.ndarray,
    following: np.ndarray,
) -> np.ndarray:
    """Roughly the safety stock for an order on that night. A warehouse only needs to know how it will change."""
    span = span_of(demand, variation, skus, night, following)
    usual = _deviations(service_level[skus]) * np.sqrt(span.variance)
    later = span_of(demand, variation, skus, following, following + AFTERWARDS_DAYS)
    return np.minimum(
        usual, _limit(usual, span.mean, later, following - night, variation.unit[skus], service_level[skus])
    )


def for_warehouses(
    demand: Demand,
    variation: Variation,
    service_level: np.ndarray,
    following: np.ndarray,
    foreseen: np.ndarray,
    sellers: np.ndarray,
    supplier: np.ndarray,
    pack: np.ndarray,
    headroom: np.ndarray,
) -> SafetySteps:
    """By SKU, for the orders that a warehouse will get until its next delivery but one.

    `sellers` are stores and the warehouses themselves. Each has its `supplier`, its `pack`, and the `headroom` that it
    must sell before it orders again. Their chance swings partly cancel out, so this is less than the sum of their own.
    """
    count, days, unit = len(following), following[supplier], variation.unit[sellers]
    span = span_of(demand, variation, sellers, 0, days)
    reach = span.mean + 2 * np.sqrt(span.variance) + 1
    share = (1 - (headroom - pack) / reach).clip(0, 1)
    from_packs = np.minimum(span.mean * np.maximum(pack - unit, 0), pack**2.0 / 6)

    def pooled(span: Span, more: np.ndarray | int) -> Span:
        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(supplier, values * share, count)

        errors = (
            np.sqrt(SHARED_DOUBT * total(each) ** 2 + (1 - SHARED_DOUBT) * total(each**2))
            for each in (span.level_error, span.lift_error)
        )
        return Span(total(span.mean), total(span.by_chance + more), *errors)

    smallest, largest = np.full(count, float(SCALE)), np.ones(count)
    np.minimum.at(smallest, supplier, unit)
    np.maximum.at(largest, supplier, pack * (span.mean > 0))
    together, level = pooled(span, from_packs), np.maximum(service_level, 50 * SCALE)
    high = high_demand(together.mean, together.variance, smallest, level)
    later = pooled(span_of(demand, variation, sellers, days, days + AFTERWARDS_DAYS), from_packs)
    limit = _limit(high - together.mean, together.mean, later, following, smallest, level)
    safety = np.ceil(np.minimum(high - together.mean, limit).clip(0) / largest) * largest
    # Slow stores are each unlikely to order a pack, so together they order more than is `foreseen` for each one.
    unforeseen = (together.mean - foreseen).clip(
        0, np.bincount(supplier, share * np.minimum(span.mean, pack / 2), count)
    )
    stock = (safety + unforeseen).astype(np.int64)
    return SafetySteps(together.mean, np.sqrt(together.variance), high, limit, largest, safety, stock)


def demand_until(demand: Demand, skus: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    """Rounded as the projection rounds it."""
    return (demand.rate[skus] * demand.curve[demand.start[skus] + day] + 0.5).astype(np.int64)


def _limit(
    safety: np.ndarray, mean: np.ndarray, later: Span, days: np.ndarray, unit: np.ndarray, service_level: np.ndarray
) -> np.ndarray:
    """The most safety stock that a span of `days` with this `mean` may have. It binds only where sales then fall."""
    share = days / AFTERWARDS_DAYS
    deviation = np.sqrt(later.by_chance * share + (later.level_error**2 + later.lift_error**2) * share**2)
    sells_off = _deviations(service_level) * (deviation + later.mean * SELL_OFF_DAYS / AFTERWARDS_DAYS)
    return np.maximum(sells_off + _SMALL_UNITS * unit, safety * _ORDINARY_FALL * later.mean * share / (mean + 1))


def _deviations(service_level: np.ndarray) -> np.ndarray:
    """How many standard deviations of a normal distribution each service level is."""
    is_uniform = len(service_level) and service_level.min() == service_level.max()
    levels = service_level[:1] if is_uniform else np.unique(service_level)
    by_level = np.array([NormalDist().inv_cdf(each / (100 * SCALE)) for each in levels])
    return by_level[np.searchsorted(levels, service_level)]


@bare
def _quantiles(
    mean: np.ndarray, variance: np.ndarray, chance: np.ndarray, deviations: np.ndarray, out: np.ndarray
) -> None:
    """Of a negative binomial distribution. For many units a gamma distribution is as good, and quicker."""
    for place in range(len(mean)):
        sku_mean, sku_variance = mean[place], max(variance[place], 1.0001 * mean[place])
        if sku_mean < 1e-9:
            out[place] = 0
        elif sku_mean > 25 or sku_variance > 1000 * sku_mean:
            ninth = sku_variance / (9 * sku_mean * sku_mean)
            out[place] = np.ceil(sku_mean * max(1 - ninth + deviations[place] * sqrt(ninth), 0) ** 3 - 0.5)
        else:
            failure, size = 1 - sku_mean / sku_variance, sku_mean * sku_mean / (sku_variance - sku_mean)
            exactly = within = exp(size * log(sku_mean / sku_variance))
            units = 0
            while within < chance[place]:
                exactly *= failure * (size + units) / (units + 1)
                within, units = within + exactly, units + 1
            out[place] = units


@bare
def _until_delivery(
    stock: np.ndarray,
    lines: Lines,
    demand: Demand,
    variation: Variation,
    skus: np.ndarray,
    delivery: np.ndarray,
    out: np.ndarray,
) -> None:
    """Follow the stock from line to line as a normal distribution that is cut off at 0.

    The rows of `out` are the mean of what is sold, its variance, and how it moves with an error in the level and with
    one in the lift, each of one standard deviation.
    """
    for place, sku in enumerate(skus):
        left, line, asked, asked_promoted = float(stock[sku]), lines.first[sku], 0.0, 0.0
        sold = variance = level_share = lift_share = 0.0
        while True:
            is_due = line < lines.first[sku + 1] and lines.day[line] <= delivery[place]
            at = demand.start[sku] + (lines.day[line] if is_due else delivery[place])
            mean = demand.rate[sku] * demand.curve[at] - asked
            promoted = min(variation.promoted[at] - asked_promoted, mean) if len(variation.promoted) else 0.0
            asked, asked_promoted = asked + mean, asked_promoted + promoted
            if left > 0 and mean > 0:
                level_error = sqrt(variation.doubt[sku]) * (mean - promoted)
                lift_error = sqrt(variation.promoted_doubt[sku]) * promoted
                by_chance = (
                    variation.dispersion[sku] * (mean - promoted) + variation.promoted_dispersion[sku] * promoted
                )
                variance += by_chance * variation.unit[sku]
                variance += level_error * (level_error + 2 * level_share) + lift_error * (lift_error + 2 * lift_share)
                rest, deviation = left - mean, sqrt(variance)
                lasts = 0.5 + 0.5 * erf(rest / deviation / sqrt(2))
                density = deviation * exp(-rest * rest / variance / 2) / sqrt(2 * pi)
                short = density - rest * (1 - lasts)  # the mean of the sales that are lost
                variance = max(variance * lasts - short * (short + rest), 0.0)
                taken = max(mean - short, 0.0)
                sold, left = sold + taken, left - taken
                level_share, lift_share = (level_share + level_error) * lasts, (lift_share + lift_error) * lasts
            if not is_due:
                break
            left, line = left + lines.quantity[line], line + 1
        out[0, place], out[1, place], out[2, place], out[3, place] = sold, variance, level_share, lift_share
