"""Each SKU's demand day by day, as running sums: its forecast or its daily sales, with the planned demand applied."""

from typing import NamedTuple

import numpy as np

from replen_actors.base.arrays import SCALE, is_any, numbers
from replen_actors.base.keys import KeySpace, find, spans_of
from replen_actors.planning.bad_rows import refuse_rows
from replen_actors.planning.compiling import bare
from replen_actors.planning.demand.forecast import Forecast
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.policy.projection import Demand
from replen_actors.planning.policy.safety import Variation
from replen_actors.planning.policy.terms import Terms


class Planned(NamedTuple):
    """The rows of `planned_demand` that concern known SKUs. Days are counted from the work date."""

    sku: np.ndarray
    day: np.ndarray
    quantity: np.ndarray
    is_substitute: np.ndarray
    is_percent: np.ndarray


def curves_of(
    stock: StockFigures, steady: Demand, last_day: np.ndarray, forecast: Forecast | None, terms: Terms
) -> tuple[Demand, Variation | None]:
    """`steady` has each SKU's daily sales on its open days.

    A SKU gets a curve of its own, up to its `last_day`, if it follows the forecast, has planned demand, or joins or
    leaves the range by then.
    """
    planned, work_day = planned_demand(stock), stock.rules.work_day
    follows, first_in_range = terms.follows_forecast, terms.policy.first_day
    last_in_range = np.where(terms.days_left > 0, terms.days_left, np.where(stock.chosen.has_left_range, 0, last_day))
    is_cut = (first_in_range > 1) | (last_in_range < last_day)
    has_plans = is_cut & ~stock.chosen.has_left_range & (steady.rate > 0)
    has_plans[planned.sku[planned.day > 0]] = True
    by_forecast, by_average = np.flatnonzero(follows), np.flatnonzero(has_plans & ~follows)
    if not len(own := np.concatenate([by_forecast, by_average])):
        return steady, None

    # A curve begins some days before the work date, as the sales of those may be still to come.
    unposted, unbooked = np.zeros((2, len(own)), np.int64)
    if forecast:
        unposted[: len(by_forecast)] = forecast.sales.unposted_days[follows]
        unbooked[: len(by_forecast)] = stock.figures["qty_sold_not_posted"][follows]
    before = int(unposted.max())
    starts = np.concatenate([[0], np.cumsum(last_day[own] + before + 1)])
    daily, lifts = np.zeros(0), np.zeros(0)
    if forecast:
        daily, lifts = forecast.by_day(by_forecast, work_day - before, starts[: len(by_forecast) + 1])
    if len(by_average):
        place, day = spans_of(last_day[by_average] + before + 1)
        at, rate = steady.start[by_average][place] + np.maximum(day - before, 1), steady.rate[by_average][place]
        daily = np.concatenate([daily, rate * (steady.curve[at] - steady.curve[at - 1])])

    start = np.full(len(follows), -1)
    start[own] = starts[:-1] + before
    counts = (start[planned.sku] >= 0) & (planned.day >= -before) & (planned.day <= last_day[planned.sku])
    apply_planned(Planned(*(each[counts] for each in planned)), start, daily)
    place, day = spans_of(last_day[cut := np.flatnonzero(is_cut & (start >= 0))] + 1)
    is_outside = (day < first_in_range[cut][place]) | (day > last_in_range[cut][place])
    daily[(start[cut][place] + day)[is_outside]] = 0
    promoted = np.zeros(0)
    if len(lifts):
        promoted = daily * np.pad(lifts >= 0, (0, len(daily) - len(lifts)))
    for each in (daily, promoted)[: 1 + bool(len(lifts))]:
        _add_up(each, starts, before, unposted, unbooked)

    has_own, curve = start >= 0, np.concatenate([daily, steady.curve])
    demand = Demand(np.where(has_own, 1, steady.rate), np.where(has_own, start, steady.start + len(daily)), curve)
    if not forecast:
        return demand, None
    levels, unit = forecast.levels, forecast.sales.history.unit
    return demand, Variation(unit, *levels.ordinary, *levels.promoted, promoted)


def planned_demand(stock: StockFigures) -> Planned:
    rows = stock.tables["planned_demand"]
    quantity, is_substitute, is_percent = (
        numbers(rows["quantity"]),
        is_any(rows["type"], "substitute"),
        is_any(rows["type"], "percent"),
    )
    refuse_rows(rows, is_substitute & (quantity < 0), ": a substitute quantity cannot be negative.")
    refuse_rows(
        rows,
        is_percent & ((quantity < -100 * SCALE) | (quantity > 100_000 * SCALE)),
        ": a percent is from -100 to 100,000.",
    )
    sku = find(*KeySpace([stock.chosen.skus, rows]).keys) if rows else np.arange(0)
    day = numbers(rows["date"]).astype(np.int64) - stock.rules.work_day
    return Planned(*(each[sku >= 0] for each in (sku, day, quantity, is_substitute, is_percent)))


def apply_planned(planned: Planned, start: np.ndarray, daily: np.ndarray) -> None:
    """Substitutes come first, then additions, and then percentages. Rows of one type for one day add up."""
    places, own = np.unique(start[planned.sku] + planned.day, return_inverse=True)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(own, values, len(places))

    kept = daily[places] * (total(planned.is_substitute) == 0)
    added, percent = (total(planned.quantity * each) for each in (~planned.is_percent, planned.is_percent))
    daily[places] = np.maximum(kept + added, 0) * np.maximum(1 + percent / SCALE / 100, 0)


@bare
def _add_up(daily: np.ndarray, starts: np.ndarray, before: int, unposted: np.ndarray, unbooked: np.ndarray) -> None:
    """Turn each SKU's days into running sums from the work date on, which is `before` days after its start.

    The sum on the work date is the demand of the `unposted` days, less the sales that are known although `unbooked`.
    """
    for place in range(len(unposted)):
        work_date, total = starts[place] + before, 0.0
        for day in range(work_date + 1 - unposted[place], work_date + 1):
            total += daily[day]
        daily[work_date] = total = max(total - max(unbooked[place], 0), 0.0)
        for day in range(work_date + 1, starts[place + 1]):
            daily[day] = total = total + daily[day]
