"""The goods of a chain as they move, and the books that are kept of them."""

import numpy as np

from tests.support.grocery.market import VENDOR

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
        self.entries = []  # Each has rows of SKUs, days, entry types and signed quantities.
        self._to_count = np.zeros(len(market.skus), bool)

    @property
    def on_shelf(self):
        return self.stock - self.missing

    def trade(self):
        """Transfers leave in the morning, then customers come, and deliveries arrive in the evening."""
        self.day += 1
        if self.market.is_open[self.day]:
            self._count()
            self._ship()
            self._sell()
        self._receive()

    def enter(self, quantities):
        """Make open lines of tonight's orders."""
        lines = self.market.delivery_days(self.day), np.arange(len(quantities))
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
        waiting = self.unshipped[self.day :].sum(axis=0)
        self._post(TRANSFER, waiting - self.market.with_stores(waiting))
        self.unshipped[self.day :] = 0
        assert (self.stock >= 0).all(), "A warehouse was asked for more than it has."

    def _sell(self):
        gone = self.market.vanishing.get(self.day, [])
        self.missing[gone] = self.stock[gone]
        self.was_stocked[self.day] = self.stock > 0
        self.sold[self.day] = sold = np.minimum(self.market.demand[self.day], self.on_shelf)
        for sku, wanted in self.market.bulk_demand.get(self.day, {}).items():
            sold[sku] = min(sold[sku] + wanted, self.on_shelf[sku])
        self._post(SALE, -sold)

    def _receive(self):
        is_bought, due = self.market.source == VENDOR, self.due[self.day]
        self._post(PURCHASE, due * is_bought + self.market.launches[self.day])
        self._post(TRANSFER, due * ~is_bought)
        due[:] = 0

    def _post(self, entry_type, quantities):
        self.stock += quantities
        if len(skus := np.flatnonzero(quantities)):
            self.entries.append(np.array(np.broadcast_arrays(skus, self.day, entry_type, quantities[skus])))
