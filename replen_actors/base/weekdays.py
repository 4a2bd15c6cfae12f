"""Sets of weekdays as people type them, such as `Mon Thu`, `mon,wed,fri` or `Monday-Friday`."""

import re
from typing import TypeVar

import numpy as np

NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
EVERY_DAY = 0b1111111
"""A set is a number with one bit for each weekday. Monday's is the lowest."""
_WHOLE_WEEK = ("daily", "all", "every day", "everyday", "any", "any day")
_PARTS_OF_WEEK = {"weekday": "mon-fri", "weekend": "sat-sun"}
_RANGE = re.compile(r"\s*(?:[-\u2010-\u2015]|\.\.+|\b(?:to|thru|through)\b)\s*")
_SEPARATOR = re.compile(r"(?:[\s,;/|+&.]|\b(?:and|every)\b)+")
Days = TypeVar("Days", int, np.ndarray)


def weekday_of(day: Days) -> Days:
    """From 0 for Monday, for days that are counted from 1970-01-01."""
    return (day + 3) % 7


def parse_weekdays(text: str) -> int:
    """A blank text gives the empty set. Raises ValueError for anything that is not clearly a weekday."""
    lowered = text.strip().casefold()
    if lowered in _WHOLE_WEEK:
        return EVERY_DAY
    bits = 0
    for part in filter(None, _SEPARATOR.split(_RANGE.sub("-", lowered).replace(".-", "-"))):
        days = [_weekday(word) for word in _PARTS_OF_WEEK.get(part.removesuffix("s"), part).split("-")]
        if len(days) == 2:  # a range may pass the weekend, as in Sat-Tue
            days = [(days[0] + later) % 7 for later in range((days[1] - days[0]) % 7 + 1)]
        for day in days:
            bits |= 1 << day
    if lowered and not bits:
        _weekday(lowered)
    return bits


def format_weekdays(bits: int) -> str:
    return " ".join(name[:3] for day, name in enumerate(NAMES) if bits >> day & 1)


def _weekday(word: str) -> int:
    for day, name in enumerate(NAMES):
        if len(word) >= 2 and (f"{name.casefold()}s".startswith(word) or word == f"{name[:3].casefold()}s"):
            return day
    raise ValueError(f"'{word}' is not a weekday. Write days in English, as Mon Thu, or Mon-Fri, or leave it blank")
