"""What a SKU's past receipts say: how old its stock is, and what it has sold since it last ordered.

The compiled functions share a file because Numba's cache only notices edits to a caller's own file.
"""

import numpy as np

from replen_actors.planning.compiling import bare, internal
from replen_actors.planning.inventory.ledger_walk import NEVER, Entries, Skus


def received_by_age(entries: Entries, skus: Skus, work_day: int, among: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """What came in for each of these SKUs on the work date, on the day before, and so on.

    `starts` says where each SKU's days begin, and ends with their total.
    """
    found = np.zeros(starts[-1], np.int64)
    _received_by_age(entries, skus, work_day, among, starts, found)
    return found


def sold_since_order(
    entries: Entries,
    skus: Skus,
    is_delivery: np.ndarray,
    work_day: int,
    among: np.ndarray,
    lead_days: np.ndarray,
    quiet_nights: np.ndarray,
    smallest: np.ndarray,
    not_before: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """By SKU, the night on which its last delivery was ordered, and its sales since then less its returns.

    `smallest` is the least that it can order. What that brought beyond the sales that it replaced is taken off.
    `is_delivery` goes by kind of entry. No sale up to a SKU's day in `not_before` counts.
    """
    night, sold = not_before.copy(), np.zeros(len(smallest), np.int64)
    _sold_since_order(
        entries,
        skus,
        is_delivery,
        work_day,
        among,
        lead_days,
        quiet_nights,
        smallest,
        entries.starts.copy(),
        night,
        sold,
    )
    return night, sold


@bare
def _received_by_age(
    entries: Entries, skus: Skus, work_day: int, among: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    for place, sku in enumerate(among):
        for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
            for row in range(entries.ends[stretch] - 1, entries.starts[stretch] - 1, -1):
                age, kind = work_day - entries.day[row], entries.kind[row]
                if age >= starts[place + 1] - starts[place]:
                    break
                if age >= 0 and not entries.demand_sign[kind]:
                    out[starts[place] + age] += max(entries.quantity[row], 0)


@internal
def _between(entries: Entries, skus: Skus, signs: np.ndarray, sku: int, after: int, until: int) -> int:
    total = 0
    for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
        first, end = entries.starts[stretch], entries.ends[stretch]
        while first < end:  # this finds the first row after `until`
            middle = (first + end) // 2
            if entries.day[middle] <= until:
                first = middle + 1
            else:
                end = middle
        for row in range(end - 1, entries.starts[stretch] - 1, -1):
            if entries.day[row] <= after:
                break
            total += entries.quantity[row] * signs[entries.kind[row]]
    return total


@internal
def _delivery_after(
    entries: Entries, skus: Skus, is_delivery: np.ndarray, sku: int, day: int, cursors: np.ndarray
) -> int:
    found = NEVER
    for stretch in range(skus.first_stretch[sku], skus.end_stretch[sku]):
        row = cursors[stretch]
        while row < entries.ends[stretch] and not (
            entries.day[row] > day and is_delivery[entries.kind[row]] and entries.quantity[row] > 0
        ):
            row += 1
        cursors[stretch] = row
        if row < entries.ends[stretch]:
            found = min(found, entries.day[row])
    return found


@internal
def _order_night(quiet_nights: int, work_day: int, previous: int, latest: int, delivery: int) -> int:
    """The last order night after the `previous` one and up to `latest`. If there is none, the delivery came early."""
    found = previous
    for night in range(previous + 1, delivery + 1):
        if not quiet_nights >> (night - work_day) % 7 & 1 and (night <= latest or found == previous):
            found = night
    return found


@bare
def _sold_since_order(
    entries: Entries,
    skus: Skus,
    is_delivery: np.ndarray,
    work_day: int,
    among: np.ndarray,
    lead_days: np.ndarray,
    quiet_nights: np.ndarray,
    smallest: np.ndarray,
    cursors: np.ndarray,
    night: np.ndarray,
    out: np.ndarray,
) -> None:
    for sku in among:
        carried, is_first = 0, True
        day = _delivery_after(entries, skus, is_delivery, sku, night[sku] + lead_days[sku], cursors)
        while day <= work_day:
            ordered_on = _order_night(quiet_nights[sku], work_day, night[sku], day - lead_days[sku], day)
            carried += _between(entries, skus, entries.demand_sign, sku, night[sku], ordered_on)
            carried -= _between(entries, skus, is_delivery, sku, day - 1, day)
            # A larger difference was somebody's decision, and not the rounding of a pack.
            carried *= abs(carried) < smallest[sku] and not is_first
            night[sku], is_first = ordered_on, False
            day = _delivery_after(entries, skus, is_delivery, sku, day, cursors)
        out[sku] = carried + _between(entries, skus, entries.demand_sign, sku, night[sku], work_day)
