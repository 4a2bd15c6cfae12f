"""One SKU's forecast, its level and its planned demand, read from the arrays that ordering worked with."""

from collections.abc import Iterator

import numpy as np

from replen_actors.explanations.published import of_sku
from replen_actors.explanations.records import (
    ExplainedForecast,
    ExplainedLevel,
    ExplainedPromotion,
    ExplainedRun,
    ForecastDay,
    LevelMove,
    PlannedDay,
    TableRow,
    UnpostedDays,
)
from replen_actors.explanations.values import iso, plain_rows, rounded_units, units
from replen_actors.planning.demand import sums
from replen_actors.planning.demand.curves import Planned, apply_planned, planned_demand
from replen_actors.planning.demand.events import DAYS_BEFORE, EVENT_DAYS
from replen_actors.planning.demand.forecast import Forecast
from replen_actors.planning.demand.levels import LATELY_DAYS
from replen_actors.planning.demand.table import SPANS
from replen_actors.planning.policy.safety import demand_until
from replen_actors.planning.workings import Workings

_YEAR = len(sums.HALF_LIVES) - 1


def forecast_of(work: Workings, sku: int, run: ExplainedRun, row: TableRow | None) -> ExplainedForecast | None:
    """None unless the SKU is calculated, and by this method."""
    if not (work.forecast and work.terms.follows_forecast[sku] and work.chosen.is_calculated[sku]):
        return None
    days = list(_days(work, work.forecast, sku))
    unposted = int(work.forecast.sales.unposted_days[sku])
    return {
        "run": run,
        "row": row,
        "level": _level(work, work.forecast, sku),
        "is_dormant": bool(work.forecast.is_dormant[sku] and not work.chosen.is_warehouse[sku]),
        "has_left_range": bool(work.chosen.has_left_range[sku]),
        "is_phantom": bool(work.forecast.is_phantom[sku]),
        "unposted": _unposted(work, sku, days[:unposted]) if unposted else None,
        "days": days[unposted:],
        "promotions": [
            each for each in promotions(work, sku) if each["to"] >= days[0]["date"] and each["from"] <= days[-1]["date"]
        ],
    }


def planned_days(work: Workings, sku: int, forecast: ExplainedForecast | None) -> list[PlannedDay]:
    """The days with rows in `planned_demand`, among those that the forecast shows or that the order covers."""
    table, key = work.tables["planned_demand"], plain_rows(work.chosen.skus.slice(sku, 1))[0]
    if not (rows := plain_rows(table.take(of_sku(table, key["variant_code"], key["location_code"])))):
        return []
    if forecast:
        shown = [*(forecast["unposted"]["days"] if forecast["unposted"] else []), *forecast["days"]]
        changes = [(day["date"], day["expected"], day["demand"]) for day in shown]
    else:
        days, skus = np.arange(_horizon(work, sku) + 1), np.array([sku])
        is_open, demand = (
            np.diff(demand_until(each, skus, days)) for each in (work.outlook.open_days, work.outlook.demand)
        )
        dates = map(iso, days[1:] + work.rules.work_day)
        changes = list(zip(dates, map(units, is_open * work.daily_sales[sku]), map(units, demand), strict=True))
    return [
        {"date": date, "expected": expected, "rows": own, "demand": planned}
        for date, expected, planned in changes
        if (own := [row for row in rows if row["date"] == date])
    ]


def promotions(work: Workings, sku: int) -> list[ExplainedPromotion]:
    """Each stretch of days, past or coming, on which one promotion applies to the SKU."""
    if not (work.forecast and work.terms.follows_forecast[sku]):
        return []
    stretches, rows = work.forecast.sales.promotions_and_rows
    own = slice(stretches.first[sku], stretches.first[sku + 1])
    found = zip(stretches.start[own], stretches.stop[own], plain_rows(rows.take(stretches.row[own])), strict=True)
    return [
        {
            "from": iso(start),
            "to": iso(stop - 1),
            "promotion_code": row["promotion_code"],
            "discount_percent": row["discount_percent"],
            "uplift_percent": row["uplift_percent"],
            "file": row["source"],
            "row": row["source_row"],
        }
        for start, stop, row in found
    ]


def in_range(work: Workings, sku: int, days: np.ndarray) -> np.ndarray:
    """Which of these days, counted from the work date, keep their demand. The range cuts none before the work date."""
    first, left = work.terms.policy.first_day[sku], work.terms.days_left[sku]
    has_ended = (days > left) & (left > 0 or work.chosen.has_left_range[sku])
    return ~has_ended & ((days >= first) | (days < 0) | (first <= 1))


