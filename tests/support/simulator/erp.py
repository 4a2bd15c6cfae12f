"""The chain's ERP: it holds stock and open lines, ships, sells and receives, and lets some orders go wrong."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from random import Random

from tests.support.simulator.chain import DAY, FIRST_NIGHT, ZERO, Sku

HISTORY_DAYS = 56


@dataclass(frozen=True)
class Order:
    """An open purchase line, or a transfer line if it has a source."""

    sku: Sku
    source: Sku | None
    quantity: Decimal
    due: date  # The date in the books.
    arrives: date  # The day on which the goods really come, which Replen is never told.
    shipped: bool = False

    @property
    def waits_at_source(self):
        return self.source is not None and not self.shipped


@dataclass(frozen=True)
class SalesOrder:
    sku: Sku
    quantity: Decimal
    due: date


class Erp:
    def __init__(self, chain, mishap_share):
        self.chain = chain
        self.stock = dict.fromkeys(chain.skus.values(), ZERO)
        self.ledger = []  # Each entry is a SKU, a posting date, an entry type and a signed quantity.
        self.orders = []
        self.sales_orders = []
        self.mishaps = defaultdict(int)
        self._mishap_share = mishap_share
        self._random = Random(f"mishaps {chain.seed}")
        self._post_history()

    def ship(self, day):
        """Send the waiting transfers on their way. Stock goes negative if more was promised than there is."""
        if all(self.chain.is_open(order.source.location, day) for order in self.orders if order.waits_at_source):
            self.orders = [self._shipped(order, day) for order in self.orders]

    def sell(self, day, demand):
        """Serve the sales orders that are due, then the shoppers. Return what the shoppers got."""
        self.sales_orders += [SalesOrder(*order) for order in self.chain.sales_orders(day)]
        still_owed = []
        for order in self.sales_orders:
            if order.due <= day and self.chain.is_open(order.sku.location, day):
                order = replace(order, quantity=order.quantity - self._sell(order.sku, day, order.quantity))
            if order.quantity:
                still_owed.append(order)
        self.sales_orders = still_owed
        return {shelf: self._sell(shelf, day, wanted) for shelf, wanted in demand.items()}

    def receive(self, day):
        """Take in the goods that have come by the evening of a day."""
        still_open = []
        for order in self.orders:
            if order.arrives <= day and self.chain.is_open(order.sku.location, day):
                self._shipped(order, day)
                self._post(order.sku, day, "Transfer" if order.source else "Purchase", order.quantity)
            else:
                still_open.append(order)
        self.orders = still_open

    def enter(self, day, proposals):
        """Make an open line of each proposal that has a quantity."""
        for proposal in proposals:
            if proposal.quantity:
                sku = proposal.sku
                arrives = self.chain.delivery_day(sku, day)
                self.orders.append(Order(sku, self.chain.source_of(sku), proposal.quantity, proposal.due, arrives))

    def cause_mishaps(self, day):
        """Let some open lines go wrong. The risk is spread over a line's life, so slow vendors are no worse."""
        orders = []
        for order in self.orders:
            if self._random.random() < self._mishap_share / ((order.sku.lead_time or 0) + 1):
                order = self._after_mishap(order, day)
            if order.quantity:
                orders.append(order)
        self.orders = orders

    def _after_mishap(self, order, day):
        # Goods that are on the road can only be delayed.
        mishap = self._random.choice(["moved", "late"] if order.shipped else ["moved", "late", "cut", "cancelled"])
        self.mishaps[mishap] += 1
        if mishap == "moved":
            due = max(day + DAY, order.due + self._random.choice([-2, 1, 1, 2, 5, 40]) * DAY)
            return replace(order, due=due, arrives=due)
        if mishap == "late":
            return replace(order, arrives=order.arrives + self._random.randint(1, 3) * DAY)
        if mishap == "cut":
            return replace(order, quantity=round(order.quantity * self._random.randint(5, 9) / 10, 2))
        return replace(order, quantity=ZERO)

    def _shipped(self, order, day):
        if not order.waits_at_source:
            return order
        self._post(order.source, day, "Transfer", -order.quantity)
        return replace(order, shipped=True)

    def _sell(self, sku, day, wanted):
        sold = max(ZERO, min(wanted, self.stock[sku]))
        self._post(sku, day, "Sale", -sold)
        return sold

    def _post(self, sku, day, entry_type, quantity):
        if quantity:
            self.stock[sku] += quantity
            self.ledger.append((sku, day, entry_type, quantity))

    def _post_history(self):
        """Post the weeks before the first night, in which every sale was served and the opening stock was left."""
        days = [FIRST_NIGHT - back * DAY for back in range(HISTORY_DAYS, 0, -1)]
        demands = [self.chain.demand(day) for day in days]
        for sku in self.stock:
            sold = sum(demand.get(sku, ZERO) for demand in demands)
            self._post(sku, days[0] - DAY, "Positive Adjmt.", sku.opening_stock + sold)
        for day, demand in zip(days, demands, strict=True):
            for shelf, wanted in demand.items():
                self._sell(shelf, day, wanted)
