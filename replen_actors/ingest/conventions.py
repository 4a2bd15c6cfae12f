"""Detects how a column writes its numbers and dates. That is decided once for the column, never cell by cell."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import flags
from replen_actors.ingest.bad_values import refuse
from replen_actors.settings.reading import Reading

_GROUP_SEPARATORS = " \u00a0\u202f'\u2019"
MINUS_SIGNS = "\u2212\u2010\u2011\u2012\u2013\ufe63"
"""What locales and word processors write in place of the hyphen."""
_MARKS = {".": "decimal point", ",": "decimal comma"}
_TIME = r"(?:[T ,]+\d{1,2}[:.]\d\d.*)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}|(\d{{4}})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{{4}}|\d\d){_TIME}")
_SHORT_DASHED = re.compile(rf"\d\d-\d\d?-\d\d{_TIME}")
"""Matches a date such as 26-09-18, which could also begin with its year."""
_SERIAL = re.compile(r"(\d{5})([.,]\d+)?")
_SERIAL_ZERO, _SERIAL_YEARS = date(1899, 12, 30), range(1990, 2100)
"""Excel counts days from this date. A number outside these years is more likely some other count, such as from 1970."""
_DAY_NAME = re.compile(rf"(\d\d?)[-. ]+([a-z]{{3,9}})[-., ]+(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_NAME_DAY = re.compile(rf"([a-z]{{3,9}})\.? (\d\d?),? (\d{{4}}){_TIME}", re.IGNORECASE)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


def _signed(text: pa.Array) -> pa.Array:
    """Move the minus sign to the front, for numbers that are written as `5-` or `(5)`."""
    return pc.replace_substring_regex(text, rf"^(?:[{MINUS_SIGNS}](.*)|(.*)[-{MINUS_SIGNS}]|\((.*)\))$", r"-\1\2\3")


def _fits(text: pa.Array, mark: str, whole_only: bool) -> pa.Array:
    """Which texts are valid numbers if `mark` is the decimal separator."""
    group = "," if mark == "." else "."
    digits = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUP_SEPARATORS}]\d{{3}})+)"
    rest = rf"([{mark}]0+)?" if whole_only else rf"([{mark}]\d*)?([eE][+-]?\d{{1,3}})?"
    return pc.match_substring_regex(text, rf"^[+-]?({digits}|[{mark}]\d+$){rest}$")


@dataclass
class Convention:
    """The decimal separator or the date order of one column of one source.

    The column's own values decide. The settings only apply if all of them are ambiguous, such as 1,250 or 3/4/2026.
    """

    reading: Reading
    all_values: Callable[[], pa.Array]
    """Reads the distinct texts of the whole column."""
    in_order: bool = False
    """Whether this one object sees every batch of the column.

    It can then decide on the first unambiguous batch, without reading ahead, because it will refuse any later value
    that contradicts the decision.
    """
    point_is_usual: bool = True
    """Whether an ambiguous 1.250 means one and a quarter. False for formats that decimal-comma countries use."""
    chosen: str = field(default="", init=False)
    """The decision in words, such as "decimal comma" or "day-first". It is empty until one is needed."""

    def standard_numbers(self, text: pa.Array, whole_only: bool) -> pa.Array:
        """Rewrite trimmed texts as numbers with a decimal point and no thousands separators."""
        text = _signed(text)
        either = pc.or_(*(_fits(text, mark, whole_only) for mark in _MARKS))
        refuse(pc.invert(either), "it is not a whole number" if whole_only else "it is not a number")
        marked = pc.match_substring_regex(text, "[.,]")
        if not self.chosen and flags(marked).any():
            self.chosen = self._decide(text, lambda values: self._decimal_mark(_signed(values), whole_only))
            self.chosen = self.chosen or _MARKS.get(self.reading.decimal_separator or "", "")
            if not self.chosen and self.point_is_usual and not flags(pc.match_substring(text, ",")).any():
                self.chosen = _MARKS["."]
            if not self.chosen:
                hint = 'Set reading.decimal_separator to "." or "," in replen.toml'
                refuse(marked, f"nothing in the column tells decimals from thousands. {hint}")
        mark = "," if self.chosen == _MARKS[","] else "."
        refuse(pc.invert(_fits(text, mark, whole_only)), f"the column is written with a {_MARKS[mark]}")
        bare = pc.replace_substring_regex(text, f"[{',' if mark == '.' else '.'}{_GROUP_SEPARATORS}]", "")
        return pc.replace_substring(bare, ",", ".")

    def _decimal_mark(self, values: pa.Array, whole_only: bool) -> str:
        point, comma = (flags(_fits(values, mark, whole_only)) for mark in _MARKS)
        if (point != comma).any():
            return _MARKS["." if point.sum() >= comma.sum() else ","]
        return ""

    def _decide(self, seen: pa.Array, decide: Callable[[pa.Array], str]) -> str:
        return (decide(seen) if self.in_order else "") or decide(self.all_values())

    def standard_dates(self, text: pa.Array) -> list[tuple[int, int, int] | None]:
        """Parse trimmed texts as year, month and day. A time of day is dropped, and no time zone is applied."""
        values = text.to_pylist()
        parts = [value and _date_parts(value) for value in values]
        refuse(
            pa.array([bool(value) and not each for value, each in zip(values, parts, strict=True)], pa.bool_()),
            "it is not a date such as 2026-09-18, 18.09.2026 or 9/18/2026",
        )
        if any(is_short := [bool(value and _SHORT_DASHED.fullmatch(value)) for value in values]):
            self.chosen = self.chosen or self.reading.date_order or ""
            if self.chosen != self.reading.date_order:
                hint = 'If it ends with it, set reading.date_order to "day-first" or "month-first" in replen.toml'
                refuse(pa.array(is_short), f"it may begin with its year, so export years with four digits. {hint}")
        is_ambiguous = [bool(each and each[3]) for each in parts]
        if not self.chosen and any(is_ambiguous):
            self.chosen = self._decide(text, _date_order) or self.reading.date_order or ""
            dotted = all("." in value[:3] for value, each in zip(values, is_ambiguous, strict=True) if each)
            self.chosen = self.chosen or ("day-first" if dotted else "")  # no country writes 9.18.2026
            if not self.chosen:
                hint = 'Set reading.date_order to "day-first" or "month-first" in replen.toml'
                unclear = [bool(each and each[3] and each[1] != each[2]) for each in parts]
                refuse(pa.array(unclear), f"nothing in the column tells day from month. {hint}")
        swap = self.chosen == "day-first"
        return [each and ((each[0], each[2], each[1]) if swap and each[3] else each[:3]) for each in parts]


def _date_parts(text: str) -> tuple[int, int, int, bool] | None:
    """Year, month and day, and whether the last two may be the other way round."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in match.groups() if part)
        return year, month, day, False
    if match := _YEAR_LAST.fullmatch(text):
        return _year(match[4]), int(match[1]), int(match[3]), True
    if match := _SERIAL.fullmatch(text):
        found = _SERIAL_ZERO + timedelta(int(match[1]))
        return (found.year, found.month, found.day, False) if found.year in _SERIAL_YEARS else None
    if match := _DAY_NAME.fullmatch(text) or _NAME_DAY.fullmatch(text):
        day_text, name = sorted(match.groups()[:2])
        months = [number for number, month in enumerate(_MONTHS, 1) if month.startswith(name.lower())]
        return (_year(match[3]), months[0], int(day_text), False) if months else None
    return None


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) == 4 else 1900 if int(digits) >= 69 else 2000)


def _date_order(values: pa.Array) -> str:
    parts = [each for value in values.drop_null().to_pylist() if (each := _date_parts(value)) and each[3]]
    day_first, month_first = (sum(each[place] > 12 for each in parts) for place in (1, 2))
    if not day_first and not month_first:
        return ""
    return "day-first" if day_first >= month_first else "month-first"
