"""Turns `stock_on_hand` into entries, with which each SKU's balance is the listed quantity on the listed day.

Where the ledger explains how the stock got there, one opening balance does that, and the past stock is known. Otherwise
the past stock is unknown. The SKU then opens with enough never to run out, and is corrected on the day of its count.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import (
    QUANTITY,
    SCALE,
    flags,
    from_numbers,
    numbers,
    repeated,
    sort_order,
    sort_rows,
    whole,
)
from replen_actors.base.keys import KeySpace, distinct, find
from replen_actors.planning.inventory.entries import COLUMNS, COUNT, Stretches, add_up, refuse_too_large
from replen_actors.planning.inventory.ledger_walk import NEVER
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.rules import Rules
from replen_actors.planning.stock_list import StockList, at_one_shop
from replen_actors.tables.inputs import STOCK_ON_HAND

_BLANK_MEANS_ALL = ("parameters", "closed_days", "locations")
"""In these tables a blank location is not the one shop."""
MAX_CHANCE = 0.001
"""A SKU is new if one that had been on sale all along would have had less chance than this to start selling so late."""


class Counts(NamedTuple):
    """What `stock_on_hand` means for each SKU."""

    known_from: np.ndarray
    """The first day whose closing stock is known, or -NEVER if all are."""
    day: np.ndarray
    quantity: np.ndarray
    """The day and the quantity of the count that is used."""
    is_listed: np.ndarray
    is_assumed: np.ndarray
    """Whether the list lacks it although its entries cannot give its stock, so that it is taken to be sold out."""

    @classmethod
    def none(cls, skus: int) -> "Counts":
        return cls(np.full(skus, -NEVER), *np.zeros((2, skus), np.int64), *np.zeros((2, skus), bool))


@dataclass(frozen=True)
class Counted:
    """The entries to add to the ledger, and the `counts` of the `skus`, which are in key order."""

    entries: pa.Table
    skus: pa.Table
    counts: Counts

    def of(self, skus: pa.Table) -> Counts:
        places = find(*KeySpace([self.skus, skus]).keys)  # -1 finds the appended values, of a SKU with no count
        return Counts(*(np.append(own, none)[places] for own, none in zip(self.counts, Counts.none(1), strict=True)))


class _Balances:
    """The closing balance of each SKU on each of its days with entries, from the ledger alone."""

    def __init__(self, ledger: Stretches, sku_of_stretch: np.ndarray, skus: pa.Table) -> None:
        entries = ledger.in_order(np.arange(len(sku_of_stretch)))
        sku = np.repeat(sku_of_stretch, entries.ends - entries.starts)
        order = numbers(sort_order([sku, entries.day])) if len(sku) else sku
        sku, day, total = sku[order], entries.day[order], np.cumsum(np.append(0, entries.quantity[order]))
        balance = total[1:] - total[np.searchsorted(sku, np.arange(len(skus)))][sku]
        ends_day = np.diff(self._key(sku, day), append=-1) != 0
        self._sku, self._day, self._balance = sku[ends_day], day[ends_day], balance[ends_day]
        self._keys = self._key(self._sku, self._day)
        self._every_sku = np.arange(len(skus))
        self._first = np.searchsorted(self._sku, self._every_sku)
        self.first_day = self._reduced(np.minimum, self._day, NEVER)
        self.lowest = self._reduced(np.minimum, self._balance, 0)
        refuse_too_large(skus, self._reduced(np.maximum, np.abs(self._balance), 0))

    @staticmethod
    def _key(sku: np.ndarray, day: np.ndarray | int) -> np.ndarray:
        return (sku << 32) + NEVER + day

    def _reduced(self, how: np.ufunc, values: np.ndarray, initial: int) -> np.ndarray:
        found = np.full(len(self._every_sku), initial)
        how.at(found, self._sku, values.astype(np.int64))
        return found

    def days_until(self, day: np.ndarray | int) -> np.ndarray:
        """On how many days up to this one each SKU has entries."""
        return np.searchsorted(self._keys, self._key(self._every_sku, day), "right") - self._first

    def on(self, day: np.ndarray | int) -> np.ndarray:
        days = self.days_until(day)
        return np.where(days > 0, np.append(0, self._balance)[self._first + days], 0)


def with_stock_on_hand(
    given: ItemInput, rules: Rules
) -> tuple[Sequence[pa.Table], Mapping[str, pa.Table], Counted | None]:
    """The ledger's blocks and the other tables as they are to be calculated, and the counts if there is a list."""
    if not (stock_list := rules.stock_list):
        return given.ledger, given.tables, None
    ledger = [at_one_shop(block, stock_list.one_shop) for block in given.ledger]
    tables = {
        name: rows if name in _BLANK_MEANS_ALL else at_one_shop(rows, stock_list.one_shop)
        for name, rows in given.tables.items()
    }
    counted = _count(Stretches(ledger, rules), tables[STOCK_ON_HAND.name], stock_list, rules.work_day)
    return [*ledger, counted.entries], tables, counted


