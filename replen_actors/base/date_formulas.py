"""Business Central date formulas, such as `-3W-1D` or `CM+30D`."""

import re
from calendar import monthrange
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from replen_actors.errors import InputError

_TERM = re.compile(r"([+-]?)\s*(?:(C|[0-9]{1,9})\s*(WD|[DWMQY])|(WD|[DWMQ])\s*([0-9]{1,2}))\s*")
_DAYS = {"D": 1, "WD": 1, "W": 7}
_MONTHS = {"M": 1, "Q": 3, "Y": 12}

# For each unit that can be named by number: the highest number, and whether a day begins the nth.
_NUMBERED: dict[str, tuple[int, Callable[[date, int], bool]]] = {
    "D": (31, lambda day, n: day.day == n),
    "WD": (7, lambda day, n: day.isoweekday() == n),
    "W": (53, lambda day, n: day.isocalendar()[1:] == (n, 1)),
    "M": (12, lambda day, n: (day.month, day.day) == (n, 1)),
    "Q": (4, lambda day, n: (day.month, day.day) == (3 * n - 2, 1)),
}


def _in_month(year: int, months_after_january: int, day: int) -> date:
    years, month = divmod(months_after_january, 12)
    first = date(year + years, month + 1, 1)
    return first.replace(day=min(day, monthrange(first.year, first.month)[1]))


@dataclass(frozen=True)
class Offset:
    """A term such as `3W` or `-1M`, which moves a number of units forward or back."""

    unit: str
    count: int

    def apply(self, day: date) -> date:
        if self.unit in _DAYS:
            return day + timedelta(self.count * _DAYS[self.unit])
        return _in_month(day.year, day.month - 1 + self.count * _MONTHS[self.unit], day.day)


@dataclass(frozen=True)
class Edge:
    """The term `CM` or `-CM`, which moves to the last or the first day of the current month, or other unit."""

    unit: str
    last: bool

    def apply(self, day: date) -> date:
        if self.unit in _DAYS:
            length = _DAYS[self.unit]
            return day + timedelta((length - 1 if self.last else 0) - day.weekday() % length)
        length = _MONTHS[self.unit]
        first = (day.month - 1) // length * length
        return _in_month(day.year, first + length - 1, 31) if self.last else date(day.year, first + 1, 1)


@dataclass(frozen=True)
class Seek:
    """A term such as `WD2` or `-WD2`, which moves to the nearest Tuesday strictly after or strictly before."""

    unit: str
    number: int
    direction: int

    def apply(self, day: date) -> date:
        _, begins = _NUMBERED[self.unit]
        while not begins(day := day + timedelta(self.direction), self.number):
            pass
        return day


Term = Offset | Edge | Seek


@lru_cache(maxsize=256)
def parse_formula(text: str) -> tuple[Term, ...]:
    """The terms of a formula, in the order they apply."""
    formula, terms = text.upper().rstrip(), list[Term]()
    bracketed = formula.lstrip().startswith("<") and formula.endswith(">")
    if bracketed:
        formula = formula[:-1].replace("<", " ", 1).rstrip()
    at = len(formula) - len(formula.lstrip())

    def error(problem: str) -> InputError:
        return InputError(f"Bad date formula '{text}' at position {at + 1}: {problem}.")

    while at < len(formula):
        if not (match := _TERM.match(formula, at)):
            raise error("expected a term like 30D, -3W, 1M, 1Q, 1Y, CM, WD2 or D10")
        sign, count, unit, numbered, number = match.groups()
        direction = -1 if sign == "-" else 1
        if terms and not sign:
            raise error("each term after the first needs + or -")
        if unit:
            terms.append(Edge(unit, direction > 0) if count == "C" else Offset(unit, direction * int(count)))
        elif (highest := _NUMBERED[numbered][0]) >= int(number) >= 1:
            terms.append(Seek(numbered, int(number), direction))
        else:
            raise error(f"{numbered} takes a number from 1 to {highest}")
        at = match.end()
    return tuple(terms)


def apply_formula(text: str, day: date) -> date:
    """The date that the formula reaches from `day`."""
    terms, result = parse_formula(text), day
    try:
        for term in terms:
            result = term.apply(result)
    except (OverflowError, ValueError):
        raise InputError(f"The date formula '{text}' leads from {day} out of the years 1 to 9999.") from None
    return result
