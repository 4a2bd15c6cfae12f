"""The SKUs that borrow another's history, by `like_item` and `like_location`.

A lender lends only its own history. It may be an item outside this range, which is then read and calculated for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import SCALE, SKU, coded, numbers, rank, whole
from replen_actors.base.keys import KeySpace, find, ids_among
from replen_actors.planning.assortment import Assortment

if TYPE_CHECKING:
    from replen_actors.planning.workings import Workings

FADING_DAYS = 28
"""Where sales are averaged, a SKU's own average has replaced the borrowed one after this many days."""


@dataclass(frozen=True)
class Likes:
    """The arrays have one value for each borrower."""

    borrowers: np.ndarray
    """Their places among the SKUs."""
    lenders: "Workings"
    named: pa.Table
    """The SKU that each is like."""
    lender: np.ndarray
    """That SKU's place in `lenders`. It is -1 if there is none, and then the item's average location lends."""
    is_other_item: np.ndarray
    share: np.ndarray
    """From `like_percent`."""

    def borrowed(self, values: np.ndarray) -> np.ndarray:
        """From values by lender, each borrower's share of its lender's. It is NaN where the like item is unknown."""
        item, sells = self.lenders.sales.item, values > 0
        average = np.append(np.bincount(item, values) / np.maximum(np.bincount(item, sells), 1), np.nan)
        return self.share * np.where(self.lender >= 0, np.append(values, 0)[self.lender], average[self.lending_item])

    @property
    def lending_item(self) -> np.ndarray:
        """The like item's place among the lenders' items, or -1."""
        sales = self.lenders.sales
        codes = whole(self.lenders.chosen.skus["item_no"]).take(sales.first_sku[:-1]).cast(pa.string())
        return ids_among(self.named["item_no"], codes)


def likes_of(chosen: Assortment, lenders_for: Callable[[list[str]], "Workings"]) -> Likes | None:
    """`lenders_for` calculates the items with these codes."""
    values = chosen.values
    rows = {"item_no": values.deciding_rows("like_item"), "location_code": values.deciding_rows("like_location")}
    skus = np.flatnonzero(chosen.is_calculated & ~chosen.is_warehouse & (np.maximum(*rows.values()) >= 0))
    if not len(skus):
        return None
    own = chosen.skus.take(skus)
    columns = {name: whole(own[name]) for name in SKU}
    is_other = {}
    for (name, row), parameter in zip(rows.items(), ("like_item", "like_location"), strict=True):
        given = whole(values.rows[parameter])
        names, (of_own, of_given) = rank([columns[name].dictionary, given.dictionary])
        own_ids = of_own[numbers(columns[name])]
        ids = np.where(row[skus] >= 0, of_given[numbers(given)[row[skus]]], own_ids)
        columns[name], is_other[name] = coded(ids, names), ids != own_ids
    if not (borrows := is_other["item_no"] | is_other["location_code"]).any():
        return None
    named, skus = pa.table(columns).filter(borrows), skus[borrows]
    lenders = lenders_for(sorted(pc.unique(named["item_no"].cast(pa.string())).to_pylist()))
    if not len(lenders.chosen.keys):
        return None
    share = values.number("like_percent", 100 * SCALE)[skus] / (100 * SCALE)
    lender = find(*KeySpace([lenders.chosen.skus, named]).keys)
    return Likes(skus, lenders, named, lender, is_other["item_no"][borrows], share)


def blended(own: np.ndarray, borrowed: np.ndarray, days: np.ndarray) -> np.ndarray:
    """The average of SKUs that have so many `days` of history."""
    weight = np.clip(days / FADING_DAYS, 0, 1)
    return np.where(np.isnan(borrowed), own, np.rint(weight * own + (1 - weight) * borrowed)).astype(np.int64)