def _count(ledger: Stretches, stock_on_hand: pa.Table, stock_list: StockList, work_day: int) -> Counted:
    space = KeySpace([stock_on_hand, *ledger.skus])
    keys = distinct(np.sort(np.concatenate(space.keys)))
    skus = space.skus(keys)
    row_sku, stretch_sku = np.split(np.searchsorted(keys, np.concatenate(space.keys)), [len(stock_on_hand)])
    balances = _Balances(ledger, stretch_sku, skus)
    day, quantity = _latest_counts(stock_on_hand, row_sku, skus, stock_list.undated_day, work_day)

    # Stock lists often leave out what is sold out.
    is_listed, goes_negative = day != NEVER, balances.lowest < 0
    is_assumed = ~is_listed & (goes_negative | stock_list.has_only_sales) & (balances.first_day <= work_day)
    day[~is_listed] = work_day
    from_ledger = balances.on(day)
    quantity[is_assumed] = 0 if stock_list.has_only_sales else np.maximum(from_ledger[is_assumed], 0)
    opening = np.where(is_listed | is_assumed, quantity - from_ledger, 0)

    is_unknown = is_assumed | (opening < 0) | (is_listed & stock_list.has_only_sales)
    counted_on = np.minimum(day, work_day)
    if stock_list.has_only_sales:  # more was sold than counted, so there was a delivery of unknown size
        counted_on[opening + balances.on(work_day) < 0] = work_day
    first_day = np.minimum(_first_days(skus, balances, stock_list, work_day), counted_on)
    opens_with = np.where(is_unknown, SCALE - balances.lowest, opening)
    blocks = [
        _entries(skus, opens_with != 0, first_day, opens_with),
        _entries(skus, is_listed | is_assumed, counted_on, opening - opens_with),
    ]
    counts = Counts(np.where(is_unknown, counted_on, -NEVER), day, quantity, is_listed, is_assumed)
    return Counted(sort_rows(pa.concat_tables(blocks), COLUMNS[:4]), skus, counts)


def _latest_counts(
    rows: pa.Table, sku: np.ndarray, skus: pa.Table, undated_day: int, work_day: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each SKU's last count up to the work date, or else its first after it: the day or NEVER, and the quantity.

    The rows of one day add up, as they may be for several shelves or lots.
    """
    dates = np.where(flags(rows["date"].is_valid()), numbers(rows["date"]), undated_day).astype(np.int64)
    earliest, latest = np.full(len(skus), NEVER), np.full(len(skus), -NEVER)
    np.minimum.at(earliest, sku, dates)
    np.maximum.at(latest, sku[dates <= work_day], dates[dates <= work_day])
    day, quantity = np.maximum(earliest, latest), np.zeros(len(skus), np.int64)
    is_used = dates == day[sku]
    add_up(quantity, sku[is_used], numbers(rows["quantity"])[is_used], skus)
    return day, quantity


def _first_days(skus: pa.Table, balances: _Balances, stock_list: StockList, work_day: int) -> np.ndarray:
    """The day from which each SKU is taken to have been on sale: its location's first, unless the SKU is new."""
    locations = whole(skus["location_code"])
    of_location = np.array([stock_list.first_days.get(code, work_day) for code in locations.dictionary.to_pylist()])
    start, own = of_location[numbers(locations)], np.minimum(balances.first_day, work_day)
    chance = ((work_day + 1 - own) / (work_day + 1 - np.minimum(start, own))) ** balances.days_until(work_day)
    may_be_new = stock_list.has_only_sales | (balances.lowest >= 0)  # a ledger shows a new SKU's first receipt
    has_no_entries = balances.first_day > work_day
    is_new = (may_be_new & (chance < MAX_CHANCE)) | (has_no_entries & stock_list.has_only_sales)
    return np.where(is_new, own, start)


def _entries(skus: pa.Table, marks: np.ndarray, day: np.ndarray, quantity: np.ndarray) -> pa.Table:
    own = skus.filter(marks)
    values = [from_numbers(day[marks], pa.date32()), repeated(COUNT, len(own)), from_numbers(quantity[marks], QUANTITY)]
    return pa.table([*own.columns, *values], COLUMNS)