def _horizon(work: Workings, sku: int) -> int:
    return int(work.orders.steps.horizon[sku]) if work.terms.policy.can_order[sku] else 0


def _level(work: Workings, forecast: Forecast, sku: int) -> ExplainedLevel:
    levels, history, own = forecast.levels, forecast.sales.history, forecast.sums[sums.ORDINARY, :, sku]

    def quantity(in_own_unit: float) -> float:
        return rounded_units(in_own_unit * history.unit[sku])

    def moves() -> Iterator[LevelMove]:
        for move in levels.moves:
            sold, days = own[move.place], own[len(sums.HALF_LIVES) + move.place]
            yield {
                "half_life_days": sums.HALF_LIVES[move.place],
                "follows": "own_sales" if move.is_own else "other_skus",
                "own_daily_sales": quantity(sold / days) if move.is_own and days else None,
                "level": quantity(move.level[sku]),
            }

    is_silent = own[sums.SILENCE] > sums.LONG_GAP
    return {
        "half_life_days": sums.HALF_LIVES[_YEAR],
        "sold": quantity(own[_YEAR]),
        "days": round(float(own[len(sums.HALF_LIVES) + _YEAR]), 5),
        "borrowed_level": quantity(levels.borrowed[sku]),
        "borrowed_days": round(float(levels.borrowed_days[sku]), 5),
        "year_level": quantity(levels.year_level[sku]),
        "moves": list(moves()),
        "level": units(work.daily_sales[sku]),
        "lately": float(forecast.lately[sku]),
        "fades_in_days": LATELY_DAYS,
        "days_in_stock": int(own[sums.DAYS_IN_STOCK]),
        "days_sold_out": int(own[sums.DAYS_SOLD_OUT]),
        "days_promoted": int(forecast.sums[sums.PROMOTED :, sums.DAYS_IN_STOCK, sku].sum()),
        "bulk_days": int(history.bulk_days[sku]),
        "silent_since": iso(own[sums.LAST_SALE]) if is_silent else None,
    }


def _days(work: Workings, forecast: Forecast, sku: int) -> Iterator[ForecastDay]:
    """From the first day that is not posted to the horizon, and for at least as long as `forecasts` looks ahead."""
    unposted, ahead = int(forecast.sales.unposted_days[sku]), max(*SPANS, _horizon(work, sku))
    first, count, skus = work.rules.work_day + 1 - unposted, unposted + ahead, np.array([sku])
    expected, lifts = forecast.by_day(skus, first, np.array([0, count]))
    is_in_range = in_range(work, sku, np.arange(count) + 1 - unposted)
    expected = expected * is_in_range
    # The curve that ordering used has the unposted days only as one sum.
    demand, planned = expected.copy(), planned_demand(work)
    is_unposted = (planned.sku == sku) & (planned.day > -unposted) & (planned.day <= 0)
    apply_planned(Planned(*(each[is_unposted] for each in planned)), np.full(sku + 1, unposted - 1), demand)
    demand[unposted:] = np.diff(demand_until(work.outlook.forecast, skus, np.arange(ahead + 1)))

    shapes, names, stretches = forecast.shapes(first, count), work.rules.events.names, promotions(work, sku)
    item, location = shapes.item[sku], shapes.location[sku]
    levels = forecast.level[sku] * (1 + (forecast.lately[sku] - 1) * forecast.fading(first, count))
    for day in range(count):
        date, event = iso(first + day), int(shapes.day_event[location, day])
        name, place = divmod(event, EVENT_DAYS)
        promotion = next((each for each in stretches if each["from"] <= date <= each["to"]), None)
        yield {
            "date": date,
            "is_open": bool(shapes.is_open[location, day]),
            "is_in_range": bool(is_in_range[day]),
            "level": rounded_units(levels[day]),
            "weekday": float(shapes.weekday[sku, shapes.day_weekday[day]]),
            "season": float(shapes.season[item, shapes.day_week[day]]),
            "event": float(shapes.event[item, event]),
            "event_name": names[name] if name < len(names) else None,
            "days_after_event": place - DAYS_BEFORE if name < len(names) else None,
            "promotion": round(float(lifts[day]), 7) if promotion else 1.0,
            "promotion_code": promotion["promotion_code"] if promotion else None,
            "expected": rounded_units(expected[day]),
            "demand": rounded_units(demand[day]),
        }


def _unposted(work: Workings, sku: int, days: list[ForecastDay]) -> UnpostedDays:
    return {
        "days": days,
        "sold_not_posted": units(max(work.figures["qty_sold_not_posted"][sku], 0)),
        "still_to_come": units(demand_until(work.outlook.forecast, np.array([sku]), 0)[0]),
    }
