"""Which promotion each SKU has on which days."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SCALE, flags, is_any, numbers
from replen_actors.base.keys import spans_of
from replen_actors.planning.bad_rows import refuse_rows
from replen_actors.planning.compiling import bare
from replen_actors.planning.demand.factors import DISCOUNT_STEPS, LENGTH_STEPS
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.location_groups import by_location
from replen_actors.planning.parameters import CATEGORY, ITEM, LOCATION, VARIANT

USUAL_LIFT = 1.5
"""What a promotion with no discount given is taken to do, until the chain's own promotions show better."""
ELASTICITY, DEEPEST_DISCOUNT = 2, 0.7
"""Likewise, half the price is taken to sell four times as much."""
MAX_UPLIFT_PERCENT = 100_000


class Promotions(NamedTuple):
    """Stretches of days on which one promotion applies to one SKU. They are in order, and do not overlap."""

    first: np.ndarray
    """By SKU its first stretch, with one more number to end the last SKU's."""
    start: np.ndarray
    stop: np.ndarray
    """The first day, and the day after the last."""
    row: np.ndarray
    """The stretch's row in the table that comes with these. The arrays below go by that row."""
    kind: np.ndarray
    """Promotions of one kind are alike in discount and length."""
    first_guess: np.ndarray
    """The lift that is assumed before anything is learned."""
    own_lift: np.ndarray
    """The planner's lift, or -1."""


def promotions_of(stock: StockFigures) -> tuple[Promotions, pa.Table]:
    """Where promotions overlap, a planner's uplift wins over none, and then the larger lift or discount."""
    rows, count = stock.tables["promotions"], len(stock.chosen.keys)
    if not rows:
        none = np.zeros(0, np.int64)
        return Promotions(np.zeros(count + 1, np.int64), none, none, none, none, none * 1.0, none * 1.0), rows
    _refuse_bad_rows(rows)
    rows = by_location(rows, stock.tables["location_groups"])
    start, stop = numbers(rows["start_date"]).astype(np.int64), numbers(rows["end_date"]).astype(np.int64) + 1
    discount = numbers(rows["discount_percent"]) / SCALE * flags(rows["discount_percent"].is_valid())
    kind = np.digitize(discount, DISCOUNT_STEPS, right=True) * (len(LENGTH_STEPS) + 1)
    kind += np.digitize(stop - start, LENGTH_STEPS, right=True)
    guess = np.where(discount > 0, (1 - np.minimum(discount / 100, DEEPEST_DISCOUNT)) ** -ELASTICITY, USUAL_LIFT)
    own_lift = np.where(flags(rows["uplift_percent"].is_valid()), 1 + numbers(rows["uplift_percent"]) / SCALE / 100, -1)

    rank = np.argsort(np.lexsort((start, kind, guess, own_lift)))
    sku, row = _matches(rows, stock)
    row = row[np.lexsort((start[row], sku))]
    first = np.concatenate([[0], np.cumsum(np.bincount(sku, minlength=count))])
    room = np.zeros((3, 2 * len(row)), np.int64)
    apart = Promotions(np.zeros_like(first), room[0], room[1], room[2], kind, guess, own_lift)
    _set_apart(Promotions(first, start[row], stop[row], row, kind, guess, own_lift), rank, apart)
    return apart, rows


def _refuse_bad_rows(rows: pa.Table) -> None:
    def outside(name: str, low: int, high: int) -> np.ndarray:
        values = numbers(rows[name])
        return flags(rows[name].is_valid()) & ((values < low * SCALE) | (values > high * SCALE))

    has_no_item = is_any(rows[ITEM], "")
    refuse_rows(rows, has_no_item & is_any(rows[CATEGORY], ""), ": say what is promoted, in item_no or " + CATEGORY)
    refuse_rows(rows, has_no_item & ~is_any(rows[VARIANT], ""), ": variant '{variant_code}' needs its item_no.")
    refuse_rows(
        rows,
        numbers(rows["end_date"]) < numbers(rows["start_date"]),
        ": the promotion ends on {end_date}, before it starts on {start_date}. Correct one of the dates.",
    )
    refuse_rows(rows, outside("discount_percent", 0, 100), ", column discount_percent: it is from 0 to 100.")
    refuse_rows(
        rows,
        outside("uplift_percent", -100, MAX_UPLIFT_PERCENT),
        f", column uplift_percent: it is from -100 to {MAX_UPLIFT_PERCENT:,}.",
    )


def _matches(rows: pa.Table, stock: StockFigures) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of a SKU and a row that applies to it. Beside an item, a category only describes that item."""
    is_filled = {name: ~is_any(rows[name], "") for name in (ITEM, VARIANT, LOCATION)}
    skus, found = [np.arange(0)], [np.arange(0)]
    for has_item, has_variant, has_location in product((True, False), repeat=3):
        wanted = zip(is_filled.values(), (has_item, has_variant, has_location), strict=True)
        if len(own := np.flatnonzero(np.all([filled == each for filled, each in wanted], axis=0))):
            scope = (ITEM if has_item else CATEGORY, *[VARIANT][:has_variant], *[LOCATION][:has_location])
            row_keys, sku_keys = stock.chosen.values.keys(rows.take(own), scope)
            order = np.argsort(sku_keys)
            begin, end = (np.searchsorted(sku_keys[order], row_keys, side) for side in ("left", "right"))
            owner, place = spans_of(end - begin)
            skus.append(order[begin[owner] + place])
            found.append(own[owner])
    return np.concatenate(skus), np.concatenate(found)


@bare
def _set_apart(given: Promotions, rank: np.ndarray, out: Promotions) -> None:
    """Cut stretches that may overlap, so that each day keeps the row with the highest rank."""
    count = 0
    for sku in range(len(given.first) - 1):
        oldest, end, day = given.first[sku], given.first[sku + 1], -(2**31)
        while oldest < end:
            best, until = -1, 2**31
            for each in range(oldest, end):
                if given.start[each] > day:
                    until = given.start[each]
                    break
                if given.stop[each] > day and (best < 0 or rank[given.row[each]] > rank[given.row[best]]):
                    best = each
            if best >= 0:
                until = min(until, given.stop[best])
                out.start[count], out.stop[count], out.row[count] = day, until, given.row[best]
                count += 1
            day = until
            while oldest < end and given.stop[oldest] <= day:
                oldest += 1
        out.first[sku + 1] = count
