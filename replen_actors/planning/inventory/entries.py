"""Prepares sorted blocks of ledger rows for the walk through the ledger, without merging them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import QUANTITY, SKU, coded, from_numbers, is_any, numbers, repeated, sort_rows, whole
from replen_actors.errors import InputError
from replen_actors.planning.inventory import ledger_walk
from replen_actors.planning.rules import Rules

COLUMNS = (*SKU, "posting_date", "entry_type", "quantity")
ADJUSTMENT = "Sales Adjustment"
COUNT = "Stock on Hand"
"""The type of the entries that stand for `stock_on_hand`."""


def as_entries(adjustments: pa.Table) -> pa.Table:
    """Sales adjustments as one more block of the ledger, with an entry type that moves no stock."""
    rows = sort_rows(adjustments.select([*SKU, "date", "quantity"]), (*SKU, "date"))
    return rows.add_column(4, "entry_type", repeated(ADJUSTMENT, len(rows))).rename_columns(COLUMNS)


def too_large(skus: pa.Table, index: int) -> InputError:
    item, variant, location = (skus[name][index].as_py() for name in SKU)
    return InputError(
        f"The quantities of item '{item}', variant '{variant}' at location '{location}' add up to more "
        "than 13 digits before the decimal point. Check the input for a wrong quantity."
    )


def refuse_too_large(skus: pa.Table, quantities: np.ndarray) -> None:
    if len(quantities) and max(quantities.max(), -quantities.min()) >= ledger_walk.LIMIT:
        raise too_large(skus, int(np.abs(quantities).argmax()))


def add_up(totals: np.ndarray, sku: np.ndarray, quantities: np.ndarray, skus: pa.Table) -> None:
    """Add each quantity to its SKU's total, and refuse a total that the result tables cannot hold."""
    if (bad := ledger_walk.add_by_group(totals, sku, np.require(quantities, np.int64, ["C", "W"]))) >= 0:
        raise too_large(skus, bad)


def sums(groups: np.ndarray, quantities: np.ndarray, count: int) -> np.ndarray:
    """The exact total of each of `count` groups, for quantities that are known not to overflow."""
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, quantities)
    return totals


def daily_totals(block: pa.Table) -> pa.Table:
    """Sum a block to one row for each SKU, day, entry type and sign. The figures stay the same, in less memory.

    The signs are kept apart because the forecast asks how much came in on a day, whatever went out.
    """
    block = block.combine_chunks()
    kinds = whole(block["entry_type"])
    new_day = np.zeros(len(block), bool)
    new_day[0] = True
    for name in COLUMNS[:4]:
        values = numbers(block[name])
        new_day[1:] |= values[1:] != values[:-1]
    day_rows, width = np.flatnonzero(new_day), 2 * len(kinds.dictionary)
    cells = (np.cumsum(new_day) - 1) * width + 2 * numbers(kinds) + (numbers(block["quantity"]) < 0)
    totals, used = np.zeros(len(day_rows) * width, np.int64), np.zeros(len(day_rows) * width, bool)
    if (cell := ledger_walk.add_by_group(totals, cells, numbers(block["quantity"]).copy())) >= 0:
        raise too_large(block, day_rows[cell // width])
    used[cells] = True
    day, kind = np.divmod(np.flatnonzero(used), width)
    rows = block.select(COLUMNS[:4]).take(day_rows[day]).append_column("entry_type", coded(kind // 2, kinds.dictionary))
    return rows.append_column("quantity", from_numbers(totals[used], QUANTITY))


class Stretches:
    """Finds where each SKU's rows lie in the blocks. A block is sorted by SKU and date, so they lie together."""

    def __init__(self, blocks: Sequence[pa.Table], rules: Rules) -> None:
        batches = [batch for block in blocks for batch in block.to_batches() if len(batch)]
        bounds = [ledger_walk.stretch_starts(*(numbers(batch[name]) for name in SKU)) for batch in batches]
        offsets = np.cumsum([0, *map(len, batches)])
        self.skus = [
            pa.table(batch.select(SKU).take(each[:-1]).columns, SKU)
            for batch, each in zip(batches, bounds, strict=True)
        ]
        """By batch, the SKU of each stretch."""
        self._starts = _join([each[:-1] + offset for each, offset in zip(bounds, offsets, strict=False)], np.int64)
        self._ends = np.append(self._starts[1:], offsets[-1])[: len(self._starts)]
        self._day = _join([numbers(batch["posting_date"]) for batch in batches], np.int32)
        self._quantity = _join([numbers(batch["quantity"]) for batch in batches], np.int64)
        kinds = pa.concat_arrays([repeated("", 0), *(batch["entry_type"] for batch in batches)][bool(batches) :])
        every_kind = coded(np.arange(len(kinds.dictionary)), kinds.dictionary)
        is_adjustment = is_any(every_kind, ADJUSTMENT).astype(np.int64)
        self._kind, self._stock_sign = numbers(kinds), 1 - is_adjustment
        self._demand_sign = is_adjustment - is_any(every_kind, *rules.demand_types)
        self.posted_stock_sign = self._stock_sign - is_any(every_kind, COUNT)
        """By kind, 1 for an entry that was really posted."""
        self.is_delivery = is_any(every_kind, "Purchase", "Transfer").astype(np.int64)
        self.posted = (self._day[self._starts] <= rules.work_day) & (self._stock_sign[self._kind[self._starts]] > 0)
        """Which stretches have a ledger entry up to the work date."""

    def in_order(self, order: np.ndarray) -> ledger_walk.Entries:
        return ledger_walk.Entries(
            self._day,
            self._kind,
            self._quantity,
            self._stock_sign,
            self._demand_sign,
            self._starts[order],
            self._ends[order],
        )


def _join(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([np.zeros(0, dtype), *arrays])
