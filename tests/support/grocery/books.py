"""The goods of a chain as they move, and the books that are kept of them."""

from collections import defaultdict

import numpy as np

from tests.support.grocery.lots import Lots
from tests.support.grocery.market import DAYS_AHEAD, VENDOR

ENTRY_TYPES = ("Purchase", "Sale", "Transfer", "Negative Adjmt.")
PURCHASE, SALE, TRANSFER, WRITE_OFF = range(len(ENTRY_TYPES))


class Books:
    """`trade` plays the next day. Arrays go by SKU, or by day and SKU."""

    def __init__(self, market):
        self.market, self.day = market, -1
        self.stock = np.zeros(len(market.skus), np.int64)
        self.missing = np.zeros_like(self.stock)  # The books show this part of the stock, but it is not there.
        self.due = np.zeros((len(market.dates), len(market.skus)), np.int64)  # Open lines, by their delivery day.
        self.unshipped = np.zeros_like(self.due)  # The transfers among them that have not left their warehouse.
        self.sold = np.zeros_like(market.demand)  # What shoppers got, which leaves out bulk sales.
        self.was_stocked = np.zeros(market.demand.shape, bool)  # Whether the books showed stock in the morning.
        self.wasted = np.zeros_like(market.demand)
        self.entries = []  # Each has rows of SKUs, days, entry types and signed quantities.
        self._to_count = np.zeros(len(market.skus), bool)
        self._leaves_after = np.zeros_like(self.due)  # A cross-dock's transfers wait for the day of its own delivery.
        self._lots, self._lots_on_the_road = Lots(), defaultdict(list)

    @property
    def on_shelf(self):
        return self.stock - self.missing

    def trade(self):
        """Transfers leave in the morning, then customers come, and deliveries arrive in the evening.

        Goods that have had their last day are then written off."""
        self.day += 1
        if self.market.is_open[self.day]:
            self._count()
            self._ship()
            self._sell()
        self._receive()
        self._throw_away()

    def enter(self, quantities):
        """Make open lines of tonight's orders."""
        market, days = self.market, self.market.delivery_days(self.day)
        assert not (quantities % market.pack).any(), "Goods come only in whole packs."
        lines = days, np.arange(len(quantities))
        self._leaves_after[lines] = days[market.source] * market.is_cross_docked
        self.due[lines] += quantities
        self.unshipped[lines] += quantities * (self.market.source != VENDOR)

    def ask_for_count(self, skus):
        """Staff count these on the next open day."""
        self._to_count[skus] = True

    def _count(self):
        self._post(WRITE_OFF, -self.missing * self._to_count)
        self.missing[self._to_count] = 0
        self._to_count[:] = False

    def _ship(self):
        market, ahead = self.market, slice(self.day, self.day + DAYS_AHEAD)
        leaving = self.unshipped[ahead] * (self._leaves_after[ahead] < self.day)
        self.unshipped[ahead] -= leaving
        left = self.stock.copy()
        for days, sku in np.argwhere(leaving * market.life_days).tolist():
            # What has expired in the warehouse since the order is cancelled.
            source, ordered = market.source[sku], leaving[days, sku]
            leaving[days, sku] = sent = min(ordered, left[source])
            left[source] -= sent
            self.due[self.day + days, sku] -= ordered - sent
            self._lots_on_the_road[self.day + days].append((sku, self._lots.take(source, sent)))
        self._post(TRANSFER, -market.of_stores(leaving.sum(axis=0)))
        assert (self.stock >= 0).all(), "A warehouse was asked for more than it has."

    def _sell(self):
        gone, before = self.market.vanishing.get(self.day, []), self.on_shelf
        self.missing[gone] = self.stock[gone]
        self.was_stocked[self.day] = self.stock > 0
        self.sold[self.day] = sold = np.minimum(self.market.demand[self.day], self.on_shelf)
        for sku, wanted in self.market.bulk_demand.get(self.day, {}).items():
            sold[sku] = min(sold[sku] + wanted, self.on_shelf[sku])
        self._post(SALE, -sold)
        self._take_oldest(before - self.on_shelf)

    def _receive(self):
        is_bought, due = self.market.source == VENDOR, self.due[self.day]
        bought, life_days = due * is_bought + self.market.launches[self.day], self.market.life_days
        for sku in np.flatnonzero(bought * life_days).tolist():
            self._lots.add(sku, [(self.day + int(life_days[sku]), int(bought[sku]))])
        for sku, lots in self._lots_on_the_road.pop(self.day, []):
            self._lots.add(sku, lots)
        self._post(PURCHASE, bought)
        self._post(TRANSFER, due * ~is_bought)
        due[:] = 0

    def _throw_away(self):
        wasted = self.wasted[self.day]
        for sku in np.flatnonzero(self.market.life_days).tolist():
            wasted[sku] = self._lots.expired(sku, self.day)
        self._take_oldest(wasted)
        self._post(WRITE_OFF, -wasted)

    def _take_oldest(self, quantities):
        for sku in np.flatnonzero(quantities * self.market.life_days).tolist():
            self._lots.take(sku, int(quantities[sku]))

    def _post(self, entry_type, quantities):
        self.stock += quantities
        if len(skus := np.flatnonzero(quantities)):
            self.entries.append(np.array(np.broadcast_arrays(skus, self.day, entry_type, quantities[skus])))
