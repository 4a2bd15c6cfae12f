"""Numbers, days and rows as the plain values that JSON has."""

from datetime import date
from decimal import Decimal
from typing import Any

import pyarrow as pa

from replen_actors.base.arrays import SCALE, day_from_number

Data = dict[str, Any]
MAX_LISTED = 50
"""Of open lines behind a term, and of a warehouse's stores. The rest are given as one sum."""


def units(scaled: Any) -> float:
    return int(scaled) / SCALE


def iso(day: Any) -> str:
    return day_from_number(day).isoformat()


def plain_rows(rows: pa.Table) -> list[Data]:
    return [{name: _plain(value) for name, value in row.items()} for row in rows.to_pylist()]


def _plain(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value.isoformat() if isinstance(value, date) else value
