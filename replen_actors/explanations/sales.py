"""The daily sales of one SKU, line by line, and its stock and sales over time."""

from itertools import groupby

import numpy as np

from replen_actors.explanations.forecast import promotions
from replen_actors.explanations.records import AverageShare, ExplainedSales, LeftOutDays, StockHistory, WhyLeftOut
from replen_actors.explanations.values import iso, units
from replen_actors.planning.demand.profile_lines import LinePart, line_parts
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.workings import Workings


def daily_sales(work: Workings, sku: int) -> ExplainedSales:
    name, lines = list(work.rules.profiles.items())[work.skus.profile[sku]]
    in_stock, plain = (work.figures[column][sku] for column in ("daily_sales_in_stock", "daily_sales_plain"))
    parts = zip(lines, line_parts(work, sku, in_stock=True), line_parts(work, sku, in_stock=False), strict=True)
    return {
        "profile": name,
        "demand_types": list(work.rules.demand_types),
        "lines": [
            {
                "from": iso(first),
                "to": iso(last),
                "weight": weight / sum(line[2] for line in lines),
                "in_stock": _part(while_in_stock),
                "plain": _part(on_all_days),
                "left_out": _left_out(work, sku, first, last),
            }
            for (first, last, weight), while_in_stock, on_all_days in parts
        ],
        "adjusted_sales": units(work.figures["adjusted_sales"][sku]),
        "in_stock": units(in_stock),
        "plain": units(plain),
        "daily_sales": units(work.figures["daily_sales"][sku]),
        "taken": "in_stock" if work.figures["daily_sales"][sku] == in_stock else "plain",
        "sales_floor": work.rules.sales_floor,
        "has_periods": bool(work.skus.has_periods[sku]),
    }


def _part(part: LinePart) -> AverageShare:
    return {"sales": units(part.demand), "days": part.days, "weight": part.weight, "share": units(part.share)}


def _periods(work: Workings, sku: int) -> list[tuple[int, int]]:
    own = work.walked.period_sku == sku
    ends = np.minimum(work.walked.period_end[own], work.rules.work_day)
    return list(zip(work.walked.period_start[own].tolist(), ends.tolist(), strict=True))


def _left_out(work: Workings, sku: int, first: int, last: int) -> list[LeftOutDays]:
    """The days from `first` to `last` that do not count as days in stock, each with the first reason that applies.

    The average over all days still counts those that are `out_of_stock` or the `first_day`.
    """
    rules, calendar, opened = work.rules, work.calendar, int(work.walked.by_sku[ledger_walk.OPENED, sku])
    reported_until = rules.reported_until.get(work.chosen.skus["location_code"][sku].as_py(), rules.work_day)
    is_open = np.diff(calendar.open_before[work.skus.location[sku]])
    out = {day for start, end in _periods(work, sku) for day in range(max(start, first), min(end, last) + 1)}

    def why(day: int) -> WhyLeftOut | None:
        if day > rules.work_day:
            return "after_work_date"
        if day < opened:
            return "before_first_entry"
        if not is_open[day - calendar.first_day]:
            return "not_reported" if day > reported_until else "closed"
        if day in out:
            return "out_of_stock"
        return "first_day" if day == opened and work.skus.has_periods[sku] else None

    stretches = ((reason, list(days)) for reason, days in groupby(range(first, last + 1), why) if reason)
    return [{"why": why, "from": iso(days[0]), "to": iso(days[-1]), "days": len(days)} for why, days in stretches]


def history(work: Workings, sku: int) -> StockHistory:
    """The closing stock and the demand of each day with entries, the out-of-stock periods and the promotions."""
    entries, own = work.entries, slice(work.skus.first_stretch[sku], work.skus.end_stretch[sku])
    rows = np.concatenate([np.arange(0), *map(np.arange, entries.starts[own], entries.ends[own])])
    rows = rows[entries.day[rows] <= work.rules.work_day]
    days, place = np.unique(entries.day[rows], return_inverse=True)
    moved, demand = np.zeros((2, len(days)), np.int64)
    np.add.at(moved, place, entries.quantity[rows] * entries.stock_sign[entries.kind[rows]])
    np.add.at(demand, place, entries.quantity[rows] * entries.demand_sign[entries.kind[rows]])
    return {
        "days": [
            {
                "date": iso(day),
                "stock": units(stock) if day >= work.stock_known_from[sku] else None,
                "sales": units(sold),
            }
            for day, stock, sold in zip(days, np.cumsum(moved), demand, strict=True)
        ],
        "out_of_stock": [{"from": iso(start), "to": iso(end)} for start, end in _periods(work, sku)],
        "promotions": promotions(work, sku),
    }
