"""The books as the tables that `calculate` takes."""

import numpy as np
import pandas as pd
import pyarrow as pa

from tests.support.grocery.books import ENTRY_TYPES
from tests.support.grocery.market import UNIT, VENDOR


class Export:
    def __init__(self, books, parameters):
        """`parameters` names more columns of the market's SKUs that the planner has set, if it has no such table."""
        self._books, market = books, books.market
        self._items, self._locations = (
            pa.array(pd.Categorical(market.skus[name])) for name in ("item_no", "location_code")
        )
        self._dates = pa.array(market.dates.date)
        self._ledger, self._exported = [], 0
        fixed = {"parameters": _parameters(market, parameters)} | market.tables
        if market.closed_dates:
            fixed["closed_days"] = pd.DataFrame({"date": market.closed_dates})
        self._fixed = {name: pa.Table.from_pandas(rows, preserve_index=False) for name, rows in fixed.items()}

    def tables(self):
        """Return the books as they stand. Only new ledger entries are converted, which keeps a night quick."""
        books = self._books
        if new := books.entries[self._exported :]:
            self._ledger = [pa.concat_tables([*self._ledger, self._entries(*np.hstack(new))]).combine_chunks()]
            self._exported = len(books.entries)
        day, sku = np.nonzero(books.due[books.day :])
        day, is_bought = day + books.day, books.market.source[sku] == VENDOR
        return self._fixed | {
            "item_ledger_entries": self._ledger[0],
            "purchase_lines": self._purchases(day[is_bought], sku[is_bought]),
            "transfer_lines": self._transfers(day[~is_bought], sku[~is_bought]),
        }

    def _table(self, sku, location="location_code", **columns):
        return pa.table({"item_no": self._items.take(sku), location: self._locations.take(sku), **columns})

    def _entries(self, sku, day, entry_type, quantity):
        types = pa.DictionaryArray.from_arrays(entry_type, ENTRY_TYPES)
        return self._table(sku, posting_date=self._dates.take(day), entry_type=types, quantity=quantity / UNIT)

    def _purchases(self, day, sku):
        quantity = self._books.due[day, sku] / UNIT
        return self._table(sku, outstanding_qty_base=quantity, expected_receipt_date=self._dates.take(day))

    def _transfers(self, day, sku):
        books = self._books
        return self._table(
            sku,
            "transfer_to_code",
            transfer_from_code=self._locations.take(books.market.source[sku]),
            outstanding_qty_base=books.unshipped[day, sku] / UNIT,
            qty_in_transit_base=(books.due[day, sku] - books.unshipped[day, sku]) / UNIT,
            receipt_date=self._dates.take(day),
        )


def _parameters(market, more):
    """A row says where a SKU's goods come from and how long they take. It is active from the SKU's first delivery."""
    skus, is_bought = market.skus, market.source == VENDOR
    return skus[["item_no", "location_code", *more]].assign(
        lead_time_days=skus["lead_days"].astype("Int64").where(is_bought),
        transfer_lead_time_days=skus["lead_days"].astype("Int64").mask(is_bought),
        replenish_from=np.where(is_bought, "", skus["location_code"].to_numpy()[market.source]),
        active_from=market.dates.date[skus["listed_on"]],
    )
