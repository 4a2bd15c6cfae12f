"""A back-test's figures, as `replen backtest --json` gives them, with what they mean in words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

import numpy as np

from replen_actors.base.arrays import SCALE, day_from_number
from replen_actors.errors import InputError
from replen_actors.planning.backtest.trial import (
    ACTUAL,
    AVERAGE,
    BY_POLICY,
    COMMON,
    FIRST_FORECAST,
    PARTS,
    USUAL_COVER_DAYS,
    Trial,
)
from replen_actors.planning.pooled import Figures


class Measures(TypedDict):
    """How one policy did. A figure is None if it cannot be known."""

    fill_rate_percent: float | None
    days_of_stock: float | None
    stock_value: float | None
    lost_sales_value: float | None
    order_lines: int | None
    bias_percent: float | None
    error_percent: float | None


class CategoryMeasures(Measures):
    """How one policy did in one category."""

    item_category_code: str


class PolicyMeasures(Measures):
    """How one policy did in all, and in each category."""

    name: str
    label: str
    service_level_percent: float | None
    categories: list[CategoryMeasures]


Report = TypedDict(
    "Report",
    {
        "from": str,
        "to": str,
        "days": int,
        "skus": int,
        "demand": float,
        "estimated_percent": float,
        "policies": list[PolicyMeasures],
        "notes": list[str],
        "finding": str,
    },
)


def report_of(by_category: Figures, trial: Trial) -> Report:
    """`by_category` is the sum of what `replay` gave for each range of items."""
    in_all = sum(by_category.values(), np.zeros(1, np.int64))
    if not by_category or not (common := _common(in_all))["demand"]:
        raise InputError(
            "There is nothing to replay: no SKU that may order had any demand on these days. Check the days, the "
            "filters, and what blocks or excludes items."
        )
    named: list[tuple[str, str, float | None]] = [("actual", "What happened", None)]
    named += [("average_usage", "Average usage", None)]
    named += [(f"forecast_{_percent(each)}", f"Forecast at {_percent(each)}%", each / SCALE) for each in trial.levels]
    policies: list[PolicyMeasures] = [
        {
            "name": name,
            "label": label,
            "service_level_percent": level,
            **_measures(in_all, place, trial),
            "categories": [
                {"item_category_code": code, **_measures(totals, place, trial)}
                for code, totals in sorted(by_category.items())
            ],
        }
        for place, (name, label, level) in enumerate(named)
    ]
    return {
        "from": day_from_number(trial.nights[1].work_day).isoformat(),
        "to": day_from_number(trial.nights[-1].work_day).isoformat(),
        "days": trial.days,
        "skus": round(common["skus"]),
        "demand": common["demand"],
        "estimated_percent": round(100 * common["estimated"] / common["demand"], 2),
        "policies": policies,
        "notes": list(_notes(common, trial)),
        "finding": finding(policies),
    }


def point_of(policy: Measures) -> tuple[float, float] | None:
    """Its days of stock and the percentage of demand that it lost, if those are known."""
    days, filled = policy["days_of_stock"], policy["fill_rate_percent"]
    return None if days is None or filled is None else (days, round(100 - filled, 2))


def finding(policies: Sequence[PolicyMeasures]) -> str:
    """The forecast beside `average_usage` and beside what happened, at equal stock where its curve reaches that."""
    curve = sorted((point, each["label"]) for each in policies[FIRST_FORECAST:] if (point := point_of(each)))
    stock, lost = zip(*(point for point, _ in curve), strict=True)
    sentences = []
    for place, subject in ((ACTUAL, "The real orders"), (AVERAGE, "Average usage")):
        if not (point := point_of(policies[place])):
            continue
        days, own = point
        if stock[0] <= days <= stock[-1]:
            compared = f"with the same stock the forecast would have lost {np.interp(days, stock, lost):.2f}%"
        else:
            (near_days, near_lost), label = curve[-1 if days > stock[-1] else 0]
            compared = f"the {label.lower()} would have lost {near_lost:.2f}% with {near_days:.1f} days"
        verb = "lost about" if place == ACTUAL else "would have lost"
        sentences.append(f"{subject} {verb} {own:.2f}% of demand with {days:.1f} days of stock, and {compared}.")
    return " ".join(sentences)


def _percent(level: int) -> str:
    return f"{level / SCALE:.7g}"


def _common(totals: np.ndarray) -> dict[str, float]:
    return dict(zip(COMMON, (totals[: len(COMMON)] / PARTS).tolist(), strict=True))


def _measures(totals: np.ndarray, place: int, trial: Trial) -> Measures:
    common, by_policy = _common(totals), totals[len(COMMON) :].reshape(len(BY_POLICY), -1)
    own = dict(zip(BY_POLICY, (by_policy[:, place] / PARTS).tolist(), strict=True))
    is_known = trial.knows_stock or place != ACTUAL

    def ratio(part: float, whole: float, applies: bool = True) -> float | None:
        return round(part / whole, 2) if whole and applies and is_known else None

    return {
        "fill_rate_percent": ratio(100 * (common["demand"] - own["lost"]), common["demand"]),
        "days_of_stock": ratio(own["stock"], common["demand"]),
        "stock_value": ratio(own["stock_value"], trial.days, common["without_cost"] < common["skus"]),
        "lost_sales_value": ratio(own["lost_value"], 1, common["without_price"] < common["skus"]),
        "order_lines": round(own["order_lines"]) if is_known else None,
        "bias_percent": ratio(100 * (own["expected"] - common["compared"]), common["compared"], place != ACTUAL),
        "error_percent": ratio(100 * own["missed"], common["compared"], place != ACTUAL),
    }


def _notes(common: Mapping[str, float], trial: Trial) -> Iterator[str]:
    if trial.knows_stock:
        share = 100 * common["estimated"] / common["demand"]
        yield f"{share:.1f}% of demand is an estimate, for the days on which a shelf was empty or sold out."
    else:
        yield (
            "sales_history shows neither past stock nor empty shelves. So demand is what sold, what happened has no "
            "figures, and each policy starts with enough for a week after its first delivery."
        )
    if common["bulk"]:
        yield f"Bulk sales of {common['bulk']:,.0f} units are not counted as demand."
    if common["left_out"]:
        yield f"SKUs left out for an absurd quantity, such as a scanned barcode: {common['left_out']:,.0f}."
    for name, note in (
        (
            "without_lead_time",
            "No lead time is set for {}, so orders come the same evening. That flatters the methods.",
        ),
        ("without_cover", f"No stock_cover_days is set for {{}}, so average usage covers {USUAL_COVER_DAYS} days."),
        ("without_cost", "The stock of {} has no value here, as items gives them no unit_cost."),
        ("with_cost_as_price", "The lost sales of {} are valued at cost, as items gives them no unit_price."),
        ("without_price", "The lost sales of {} have no value here, as items gives them no unit_price."),
    ):
        if common[name]:
            some = f"{common[name]:,.0f} of the {common['skus']:,.0f} SKUs"
            yield note.format(some if common[name] < common["skus"] else "the SKUs")
