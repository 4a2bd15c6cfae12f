"""Brings each order up to its vendor's minimum value, or lets it wait.

An order is all that one vendor delivers to one location on one day. `decide` works on whole orders, and `finish` writes
its decisions into a range of items' proposals. The master imports this module, so it does not import Numba.
"""

from enum import IntEnum

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import (
    QUANTITY,
    SCALE,
    SKU,
    coded,
    flags,
    from_numbers,
    numbers,
    product,
    ranked,
    sort_rows,
    whole,
)
from replen_actors.base.keys import ids_among
from replen_actors.tables.results import RESULTS, ReasonCode

ORDER = ("source", "location_code", "due_date")
UNUSED = ["kind", "need", "cost", "reason", "reason_code", "safety_stock", "pulled_forward", "is_listed"]
"""The columns of a draft that `decide` can do without."""
NO_NEED = "no need shows"


class Outcome(IntEnum):
    """What became of a line."""

    UNCHANGED = 0
    WAITS = 1
    PULLED_FORWARD = 2
    STILL_UNDER = 3
    UNKNOWN_VALUE = 4


NOTES = {
    Outcome.WAITS: "it waits, as the order is under the vendor's minimum",
    Outcome.PULLED_FORWARD: "later needs are pulled forward to reach the vendor's minimum",
    Outcome.STILL_UNDER: "the order is under the vendor's minimum, but cannot wait and cannot be filled up",
    Outcome.UNKNOWN_VALUE: "the order may be under the vendor's minimum, as an item on it has no unit_cost",
}


def decide(drafts: pa.Table, others: pa.Table) -> pa.Table:
    """The lines that change, with their `outcome` and `pulled_forward`. `drafts` hold whole orders.

    In a run of a few items, `others` are the published lines of the other items. They count, but stay as they are.
    """
    if not drafts:
        return pa.table(dict.fromkeys(("draft", "row", "outcome", "pulled_forward"), np.arange(0)))
    rows = sort_rows(drafts, (*ORDER, *SKU[:2]))
    keys = [numbers(ranked(column) if name != "due_date" else column) for name, column in _together(rows, others)]
    distinct, place = np.unique(
        (keys[0].astype(np.int64) << 42) + (keys[1].astype(np.int64) << 20) + keys[2], return_inverse=True
    )
    order, count = place[: len(rows)], len(distinct)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(order, values, count)

    quantity, cost = numbers(rows["quantity"]), numbers(rows["unit_cost"]) / SCALE
    minimum = np.zeros(count)
    minimum[order] = numbers(rows["minimum"])
    others_value = numbers(others["cost"]) * flags(others["cost"].is_valid())
    fixed = np.bincount(place[len(rows) :], others_value, count) + total(numbers(rows["on_order"]) * cost)
    # The other items' lines count here too, so that a line which only fills up their order is kept.
    is_line = np.append(quantity, numbers(others["quantity"])) > 0
    lacking = np.where(np.bincount(place, is_line, count) > 0, minimum - fixed - total(quantity * cost) - 0.5, 0)
    is_unknown = (lacking > 0) & (np.bincount(place, is_line & (np.append(cost, others_value) == 0), count) > 0)
    must_go = (total(numbers(rows["cannot_wait"])) > 0) | (fixed > 0)
    is_topped_up = (lacking > 0) & ~is_unknown & (must_go | (lacking <= minimum / 2))

    added = np.zeros(len(rows), np.int64)
    if len(own := np.flatnonzero(is_topped_up[order] & (cost > 0) & (numbers(rows["room"]) > 0))):
        added[own] = _pull_forward(rows.take(own), order[own], lacking)
    is_met = total(added * cost) >= lacking
    outcome = np.select(
        [is_unknown, is_met, must_go], [Outcome.UNKNOWN_VALUE, Outcome.UNCHANGED, Outcome.STILL_UNDER], Outcome.WAITS
    )[order]
    added *= outcome == Outcome.UNCHANGED
    outcome = np.where(added > 0, Outcome.PULLED_FORWARD, outcome * (quantity > 0))
    changes = pa.table({"draft": rows["draft"], "row": rows["row"], "outcome": outcome, "pulled_forward": added})
    return changes.filter(outcome > 0)


