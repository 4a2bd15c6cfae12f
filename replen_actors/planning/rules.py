"""The settings of one calculation, with every date formula worked out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from math import gcd
from typing import Self

from replen_actors.base.arrays import SCALE, day_number
from replen_actors.base.date_formulas import apply_formula
from replen_actors.errors import InputError
from replen_actors.planning.demand.events import Events
from replen_actors.planning.stock_list import StockList
from replen_actors.settings.calculation import CalculationSettings, DocumentRule, SalesProfile

MAX_PROFILE_DAYS = 3660
ALWAYS = (-(2**31), 2**31 - 1)


@dataclass(frozen=True)
class Rules:
    """All that a calculation depends on besides its input tables. Days are counted from 1970-01-01.

    A result's manifest stores its rules, so that an explanation can calculate again with the same. A new field needs a
    default, which earlier results then take.
    """

    work_day: int
    profiles: Mapping[str, tuple[tuple[int, int, int], ...]]
    """By name, each line's first day, last day and whole-number weight."""
    demand_types: tuple[str, ...]
    """The types of ledger entry that count as sales."""
    sales_floor: bool
    leading_zeros_matter: bool
    windows: Mapping[str, tuple[int, int] | None]
    """By kind of document, the days on which its lines count; None if it is excluded."""
    overdue_days: int
    defaults: Mapping[str, str | bool | int | None]
    """The values of `[defaults]`. Quantities are in units of 0.00001."""
    reported_until: Mapping[str, int]
    """For each busy location that has posted no sales lately, the last day on which it did."""
    ignored_until: int | None = None
    """Entries after the work date count towards proposals as dated lines, except for those up to this day.

    A run for a chosen date ignores all that the ledger has, and a later run of a few items ignores the same.
    """
    pooled: str = ""
    """What the pipeline's pooling steps learned from all items, as `pooled.py` packs it."""
    skips_forecast: bool = False
    """Whether no forecast is made, as nothing orders by it."""
    events: Events = field(default_factory=Events)
    unposted_days: int = 0
    """How many days up to the work date have no sales in the ledger yet, as in a run just after midnight."""
    stock_list: StockList | None = None
    """How `stock_on_hand` is read, if the input has it."""

    @property
    def last_sales_day(self) -> int:
        return self.work_day - self.unposted_days

    @classmethod
    def resolve(
        cls,
        settings: CalculationSettings,
        work_date: date,
        reported_until: Mapping[str, int],
        ignored_until: int | None = None,
    ) -> Self:
        chosen = settings.calculation
        consumption = ("Negative Adjmt.", "Assembly Consumption") if chosen.consumption_as_sales else ()
        return cls(
            work_day=day_number(work_date),
            profiles={name: _lines(name, each, work_date) for name, each in settings.sales_profiles.items()},
            demand_types=("Sale", *consumption),
            sales_floor=chosen.sales_floor,
            leading_zeros_matter=settings.reading.leading_zeros_matter,
            windows={kind: _window(kind, rule, work_date) for kind, rule in chosen.documents},
            overdue_days=chosen.overdue_days,
            defaults={name: int(v * SCALE) if isinstance(v, Decimal) else v for name, v in settings.defaults},
            reported_until=reported_until,
            ignored_until=ignored_until,
        )


def _span(setting: str, start: str | None, end: str | None, work_date: date) -> tuple[int, int]:
    first = ALWAYS[0] if start is None else day_number(apply_formula(start, work_date))
    last = ALWAYS[1] if end is None else day_number(apply_formula(end, work_date))
    if first > last:
        raise InputError(f"{setting}: on {work_date}, start '{start}' falls after end '{end}'.")
    return first, last


def _lines(name: str, profile: SalesProfile, work_date: date) -> tuple[tuple[int, int, int], ...]:
    setting = f"sales_profiles.{name}"
    spans = [_span(setting, line.start, line.end, work_date) for line in profile.lines]
    if any(abs(day - day_number(work_date)) > MAX_PROFILE_DAYS for span in spans for day in span):
        raise InputError(f"{setting}: a line reaches at most {MAX_PROFILE_DAYS:,} days from the work date.")
    weights = [int((line.weight or 1) * SCALE) for line in profile.lines]
    return tuple((*span, weight // gcd(*weights)) for span, weight in zip(spans, weights, strict=True))


def _window(kind: str, rule: DocumentRule, work_date: date) -> tuple[int, int] | None:
    if isinstance(rule, str):
        return ALWAYS if rule == "include" else None
    return _span(f"calculation.documents.{kind}", rule.start, rule.end, work_date)
