"""The dates on perishable goods. A lot is the last day on which it can be sold, and a quantity."""

from bisect import insort
from collections import defaultdict


class Lots:
    """What each perishable SKU really has, with the oldest first. Goods keep their date wherever they are sent."""

    def __init__(self):
        self._held = defaultdict(list)

    def add(self, sku, lots):
        for lot in lots:
            insort(self._held[sku], lot)

    def take(self, sku, quantity):
        """Remove this much of the oldest goods, and return their lots."""
        held, taken = self._held[sku], []
        while quantity:
            last_day, size = held.pop(0)
            if size > quantity:
                held.insert(0, (last_day, size - quantity))
            taken.append((last_day, min(size, quantity)))
            quantity -= taken[-1][1]
        return taken

    def expired(self, sku, day):
        """Return how much cannot be sold after this day."""
        return sum(size for last_day, size in self._held[sku] if last_day <= day)