def _together(rows: pa.Table, others: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    return [(name, pa.chunked_array([*rows[name].chunks, *others[name].chunks], rows[name].type)) for name in ORDER]


def _pull_forward(rows: pa.Table, order: np.ndarray, lacking: np.ndarray) -> np.ndarray:
    """Each next pack goes to the SKU that will need one soonest, until its order has what it is `lacking`.

    That is found for all orders at once, by searching for the number of days to which their SKUs are filled.
    """
    spare, daily, multiple, first_step, room, cost = (
        numbers(rows[name]) for name in ("spare", "daily_demand", "multiple", "first_step", "room", "unit_cost")
    )
    most, cost = room // multiple * multiple * (room >= first_step), cost / SCALE

    def filled_to(days: np.ndarray) -> np.ndarray:
        packs = np.ceil((days[order] * daily - spare) / multiple).clip(0, most // multiple).astype(np.int64)
        return np.minimum(np.maximum(packs * multiple, first_step * (packs > 0)), most)

    too_few, enough = np.full(len(lacking), -1024.0), np.full(len(lacking), 1024.0)
    for _ in range(24):
        middle = (too_few + enough) / 2
        is_enough = np.bincount(order, filled_to(middle) * cost, len(lacking)) >= lacking
        too_few, enough = np.where(is_enough, too_few, middle), np.where(is_enough, middle, enough)
    # SKUs that need a pack equally soon get it in order of their codes.
    added, more = filled_to(too_few), filled_to(enough)
    value = np.ceil((more - added) * cost).astype(np.int64)
    before = np.cumsum(value) - value
    before -= before[np.searchsorted(order, order)]
    return np.where(before < (lacking - np.bincount(order, added * cost, len(lacking)))[order], more, added)


def finish(draft: pa.Table, changes: pa.Table) -> pa.Table:
    """The proposals of a range of items, from their draft and its `changes`."""
    outcome, added = np.zeros((2, len(draft)), np.int64)
    changed = numbers(changes["row"])
    outcome[changed], added[changed] = numbers(changes["outcome"]), numbers(changes["pulled_forward"])
    stays = flags(draft["is_listed"]) | (outcome > 0)
    draft, outcome, added = draft.filter(stays), outcome[stays], added[stays]
    quantity = (numbers(draft["quantity"]) + added) * (outcome != Outcome.WAITS)
    cost, rest = product(quantity, numbers(draft["unit_cost"]), SCALE)
    cost = np.where(outcome > 0, cost + (2 * rest >= SCALE), numbers(draft["cost"]))

    reasons = whole(draft["reason"])
    used, reason = np.unique(numbers(reasons) * len(Outcome) + outcome, return_inverse=True)
    texts = [_worded(reasons.dictionary[each // len(Outcome)].as_py(), each % len(Outcome)) for each in used.tolist()]
    names = [each.value for each in ReasonCode]
    code = np.where(
        outcome == Outcome.WAITS,
        names.index(ReasonCode.BELOW_VENDOR_MINIMUM),
        ids_among(draft["reason_code"], pa.array(names)),
    )
    code[(added > 0) & (added == quantity)] = names.index(ReasonCode.PULLED_FORWARD)
    new = {
        "quantity": from_numbers(quantity, QUANTITY),
        "cost": from_numbers(cost, QUANTITY, flags(draft["cost"].is_valid())),
        "reason": coded(reason, pa.array(texts, pa.string())),
        "reason_code": coded(code, pa.array(names)),
        "pulled_forward": from_numbers(added, QUANTITY),
    }
    schema = RESULTS["proposals"]
    return pa.table([new.get(name, draft[name]) for name in schema.names], schema=schema)


def _worded(reason: str, outcome: int) -> str:
    if not outcome:
        return reason
    note = NOTES[Outcome(outcome)]
    return reason.replace(NO_NEED, note) if reason.startswith(NO_NEED) else f"{reason}; {note}"
