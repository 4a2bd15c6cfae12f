"""The chart of a SKU's stock, sales and forecast. Its x values are percentages, so stretching spares its text."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from math import ceil, floor, log10
from statistics import fmean
from typing import Any

from replen_actors.explanations.blocks import counted, number
from replen_actors.explanations.records import Explanation, ForecastDay
from replen_actors.explanations.wording_of_forecast import has_demand

PERIODS = {"quarter": "3 months", "year": "1 year", "all": "All"}
_DAYS = {"quarter": 92, "year": 365}
_AHEAD_DAYS = 28
_MAX_BARS, _DATE_TICKS, _LISTED_DAYS = 120, 3, 400


@dataclass(frozen=True)
class Scale:
    """A vertical axis, `height` pixels high, whose round ticks span 0 and all the values."""

    ticks: list[float]
    height: int

    @classmethod
    def of(cls, values: list[float], height: int) -> "Scale":
        low, high = min([0, *values]), max([1, *values])
        unit = 10.0 ** floor(log10(rough := (high - low) / (height // 45)))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
        return cls([step * count for count in range(floor(low / step), ceil(high / step) + 1)], height)

    def y(self, value: float) -> float:
        return round(self.height * (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0]), 1)

    @property
    def labels(self) -> list[tuple[float, str]]:
        return [(self.y(tick), _short(tick)) for tick in self.ticks]


def _short(value: float) -> str:
    size, letter = next((each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(value) >= each[0]), (1, ""))
    return f"{value / size:g}{letter}"


def _day(text: str) -> int:
    return date.fromisoformat(text).toordinal()


def _ahead_in_words(coming: list[ForecastDay]) -> str:
    if not coming:
        return ""
    total, promoted = sum(each["demand"] for each in coming), sum(each["promotion_code"] is not None for each in coming)
    text = f" In the next {len(coming)} days it is expected to sell {number(round(total, 1))}"
    return text + f", with a promotion on {promoted} of them" * bool(promoted) + "."


def chart(answer: Explanation, period: str) -> dict[str, Any] | None:
    """The values that item_chart.html draws, or None for a SKU without figures, or with nothing to draw."""
    history, run, explained_sales = answer.get("history"), answer["run"], answer["sales"]
    forecast = answer["forecast"]
    coming = forecast["days"][:_AHEAD_DAYS] if forecast and has_demand(forecast) else []
    if not (history and (history["days"] or coming) and run and explained_sales):
        return None
    days, last = {_day(each["date"]): each for each in history["days"]}, _day(run["work_date"])
    first = max(last + 1 - _DAYS[period] if period in _DAYS else min([*days, last - 27]), 1)
    end = _day(coming[-1]["date"]) if coming else last
    length = max(end, last) + 1 - first

    def x(day: float) -> float:
        return round(100 * min(max(day - first, 0), length) / length, 3)

    def band(start: str, end: str) -> tuple[float, float]:
        return x(_day(start)), round(x(_day(end) + 1) - x(_day(start)), 3)

    shown = {day: each for day, each in days.items() if day >= first}
    stock = {max(day, first): each["stock"] for day, each in days.items() if each["stock"] is not None} or {last: 0}
    bar_days = 1 if last - first < _MAX_BARS else 7 * ceil((last + 1 - first) / 7 / _MAX_BARS)
    sales = defaultdict[int, float](float)  # by the bar's last day, so that the newest bar is a whole one
    for day, each in shown.items():
        sales[day + (last - day) % bar_days] += each["sales"]
    expected = {}
    for start in range(0, len(coming), bar_days):  # a last bar with fewer days is narrower, and shows the same rate
        bar = coming[start : start + bar_days]
        expected[_day(bar[0]["date"]) + bar_days - 1] = fmean(each["demand"] for each in bar) * bar_days
    stock_scale, sales_scale = Scale.of([*stock.values()], 180), Scale.of([*sales.values(), *expected.values()], 100)

    def bars(heights: dict[int, float]) -> str:
        return "".join(
            f"M{x(day + 1 - bar_days * 0.9)} {sales_scale.y(0)}V{sales_scale.y(height)}"
            f"H{x(day + 1 - bar_days * 0.1)}V{sales_scale.y(0)}Z"
            for day, height in heights.items()
        )

    promotions = [each for each in history["promotions"] if _day(each["to"]) >= first and _day(each["from"]) <= end]
    steps = "".join(f"H{x(day)}V{stock_scale.y(level)}" for day, level in stock.items())
    out = [each for each in history["out_of_stock"] if _day(each["to"]) >= first]
    lines, ticks = explained_sales["lines"], (first + (length - 1) * n // _DATE_TICKS for n in range(_DATE_TICKS + 1))
    return {
        "stock": stock_scale,
        "stock_path": f"M{x(min(stock))} {stock_scale.y(stock[min(stock)])}{steps}H{x(last + 1)}",
        "sales": sales_scale,
        "sales_path": bars(sales),
        "forecast_path": bars(expected),
        "now": x(last + 1),
        "promotions": [(*band(each["from"], each["to"]), each) for each in promotions],
        "per": {1: "day", 7: "week"}.get(bar_days, f"{bar_days // 7} weeks"),
        "out_of_stock": [band(each["from"], each["to"]) for each in out],
        "profile": band(min(line["from"] for line in lines), max(line["to"] for line in lines)),
        "dates": [(x(day + 0.5), date.fromordinal(day)) for day in ticks],
        "in_words": f"From {date.fromordinal(first)} to {date.fromordinal(last)} it sold {number(sum(sales.values()))}"
        f" and had {counted(len(out), 'stock-out')}. Closing stock was between {number(min(stock.values()))} and "
        f"{number(max(stock.values()))}, and ended at {number(stock[max(stock)])}.{_ahead_in_words(coming)}",
        "days": [*shown.values()][: -_LISTED_DAYS - 1 : -1],
    }
