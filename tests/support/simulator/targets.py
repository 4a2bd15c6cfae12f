"""The most that a SKU has any use for on a night, in the terms that its planner set.

These are ceilings and not orders. They leave out whatever can only lower an order, such as rounding down.
"""

from tests.support.simulator.chain import DAY, WAREHOUSE, ZERO

DAYS_WITHOUT_A_HORIZON = 28  # With no cover or no lead time set, lines count for this long after the delivery day.
DAYS_BEHIND_STOCK_LEVELS = 7  # The cover of a warehouse that has none, if its stores go by levels.


class Targets:
    def __init__(self, chain, night):
        self.chain = chain
        self.night = night

    def next_delivery(self, sku, ordered_on):
        """Return the first day after an order's delivery on which a later order can arrive."""
        delivery = self.chain.delivery_day(sku, ordered_on)
        while self.chain.delivery_day(sku, ordered_on) == delivery:
            ordered_on += DAY
        return self.chain.delivery_day(sku, ordered_on)

    def cover_ends(self, sku, ordered_on):
        """Return the last day that an order is for: the end of its cover, or the next order's delivery if later."""
        delivery = self.chain.delivery_day(sku, ordered_on)
        is_behind_levels = any(store.policy.calculation_type == "stock_levels" for store in self.chain.supplied_by(sku))
        cover = self._cover(sku) or DAYS_BEHIND_STOCK_LEVELS * is_behind_levels
        return max(delivery + cover * DAY, self.next_delivery(sku, ordered_on))

    def horizon(self, sku, ordered_on):
        """Return the last day whose open lines count for an order."""
        if self._cover(sku) and sku.lead_time is not None:
            return self.cover_ends(sku, ordered_on)
        waits_until = self.chain.delivery_day(sku, ordered_on) + DAYS_WITHOUT_A_HORIZON * DAY
        return max(waits_until, self.cover_ends(sku, ordered_on))

    def incoming(self, sku):
        """Return the open lines that a SKU can count on tonight."""
        horizon = self.horizon(sku, self.night.day)
        return [order for order in self.night.orders[sku] if order.due <= horizon]

    def position(self, sku):
        """Return stock plus open lines, less the transfers that have yet to leave."""
        return self.night.stock[sku] + sum(order.quantity for order in self.incoming(sku)) - self.promised(sku)

    def promised(self, sku):
        orders = (order for store in self.chain.supplied_by(sku) for order in self.night.orders[store])
        return sum(order.quantity for order in orders if order.waits_at_source)

    def sales(self, sku, after, until):
        """Return what a SKU is expected to sell after the evening of one day, up to that of another."""
        estimated = sku.policy.calculation_type == "manual_estimate" and sku.rate
        rate = sku.policy.manual_daily_sales if estimated else self.night.daily_sales.get(sku, ZERO)
        return rate * self.chain.open_days(sku.location, after, until)

    def owed(self, sku, until):
        return sum(order.quantity for order in self.night.sales_orders[sku] if order.due <= until)

    def on_delivery(self, shelf, ordered_on):
        """Return what a shelf should hold when an order has arrived, apart from what it owes."""
        policy = shelf.policy
        if policy.calculation_type == "stock_levels":
            return policy.maximum_inventory
        over_cover = self.sales(shelf, self.chain.delivery_day(shelf, ordered_on), self.cover_ends(shelf, ordered_on))
        wanted = max(over_cover, policy.reorder_point or ZERO)
        return min(wanted, policy.maximum_inventory or wanted)

    def of_shelf(self, shelf, after, ordered_on):
        """Return all that a shelf has a use for after the evening of a day, if its last order is on `ordered_on`."""
        until_delivery = self.sales(shelf, after, self.chain.delivery_day(shelf, ordered_on))
        return until_delivery + self.on_delivery(shelf, ordered_on) + self.owed(shelf, self.horizon(shelf, ordered_on))

    def of_warehouse(self, warehouse):
        """Return what its stores still have room for over its lead time and cover, plus its own sales."""
        today = self.night.day
        last_day = self.cover_ends(warehouse, today)
        target = self.sales(warehouse, today, last_day) + self.owed(warehouse, self.horizon(warehouse, today))
        for store in self.chain.supplied_by(warehouse):
            if warehouse.policy.warehouse_cover_days:
                # These days include what the stores hold, so a store's own cover does not come on top.
                together = self.sales(store, today, last_day) + (store.policy.reorder_point or ZERO)
                together += self.owed(store, max(last_day, self.horizon(store, today)))
                # Whatever a store orders before the warehouse's next delivery must be there all the same.
                wanted = max(together, self.of_shelf(store, today, self.next_delivery(warehouse, today)))
            else:
                wanted = self.of_shelf(store, today, last_day)
            target += max(ZERO, wanted + max(store.pack, 1) - self.position(store))
        return target

    def usable_after(self, sku, day):
        """Return all that a SKU has a use for after the evening of a day, even if every shelf is empty by then."""
        today = self.night.day
        if sku.location != WAREHOUSE:
            return self.of_shelf(sku, day, today)
        last_day = self.cover_ends(sku, today)
        for_stores = sum(self.of_shelf(store, day, last_day) + store.pack for store in self.chain.supplied_by(sku))
        return for_stores + self.sales(sku, day, last_day) + self.owed(sku, self.horizon(sku, today))

    def _cover(self, sku):
        if sku.location != WAREHOUSE and sku.policy.calculation_type == "stock_levels":
            return 0  # Stock levels make no use of a cover, even if one is set.
        covers = (each.policy.stock_cover_days or 0 for each in (sku, *self.chain.supplied_by(sku)))
        return sku.policy.warehouse_cover_days or max(covers)
