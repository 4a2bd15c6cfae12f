"""Turns scaled quantities, day numbers and Arrow rows into values that JSON can hold."""

from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa

from replen_actors.base.arrays import SCALE, day_from_number
from replen_actors.explanations.records import TableRow

MAX_LISTED = 50
"""How many open lines or stores an explanation lists. The rest are given as one sum."""


def units(scaled: Any) -> float:
    """A quantity in base units, from the whole number of 0.00001 that planning counts in."""
    return int(scaled) / SCALE


def rounded_units(scaled: Any) -> float:
    """The same, from a number that is not whole."""
    return units(round(float(scaled)))


def iso(day: Any) -> str:
    return day_from_number(day).isoformat()


def plain_rows(rows: pa.Table) -> list[TableRow]:
    return [{name: _plain(value) for name, value in row.items()} for row in rows.to_pylist()]


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value.isoformat() if isinstance(value, date) else value
