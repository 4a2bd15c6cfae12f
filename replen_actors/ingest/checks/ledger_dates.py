"""Checks how recent the ledger is, and finds the locations whose latest sales have not arrived yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import (
    CODE,
    cached_slices,
    coded,
    day_from_number,
    day_number,
    from_numbers,
    is_any,
    numbers,
    ranked,
    whole,
)
from replen_actors.errors import InputError
from replen_actors.ingest.drop_shipments import set_drop_shipments_apart

BUSY_SALES, BUSY_DAYS = 1000, 28
"""A location is busy if it has this many sales entries in this many days up to its last sale."""
_COUNTS = ("entries", "sales", "returns")
TRADING_DAYS = pa.schema([("location_code", CODE), ("day", pa.int32()), *((name, pa.int64()) for name in _COUNTS)])
"""For each location and day: its entries, its sales that are no drop shipments, and the positive ones of those."""


def trading_days(ledger: pa.Table) -> pa.Table:
    is_sale = is_any(set_drop_shipments_apart(ledger)["entry_type"], "Sale")
    counts = [None, is_sale, is_sale & (numbers(ledger["quantity"]) > 0)]
    return _count(whole(ledger["location_code"]), numbers(ledger["posting_date"]), counts)


def add_up_days(rows: pa.Table) -> pa.Table:
    """Merge concatenated tables of `trading_days`, so that each location and day has one row."""
    return _count(ranked(rows["location_code"]), numbers(rows["day"]), [numbers(rows[name]) for name in _COUNTS])


def _count(location: pa.DictionaryArray, days: np.ndarray, counts: Sequence[np.ndarray | None]) -> pa.Table:
    """Sum each of the `counts` by location and day. None stands for 1 in every row."""
    first = int(days.min())
    span = int(days.max()) - first + 1
    cells = numbers(location).astype(np.int64)
    cells *= span
    cells += days
    cells -= first
    present = None
    if len(location.dictionary) * span > 4 * len(days):  # too sparse to count in a grid
        present, cells = np.unique(cells, return_inverse=True)
    used = np.flatnonzero(rows := np.bincount(cells))

    def total(values: np.ndarray | None) -> np.ndarray:
        if values is None:
            return rows[used]
        if values.dtype == bool and np.count_nonzero(values) < len(values) // 8:
            return np.bincount(cells[values], minlength=len(rows))[used]
        totals = np.zeros(len(rows), np.int64)
        for part in cached_slices(len(cells)):
            np.add.at(totals, cells[part], values[part].astype(np.int64))
        return totals[used]

    ids, offsets = np.divmod(used if present is None else present[used], span)
    columns = [coded(ids, location.dictionary), from_numbers(offsets + first, pa.int32()), *map(total, counts)]
    return pa.table(columns, schema=TRADING_DAYS)


@dataclass(frozen=True)
class LedgerDates:
    """How far the ledger reaches, in day numbers. `review_trading` works it out."""

    last_posting_day: int | None
    """The last day with an entry, up to the work date."""
    reported_until: dict[str, int]
    """The day of the last sale, for each busy location that has no sale on the work date."""
    latest_day: int
    """The work date or the ledger's last posting date, whichever is later."""


def review_trading(parts: Sequence[pa.Table], work_date: date) -> LedgerDates:
    work_day = day_number(work_date)
    rows = pa.concat_tables([TRADING_DAYS.empty_table(), *parts])
    location = ranked(rows["location_code"])
    ids, days, sales = numbers(location), numbers(rows["day"]), numbers(rows["sales"])
    known = days <= work_day
    latest_day = int(days.max(initial=work_day))
    if not known.any():
        return LedgerDates(None, {}, latest_day)
    last_sale = np.full(len(location.dictionary), -(2**30), np.int32)
    sold = known & (sales > 0)
    np.maximum.at(last_sale, ids[sold], days[sold])
    recent = sold & (days > last_sale.take(ids) - BUSY_DAYS)
    busy = np.bincount(ids[recent], sales[recent], len(last_sale)) >= BUSY_SALES
    silent = np.flatnonzero(busy & (last_sale < work_day))
    names = location.dictionary.take(silent).to_pylist()
    return LedgerDates(int(days[known].max()), dict(zip(names, last_sale[silent].tolist(), strict=True)), latest_day)


def unposted_days(rows: pa.Table, work_day: int) -> int:
    """How many days up to the work date have sales that are still to be posted. `rows` are the trading days.

    Where something sells on most days, that is every day since the last sale. Elsewhere quiet days are ordinary, and
    only the work date is in doubt. A day with a small part of its weekday's usual sales has only begun.
    """
    age, sales = work_day - numbers(rows["day"]), numbers(rows["sales"])
    if not (has_sold := (age >= 0) & (sales > 0)).any():
        return 0
    silent = int(age[has_sold].min())
    recent = has_sold & (age < silent + 2 * BUSY_DAYS)
    by_age = np.bincount(age[recent] - silent, sales[recent])
    if np.count_nonzero(by_age) < max(0.7 * len(by_age), 5):
        return min(silent, 1)
    usual = np.median(by_age[7::7]) if len(by_age) > 7 else 0
    return silent + bool(usual >= 20 and by_age[0] < 0.3 * usual)


def refuse_stale(trading: LedgerDates, work_date: date, max_age_days: int, option: str) -> None:
    """Refuse a ledger that ends too long before the work date, as it would look like a chain that stopped selling."""
    if trading.last_posting_day is None:
        raise InputError(f"The ledger has no entry up to today, {work_date}. Choose a day with {option}.")
    if (age := day_number(work_date) - trading.last_posting_day) > max_age_days:
        last = day_from_number(trading.last_posting_day)
        raise InputError(
            f"The ledger's last posting is on {last}, {age} days ago, so the days since would count as days "
            f"without sales. Add the newer entries, or calculate that night with {option} {last}."
        )


def late_locations(trading: LedgerDates, work_date: date, closed_days: pa.Table) -> list[str]:
    """A warning that names the busy locations with no sales on an open day before the work date."""
    since = min(trading.reported_until.values(), default=0)
    recent = closed_days.filter(pc.greater(closed_days["date"], day_from_number(since)))
    closed = set(zip(recent["location_code"].to_pylist(), numbers(recent["date"]).tolist(), strict=True))
    late = [
        f"{location or '(blank)'} (last sale {day_from_number(last)})"
        for location, last in trading.reported_until.items()
        if any({(location, day), ("", day)}.isdisjoint(closed) for day in range(last + 1, day_number(work_date)))
    ]
    named = ", ".join(late[:20]) + (f" and {len(late) - 20} more" if len(late) > 20 else "")
    return [f"Not reported yet, so the days since count as closed: {named}."] if late else []
