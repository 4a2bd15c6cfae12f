"""A back-test's report as a table, and as one web page that needs no other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any

from replen_actors.planning.backtest.report import PolicyMeasures, Report, point_of
from replen_actors.planning.backtest.trial import FIRST_FORECAST

_COLUMNS = {
    "fill_rate_percent": ("Fill rate", "{:.2f}%"),
    "days_of_stock": ("Days of stock", "{:,.1f}"),
    "stock_value": ("Stock value", "{:,.0f}"),
    "lost_sales_value": ("Lost sales", "{:,.0f}"),
    "order_lines": ("Order lines", "{:,}"),
    "bias_percent": ("Bias", "{:+.1f}%"),
    "error_percent": ("Error", "{:.1f}%"),
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 720, 16, 330
"""The edges of the chart's plot, in pixels."""


@dataclass(frozen=True)
class _Axis:
    """From 0 to a round number beyond the largest value."""

    largest: float
    start: int
    end: int

    @property
    def ticks(self) -> list[float]:
        reach = 1.1 * self.largest or 1
        power = 10 ** floor(log10(reach / 6))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= reach / 6)
        return [step * count for count in range(ceil(reach / step) + 1)]

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * value / self.ticks[-1], 1)


def heading(report: Report) -> str:
    skus = f"{report['skus']:,} SKU{'s' * (report['skus'] != 1)}"
    return f"Back-test of {skus} from {report['from']} to {report['to']}"


def as_table(policies: Sequence[PolicyMeasures], category: int | None = None) -> list[list[str]]:
    """A header and a row for each policy: in all, or in the category with this place."""
    rows = [["Policy", *(title for title, _ in _COLUMNS.values())]]
    for policy in policies:
        own: Mapping[str, Any] = policy if category is None else policy["categories"][category]
        cells = ("-" if own[name] is None else form.format(own[name]) for name, (_, form) in _COLUMNS.items())
        rows.append([policy["label"], *cells])
    return rows


def as_page(report: Report) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    policies = report["policies"]
    points = [(place, each, point) for place, each in enumerate(policies) if (point := point_of(each))]
    x = _Axis(max(days for _, _, (days, _) in points), _LEFT, _RIGHT)
    y = _Axis(max(lost for _, _, (_, lost) in points), _BOTTOM, _TOP)
    marks = [
        {"policy": each, "is_forecast": place >= FIRST_FORECAST, "days": days, "lost": lost}
        for place, each, (days, lost) in points
    ]
    codes = [each["item_category_code"] for each in policies[0]["categories"]]
    pages = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template("backtest.html").render(
        report=report,
        heading=heading(report),
        x=x,
        y=y,
        marks=marks,
        in_all=as_table(policies),
        categories={code: as_table(policies, place) for place, code in enumerate(codes) if any(codes)},
    )
