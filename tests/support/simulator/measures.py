"""What a record shows. A function that looks for faults returns a sentence for each one that it finds."""

from collections import Counter

from tests.support.simulator.chain import WAREHOUSE
from tests.support.simulator.targets import Targets

SETTLING_NIGHTS = 50  # This is long enough for the slowest vendor's goods to pass the warehouse and reach a shelf.


def overshoots(record):
    """Find the orders that take stock plus open lines past the target by more than a pack."""
    found = []
    for night, targets, sku in _orders(record):
        is_warehouse = sku.location == WAREHOUSE
        target = targets.of_warehouse(sku) if is_warehouse else targets.of_shelf(sku, night.day, night.day)
        if targets.position(sku) > target + sku.pack:
            found.append(f"{night.day}: {sku} has or awaits {targets.position(sku)}, for a target of {target}.")
    return found


def needs_ordered_twice(record, counts=lambda sku: True):
    """Find the orders after which more is due from some day on than the SKU can use from then on.

    Goods cannot serve a customer who came before them. So this sees a second order for the same days even on an
    empty shelf, whose lost sales leave room under the target.
    """
    found = []
    for night, targets, sku in _orders(record):
        if not counts(sku):
            continue
        incoming = targets.incoming(sku)
        delivery = record.chain.delivery_day(sku, night.day)
        for day in sorted({order.due for order in incoming if night.day < order.due <= delivery}):
            due = sum(order.quantity for order in incoming if order.due >= day)
            usable = targets.usable_after(sku, day)
            if due > usable + sku.pack:
                found.append(f"{night.day}: {sku} awaits {due} from {day} on, and can use {usable}.")
                break
    return found


def overfull_shelves(record):
    """Find the deliveries that leave more on a shelf than was meant to be there, by over a pack.

    This is a fault only where demand is steady and no order goes wrong.
    """
    meant = {}
    found = []
    for night, targets, sku in _orders(record):
        if sku.location != WAREHOUSE:
            meant[record.chain.delivery_day(sku, night.day), sku] = targets.on_delivery(sku, night.day)
    stock_by_day = {night.day: night.stock for night in record.nights}
    for (day, sku), quantity in meant.items():
        if day in stock_by_day and stock_by_day[day][sku] > quantity + sku.pack:
            found.append(f"{day}: {sku} holds {stock_by_day[day][sku]}, and was meant to hold {quantity}.")
    return found


def overdrawn_warehouses(record):
    """Find the nights on which a warehouse has promised its stores more than it holds."""
    found = []
    warehouses = [sku for sku in record.chain.skus.values() if sku.location == WAREHOUSE]
    for night in record.nights:
        for sku in warehouses:
            promised = Targets(record.chain, night).promised(sku)
            if promised > night.stock[sku]:
                found.append(f"{night.day}: {sku} holds {night.stock[sku]}, and has promised {promised}.")
    return found


def stores_passed_over(record):
    """Find the empty stores that got nothing, while one that could have waited for tomorrow's order got a pack."""
    found = []
    for night in record.nights:
        targets = Targets(record.chain, night)
        transfers = [each for each in night.proposals if each.sku.policy.replenish_from]
        empty = [each.sku for each in transfers if each.need and not (night.stock[each.sku] or night.orders[each.sku])]
        for sku in empty:
            for other in (each.sku for each in transfers if each.sku.item == sku.item and each.quantity >= sku.pack):
                owed = targets.owed(other, targets.horizon(other, night.day))
                until_next_delivery = targets.sales(other, night.day, targets.next_delivery(other, night.day))
                if night.stock[other] - owed > until_next_delivery:
                    found.append(f"{night.day}: {sku} is empty, yet {other} with {night.stock[other]} got the goods.")
    return found


def wrong_due_dates(record):
    """Find the orders that are not due on the day on which the chain can deliver them."""
    return [
        f"{night.day}: the order of {proposal.sku} is due on {proposal.due}."
        for night in record.nights
        for proposal in night.proposals
        if proposal.quantity and proposal.due != record.chain.delivery_day(proposal.sku, night.day)
    ]


def second_run_orders(record):
    return [
        f"{night.day}: a second run orders {proposal.quantity} more for {proposal.sku}."
        for night in record.nights
        for proposal in night.second_proposals or []
        if proposal.quantity
    ]


def short_share(record, counts=lambda warehouse: True):
    """Return the share of transfer lines under their need once the chain has settled, in the warehouses that count."""
    lines = [
        proposal
        for night in record.nights[SETTLING_NIGHTS:]
        for proposal in night.proposals
        if proposal.need and (source := record.chain.source_of(proposal.sku)) and counts(source)
    ]
    return sum(line.quantity < line.need for line in lines) / len(lines)


def fill_rates(record):
    """Return the share of its shoppers' demand that each shelf served, once the chain had settled."""
    demand, sold = _trade(record)
    return {shelf: float(sold[shelf] / wanted) for shelf, wanted in demand.items()}


def fill_rate(record):
    demand, sold = _trade(record)
    return float(sold.total() / demand.total())


def _trade(record):
    demand, sold = Counter(), Counter()
    for night in record.nights[SETTLING_NIGHTS:]:
        demand.update(night.demand)
        sold.update(night.sold)
    return demand, sold


def _orders(record):
    for night in record.nights:
        targets = Targets(record.chain, night)
        for proposal in night.proposals:
            if proposal.quantity:
                yield night, targets, proposal.sku
