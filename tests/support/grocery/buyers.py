"""The two who can do a night's ordering. `order` returns the quantities by SKU, and enters nothing."""

import numpy as np
import pyarrow.compute as pc

import replen_actors
from tests.support.grocery.market import UNIT, VENDOR
from tests.support.grocery.tables import Export

AVERAGE_DAYS = 56
STOCKTAKE_EVERY_DAYS = 28


class PlainAverage:
    """How the chain ordered before it had Replen: up to some days of its average sales, after the lead time."""

    def __init__(self, books, cover_days):
        self._books, self._cover_days = books, cover_days

    def order(self):
        books, market = self._books, self._books.market
        if books.day % STOCKTAKE_EVERY_DAYS == 0:
            books.ask_for_count(slice(None))
        recent = slice(max(books.day + 1 - AVERAGE_DAYS, 0), books.day + 1)
        daily = books.sold[recent].sum(axis=0) / np.maximum(books.was_stocked[recent].sum(axis=0), 1)
        cover = np.where(market.life_days, np.minimum(self._cover_days, market.life_days // 2), self._cover_days)
        waiting_days = 7 // market.takes_deliveries.sum(axis=0) + 7 // market.takes_orders.sum(axis=0) - 2
        days = market.skus["lead_days"].to_numpy() + waiting_days
        days = days + days[market.source] * market.is_cross_docked + cover
        target = market.with_stores(daily) * days
        is_listed = books.was_stocked[: books.day + 1].any(axis=0)
        need = np.maximum(target, is_listed) - books.stock - books.due[books.day :].sum(axis=0)
        packs = np.ceil(need.clip(0) / market.pack)

        # A warehouse that is short cuts each store's order by the same share.
        asked = market.of_stores(packs * market.pack)
        free = books.stock - market.of_stores(books.unshipped[books.day :].sum(axis=0))
        share = np.where(market.is_cross_dock, 1, np.clip(free // UNIT / np.maximum(asked / UNIT, 1), 0, 1))
        lacking = asked - free - books.due[books.day :].sum(axis=0)
        packs = np.where(market.is_cross_dock, np.ceil(lacking.clip(0) / market.pack), packs)
        return (packs * np.where(market.source == VENDOR, 1, share[market.source])).astype(np.int64) * market.pack


class Replen:
    """Staff order whatever Replen proposes, and count the stock that it doubts."""

    def __init__(self, books, settings, parameters=()):
        self._books, self._settings, self.export = books, settings, Export(books, parameters)
        self._sku_of = {(row.item_no, row.location_code): row.Index for row in books.market.skus.itertuples()}

    def calculate(self):
        work_date = self._books.market.dates[self._books.day].date()
        return replen_actors.calculate(**self.export.tables(), work_date=work_date, settings=self._settings)

    def order(self):
        self.proposals = proposals = self.calculate().arrow["proposals"]
        self._books.ask_for_count(
            self.by_sku(proposals, pc.match_substring(proposals["reason"], "count its stock")) > 0
        )
        return np.rint(self.by_sku(proposals, proposals["quantity"]) * UNIT).astype(np.int64)

    def by_sku(self, rows, column):
        """Put a column of a result table in the order of the market's SKUs. Those without a row get 0."""
        found = np.zeros(len(self._sku_of))
        keys = zip(rows["item_no"].to_pylist(), rows["location_code"].to_pylist(), strict=True)
        found[[self._sku_of[key] for key in keys]] = column.cast("double").to_numpy()
        return found
