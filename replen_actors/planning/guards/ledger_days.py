"""Accidents that show in the number of ledger entries for each location and day, without reading the entries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import day_from_number, numbers, ranked
from replen_actors.ingest.checks.ledger_dates import add_up_days
from replen_actors.planning.calendars import open_days
from replen_actors.planning.guards.findings import Finding, listed

RECENT_DAYS = 56
"""The days that the built-in sales profile averages over."""
MIN_ENTRIES = 20
"""Fewer entries than this say little, so nothing that involves fewer stops a run."""
MAX_LOST_SHARE = 0.005
"""Of the recent entries, the share that may go from the middle of the ledger with only a warning."""
GAP_DAYS = 3
"""One or two days without sales are a holiday. This many are more likely a missing file."""
POSITIVE_SHARE = 0.8
FAR_AHEAD_DAYS = 60
_OTHER_SIGN = "export them with the other sign: a sale is negative in a ledger, and positive in sales_history."


@dataclass(frozen=True)
class LostEntries:
    """The entries that the ledger had on the last good night, and has no longer."""

    at_start: int = 0
    """Those up to its first sale. A rolling export drops these, and puts opening balances in their place."""
    finding: Finding | None = None
    """About all the others."""
    has_recent_history: bool = True


def lost_entries(before: Sequence[pa.Table], now: Sequence[pa.Table]) -> LostEntries:
    if not before or not now:
        return LostEntries()
    old, new = pa.concat_tables(before), pa.concat_tables(now)
    taken_off = new.set_column(new.schema.get_field_index("entries"), "entries", [-numbers(new["entries"])])
    change = add_up_days(pa.concat_tables([old, taken_off]))
    lost, day = np.maximum(numbers(change["entries"]), 0), numbers(change["day"])
    if not lost.any():
        return LostEntries()
    sale_days = numbers(new["day"])[numbers(new["sales"]) > 0]
    start = int(sale_days.min()) if len(sale_days) else int(numbers(new["day"]).min())
    at_start, has_history = int(lost[day <= start].sum()), bool(sale_days.max(initial=start) - start >= RECENT_DAYS)
    if not (gone := change.filter((lost > 0) & (day > start))):
        return LostEntries(at_start, None, has_history)

    count, days = int(numbers(gone["entries"]).sum()), numbers(gone["day"])
    last_sale = numbers(old["day"]).max(where=numbers(old["sales"]) > 0, initial=start)
    recent = numbers(old["entries"])[numbers(old["day"]) > last_sale - RECENT_DAYS]
    places = sorted({code or "(blank)" for code in gone["location_code"].to_pylist()})
    emptied = set(gone["location_code"].to_pylist()) - set(new["location_code"].to_pylist())
    message = (
        f"The ledger lacks {count:,} entries that it had on the last good night, dated {_span(days)}, at "
        f"{listed(places)}. Put back the missing files, or export again without a filter."
    )
    stops = count >= MIN_ENTRIES and (count > MAX_LOST_SHARE * recent.sum() or bool(emptied))
    return LostEntries(at_start, Finding(message, stops), has_history)


def gaps(days: pa.Table, closed_days: pa.Table, last_day: int) -> Iterator[Finding]:
    """Recent stretches of days without a sale, where there are usually many and `closed_days` has no entry."""
    first, codes = last_day + 1 - RECENT_DAYS, ranked(days["location_code"])
    day, sales = numbers(days["day"]) - first, np.zeros((len(codes.dictionary), RECENT_DAYS), np.int64)
    inside = (day >= 0) & (day < RECENT_DAYS)
    sales[numbers(codes)[inside], day[inside]] = numbers(days["sales"])[inside]
    is_open = open_days(closed_days, codes.dictionary, first, RECENT_DAYS)
    # A day's usual number of sales is the median of its weekday.
    usual = np.tile(np.median(sales.reshape(len(sales), -1, 7), axis=1), RECENT_DAYS // 7) * is_open

    of_chain = set()
    for gap in _days_without(sales.sum(axis=0), usual.sum(axis=0)):
        of_chain |= set(gap)
        yield Finding(
            f"The ledger has no sales from {_span(first + gap)}, when there are usually about "
            f"{usual[:, gap].sum():,.0f}. Add the missing entries, or list those days in closed_days.",
            stops=True,
            key=f"gap until {day_from_number(first + gap[-1])}",
        )
    silent = [
        f"{codes.dictionary[place]} from {_span(first + gap)}"
        for place in np.flatnonzero(((sales == 0) & (usual >= MIN_ENTRIES)).sum(axis=1) >= GAP_DAYS)
        for gap in _days_without(sales[place], usual[place])
        if not set(gap) <= of_chain
    ]
    if silent:
        yield Finding(
            f"The ledger has no sales at {listed(silent)}. Add those entries, or list the days in closed_days."
        )


def _days_without(sales: np.ndarray, usual: np.ndarray) -> list[np.ndarray]:
    """Each long stretch of usually busy days that lies between two days with sales."""
    sold, silent = np.flatnonzero(sales), np.flatnonzero((sales == 0) & (usual >= MIN_ENTRIES))
    # Cut the silent days at each day with sales. The pieces before the first sale and after the last are no gaps.
    between = np.split(silent, np.searchsorted(silent, sold))[1:-1]
    return [gap for gap in between if len(gap) >= GAP_DAYS]


def positive_sales(days: pa.Table) -> Iterator[Finding]:
    """Sales are negative in a ledger. Returns are not, but they are never nearly all of a shop's."""
    sales, returns, codes = numbers(days["sales"]), numbers(days["returns"]), ranked(days["location_code"])
    place = numbers(codes)
    returned, sold = np.bincount(place, returns), np.bincount(place, sales)
    only_returns = (returned > POSITIVE_SHARE * sold) & (returns.sum() <= POSITIVE_SHARE * sales.sum())
    # Such a location may be where a chain takes its returns. That lasts, so it needs accepting only once.
    for each in np.flatnonzero(only_returns & (returned >= MIN_ENTRIES // 2)):
        code = codes.dictionary[each].as_py() or "(blank)"
        yield Finding(
            f"Nearly all Sale entries at {code} have the sign of a return. Unless it is a location for returns, "
            f"{_OTHER_SIGN}",
            stops=True,
            key=f"only returns at {code}",
        )
    yield from _days_of_returns(days.filter(~only_returns[place]))


def _days_of_returns(days: pa.Table) -> Iterator[Finding]:
    sales, returns = numbers(days["sales"]), numbers(days["returns"])
    day = np.unique(numbers(days["day"]), return_inverse=True)[1]
    is_flipped = np.zeros(len(days), bool)
    # The sign may be wrong in one location's file, or in one day's.
    for returned, sold in ((returns, sales), (np.bincount(day, returns)[day], np.bincount(day, sales)[day])):
        is_flipped |= (returned > POSITIVE_SHARE * sold) & (sold >= MIN_ENTRIES // 2)
    if returns.sum() > POSITIVE_SHARE * sales.sum():
        is_flipped = returns > 0
    if (count := int(returns[is_flipped].sum())) >= MIN_ENTRIES // 2:
        dates = numbers(days["day"])[is_flipped]
        yield Finding(
            f"{count:,} Sale entries, dated {_span(dates)}, have the sign of a return, and would cancel sales. "
            f"To mend that, {_OTHER_SIGN}",
            stops=True,
            key=f"positive sales until {day_from_number(dates.max())}",
        )


def last_plausible_day(days: pa.Table, work_day: int) -> int:
    """The work day, or the last later day with entries that follows the others without a long break."""
    dates = np.unique(np.maximum(np.append(numbers(days["day"]), work_day), work_day))
    breaks = np.flatnonzero(np.diff(dates) > FAR_AHEAD_DAYS)
    return int(dates[breaks[0] if len(breaks) else -1])


def stray_dates(days: pa.Table, work_day: int) -> Iterator[Finding]:
    """Entries that are dated long after the work date and after all others, as by a mistyped year."""
    if stray := days.filter(numbers(days["day"]) > last_plausible_day(days, work_day)):
        yield Finding(
            f"The ledger has entries dated {_span(numbers(stray['day']))}, at "
            f"{listed(sorted(set(stray['location_code'].to_pylist())))}. They do not count until then. "
            "Correct them if the date is mistyped."
        )


def ledger_findings(rows: pa.Table, closed_days: pa.Table, work_day: int) -> list[Finding]:
    """What the `rows` of the ledger's trading days show by themselves."""
    if not rows:
        return []
    days = add_up_days(rows)
    past = days.filter((numbers(days["day"]) <= work_day) & (numbers(days["sales"]) > 0))
    of_sales = [*gaps(past, closed_days, int(numbers(past["day"]).max())), *positive_sales(past)] if past else []
    return [*of_sales, *stray_dates(days, work_day)]


def _span(days: np.ndarray) -> str:
    first, last = day_from_number(days.min()), day_from_number(days.max())
    return f"{first}" if first == last else f"{first} to {last}"
