"""The day-by-day projection of a SKU's stock, and the order that follows from it.

Days are counted from the work date, which is day 0. Quantities are integers in units of 0.00001. The compiled
functions share one file because Numba's cache only notices edits to a caller's own file.
"""

from typing import NamedTuple

import numpy as np

from replen_actors.planning.compiling import bare, internal
from replen_actors.planning.inventory.ledger_walk import NEVER

AFTERWARDS_DAYS = 28
"""How far past its horizon a SKU looks, to see whether its stock will sell."""
RESIDUE_PER_DAY = 2
"""Daily sales are rounded to five decimals, so each day's demand can be this many units too high."""
NO_LIMIT = 2**62


class Demand(NamedTuple):
    """What customers will ask for. A SKU's demand up to the end of a day is `rate * curve[start + day]`."""

    rate: np.ndarray
    start: np.ndarray
    """By SKU, where its curve begins. SKUs may share one."""
    curve: np.ndarray
    """Running sums of each day's factor. The one on the work date stands for the sales that are not yet posted."""


class Lines(NamedTuple):
    """What is due to come and go, in order of SKU and day."""

    first: np.ndarray
    """By SKU its first line, with one more number to end the last SKU's."""
    day: np.ndarray
    quantity: np.ndarray
    """Positive for a receipt, and negative for an issue."""


class Deliveries(NamedTuple):
    """When goods can arrive. For a SKU, the first such day from `day` on is `next_day[start + day]`."""

    start: np.ndarray
    next_day: np.ndarray


class Policy(NamedTuple):
    """How each SKU orders."""

    can_order: np.ndarray
    by_levels: np.ndarray
    lead_days: np.ndarray
    cover_days: np.ndarray
    line_days: np.ndarray
    """Open lines count for at least this many days after the delivery day."""
    reorder_point: np.ndarray
    maximum: np.ndarray
    """0 is none."""
    multiple: np.ndarray
    round_up_from: np.ndarray
    """The smallest part of a multiple that is rounded up."""
    warehouse: np.ndarray
    """The SKU that supplies it by transfer, or -1."""
    is_warehouse: np.ndarray
    shares_cover: np.ndarray
    """Marks a warehouse whose cover is the days that it and its stores hold together."""
    can_ship: np.ndarray
    service_level: np.ndarray
    """A percentage in units of 0.00001, or 0 for none."""
    quiet_nights: np.ndarray
    """A bit for each of the next seven nights on which it does not order. The work date's is the lowest."""
    days_without_delivery: np.ndarray
    """A bit for each weekday. `Deliveries` is made from this."""
    tier: np.ndarray
    """0 for a shelf, and for a warehouse one more than the highest that it supplies."""
    is_cross_dock: np.ndarray
    """Marks a warehouse that buys what its stores need tonight, and passes it on when it comes."""
    replaces_sales: np.ndarray
    unreplaced: np.ndarray
    """For a SKU that replaces its sales, those since the order that it last received."""
    safety_stock: np.ndarray
    """What the planner keeps on top."""
    least_order: np.ndarray
    """A whole number of multiples, or 0."""
    first_quantity: np.ndarray
    """The first delivery of a SKU that has had none and awaits none, or 0."""
    earliest_delivery: np.ndarray
    first_day: np.ndarray
    last_day: np.ndarray
    """These two are the days on which a shelf's range starts and ends. 0 is no limit."""
    life_days: np.ndarray
    """For how many days after its delivery a shelf can sell it. 0 is no limit."""


class Safety(NamedTuple):
    """What a SKU with a service level holds beyond its demand until the next delivery: `by_night[start + night]`."""

    start: np.ndarray
    by_night: np.ndarray


class StoreClaims(NamedTuple):
    """By SKU, what a warehouse's stores ask of it apart from their orders on later nights."""

    unfilled: np.ndarray
    """The part of tonight's needs that it could not give."""
    most_waiting: np.ndarray
    """What they would be waiting for if it gave nothing more. Their lost sales are not owed, so this is the most."""
    shared_cover: np.ndarray
    """What they lack of the cover that they hold together with it."""
    sellable: np.ndarray
    """What they can still sell of its order before their range ends, or `NO_LIMIT`."""


class Steps(NamedTuple):
    """By SKU, each figure on the way to its need."""

    delivery_day: np.ndarray
    next_delivery_day: np.ndarray
    horizon: np.ndarray
    last_line_day: np.ndarray
    projected: np.ndarray
    """The stock on the evening of the delivery day, without tonight's order."""
    lost: np.ndarray
    """The demand up to then that finds no stock."""
    position: np.ndarray
    """`projected`, with the lines that are due after the delivery day."""
    demand: np.ndarray
    """From the delivery day to the horizon."""
    safety: np.ndarray
    urgent: np.ndarray
    """What it must have until its next delivery: its demand and safety stock, and a warehouse's waiting orders too.

    It is 0 for a shelf that neither has a service level nor replaces its sales.
    """
    sellable: np.ndarray
    """The demand from the delivery day until the goods expire or the range ends, or `NO_LIMIT`."""
    may_order: np.ndarray
    """1 if tonight is one of its order nights, and its range allows this delivery."""
    wanted: np.ndarray
    capped: np.ndarray
    to_multiple: np.ndarray
    to_reorder_point: np.ndarray
    to_maximum: np.ndarray
    to_minimum: np.ndarray
    rounded: np.ndarray


class StoreOrders(NamedTuple):
    """What stores will order after tonight, if their warehouse fills each order."""

    start: np.ndarray
    """By SKU, where a warehouse's nights begin in `by_night`."""
    first_served: np.ndarray
    """By SKU, the first night on which a warehouse can hand out what it buys tonight."""
    last_counted: np.ndarray
    last_night: np.ndarray
    """By SKU, the last night whose orders are within a warehouse's horizon, and the last that its own supplier
    needs."""
    by_night: np.ndarray
    unfilled: np.ndarray
    before_delivery: np.ndarray
    over_cover: np.ndarray
    """By store: what it still needs tonight, its later orders before `first_served`, and those from then on."""
    unserved_need: np.ndarray
    """By store, what it would order on the night of `first_served` if it got nothing until then."""


@internal
def _demand_until(demand: Demand, sku: int, day: int) -> int:
    return int(demand.rate[sku] * demand.curve[np.uint64(demand.start[sku] + day)] + 0.5)


@internal
def _orders_on(policy: Policy, sku: int, night: int) -> bool:
    return not policy.quiet_nights[sku] or not policy.quiet_nights[sku] >> night % 7 & 1


@internal
def _may_order(policy: Policy, sku: int, night: int, delivery: int, following: int) -> bool:
    """A range's first order is the last that arrives in time for its first day."""
    is_in_range = following >= policy.first_day[sku] and not 0 < policy.last_day[sku] <= delivery
    return _orders_on(policy, sku, night) and is_in_range and delivery >= policy.earliest_delivery[sku]


@internal
def _has_target(policy: Policy, sku: int) -> bool:
    return policy.service_level[sku] > 0 or policy.replaces_sales[sku] or policy.is_warehouse[sku]


@internal
def _sellable(policy: Policy, demand: Demand, sku: int, delivery: int, horizon: int) -> int:
    """A shelf life that passes the days whose demand is known is taken to sell as those do."""
    known, by_delivery, sellable = horizon + AFTERWARDS_DAYS, _demand_until(demand, sku, delivery), NO_LIMIT
    if 0 < policy.last_day[sku] <= known:
        sellable = _demand_until(demand, sku, max(policy.last_day[sku], delivery)) - by_delivery
    if policy.life_days[sku]:
        days = min(policy.life_days[sku], known - delivery)
        sold = (_demand_until(demand, sku, delivery + days) - by_delivery) * (policy.life_days[sku] / days)
        sellable = int(min(sold, sellable)) if demand.rate[sku] or not policy.by_levels[sku] else sellable
    return sellable


@internal
def _timing(policy: Policy, deliveries: Deliveries, sku: int, night: int) -> tuple[int, int, int, int]:
    """For an order on that night: its delivery day, the next delivery day, its horizon and the last day for lines."""
    delivery = deliveries.next_day[np.uint64(deliveries.start[sku] + night + policy.lead_days[sku])]
    following = delivery
    while following <= delivery:
        night += 1
        if _orders_on(policy, sku, night):
            following = deliveries.next_day[np.uint64(deliveries.start[sku] + night + policy.lead_days[sku])]
    horizon = max(delivery + policy.cover_days[sku], following)
    return delivery, following, horizon, max(horizon, delivery + policy.line_days[sku])


@bare
def time_orders(policy: Policy, deliveries: Deliveries, skus: np.ndarray, nights: np.ndarray, out: np.ndarray) -> None:
    """For an order of each SKU on its night, the next delivery day and the horizon."""
    for place, sku in enumerate(skus):
        _, out[0, place], out[1, place], _ = _timing(policy, deliveries, sku, nights[place])


@bare
def advance(demand: Demand, lines: Lines, sku: int, stock: int, after: int, until: int) -> tuple[int, int]:
    """From the stock on the evening of day `after` to that of day `until`, and the sales lost on the way.

    Day -1 stands for the stock as it is now, before the sales that are not yet posted and the work date's lines.
    """
    asked_so_far, lost = _demand_until(demand, sku, after) if after >= 0 else 0, 0
    line, end = lines.first[sku], lines.first[sku + 1]
    while line < end and lines.day[line] <= after:
        line += 1
    while True:
        is_due = line < end and lines.day[line] <= until
        asked = _demand_until(demand, sku, lines.day[line] if is_due else until) - asked_so_far
        sold = min(max(stock, 0), asked)
        stock, lost, asked_so_far = stock - sold, lost + asked - sold, asked_so_far + asked
        if not is_due:
            return stock, lost
        stock += lines.quantity[line]
        line += 1


@internal
def _lines_ahead(lines: Lines, sku: int, delivery: int, last_day: int) -> tuple[int, bool, int]:
    """The sum of the lines after the delivery day, whether a receipt comes on or after it, and the next line's day."""
    change, is_supplied = 0, False
    for line in range(lines.first[sku], lines.first[sku + 1]):
        if lines.day[line] > last_day:
            return change, is_supplied, lines.day[line]
        change += lines.quantity[line] * (lines.day[line] > delivery)
        is_supplied |= lines.quantity[line] > 0 and lines.day[line] >= delivery
    return change, is_supplied, NEVER


@internal
def _rounding_tolerance(policy: Policy, demand: Demand, sku: int, days: int) -> int:
    """How much of a need may come from the rounding of daily sales alone."""
    return min(RESIDUE_PER_DAY * days, policy.multiple[sku] // 4) if demand.rate[sku] else 0


@internal
def _size(
    policy: Policy, sku: int, position: int, demand: int, urgent: int, sellable: int, residue: int, is_supplied: bool
) -> tuple[int, int, int, int, int, int, int]:
    """The steps from `wanted` to `rounded`."""
    maximum, multiple, on_top = policy.maximum[sku], policy.multiple[sku], policy.safety_stock[sku]
    point, smallest = policy.reorder_point[sku] + on_top, max(policy.least_order[sku], multiple)
    is_low = position <= point + residue
    if policy.by_levels[sku]:
        least, wanted = point, (max(maximum, point) - position) * is_low
    else:
        least = max(point, urgent + on_top)
        has_cover = policy.cover_days[sku] or policy.shares_cover[sku]
        goes_by_target = (policy.service_level[sku] and not has_cover) or policy.replaces_sales[sku]
        wanted = (least if goes_by_target else max(demand + on_top, least)) - position
    if wanted <= residue:
        return wanted, max(wanted, 0), 0, 0, 0, 0, 0
    room = max(min(maximum if maximum else NO_LIMIT, sellable) - position, 0)
    capped = min(wanted, room)
    part = capped % multiple
    to_multiple = capped - part + multiple * (part > residue and part + residue >= policy.round_up_from[sku])
    to_reorder_point = to_multiple + multiple * (position + to_multiple + residue < least)
    to_maximum = to_reorder_point if to_reorder_point <= room + residue else (room + residue) // multiple * multiple
    to_minimum = smallest * (smallest <= room + residue) if 0 < to_maximum < smallest else to_maximum
    # A pack that is too big must not keep a shelf empty, if most of it will sell. Once one is on its way, the shelf
    # gets
    # no second.
    takes_one = to_minimum == 0 and capped > residue and is_low and not is_supplied and sellable > smallest // 2
    return wanted, capped, to_multiple, to_reorder_point, to_maximum, to_minimum, smallest if takes_one else to_minimum


@internal
def _first_delivery(policy: Policy, sku: int) -> tuple[int, int, int, int, int, int, int]:
    wanted, multiple = policy.first_quantity[sku], policy.multiple[sku]
    packs = -(-wanted // multiple) * multiple
    order = max(packs, policy.least_order[sku])
    return wanted, wanted, packs, packs, packs, order, order


@bare
def find_needs(
    stock: np.ndarray,
    lines: Lines,
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    claims: StoreClaims,
    safety: np.ndarray,
    skus: np.ndarray,
    out: Steps,
) -> None:
    """Project each of `skus` to the day on which tonight's order would arrive, and size that order."""
    for sku in skus:
        delivery, following, horizon, last_day = _timing(policy, deliveries, sku, 0)
        projected, lost = advance(demand, lines, sku, stock[sku], -1, delivery)
        change, is_supplied, _ = _lines_ahead(lines, sku, delivery, last_day)
        by_delivery = _demand_until(demand, sku, delivery)
        covered = _demand_until(demand, sku, horizon) - by_delivery
        urgent = _demand_until(demand, sku, following) - by_delivery + safety[sku]
        if policy.is_warehouse[sku]:
            covered += claims.shared_cover[sku]
            urgent += min(claims.unfilled[sku] + lost, claims.most_waiting[sku])
        elif not _has_target(policy, sku):
            urgent = 0
        out.delivery_day[sku], out.next_delivery_day[sku] = delivery, following
        out.horizon[sku], out.last_line_day[sku] = horizon, last_day
        out.projected[sku], out.lost[sku], out.position[sku] = projected, lost, projected + change
        out.demand[sku], out.safety[sku], out.urgent[sku] = covered, safety[sku], urgent
        out.sellable[sku] = sellable = min(_sellable(policy, demand, sku, delivery, horizon), claims.sellable[sku])
        out.may_order[sku] = _may_order(policy, sku, 0, delivery, following)
        residue = _rounding_tolerance(policy, demand, sku, horizon)
        sized = _size(policy, sku, projected + change, covered, urgent, sellable, residue, is_supplied)
        if policy.first_quantity[sku]:
            sized = _first_delivery(policy, sku)
        out.wanted[sku], out.capped[sku], out.to_multiple[sku] = sized[0], sized[1], sized[2]
        out.to_reorder_point[sku], out.to_maximum[sku], out.to_minimum[sku] = sized[3], sized[4], sized[5]
        out.rounded[sku] = sized[6] * out.may_order[sku]


@bare
def would_order(policy: Policy, demand: Demand, steps: Steps, without: np.ndarray, out: np.ndarray) -> None:
    """Mark the SKUs that would order if this much of their receipts did not come."""
    for sku in range(len(without)):
        if without[sku] > 0:
            position, residue = (
                steps.position[sku] - without[sku],
                _rounding_tolerance(policy, demand, sku, steps.horizon[sku]),
            )
            covered, urgent, sellable = steps.demand[sku], steps.urgent[sku], steps.sellable[sku]
            out[sku] = _size(policy, sku, position, covered, urgent, sellable, residue, False)[6] > 0


@internal
def _order_on(
    lines: Lines,
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    safety: Safety,
    sku: int,
    night: int,
    stock: int,
    day: int,
    ordered_for: int,
) -> tuple[int, bool, int, int, int, int]:
    """A store's order on a later night, from its `stock` on the evening of `day`.

    `ordered_for` is the delivery day of its last order. Returns the order, whether it may be placed, its delivery day,
    the stock and the position on that day without the order, and the day of the first line that does not count yet.
    """
    delivery, following, horizon, last_day = _timing(policy, deliveries, sku, night)
    stock, _ = advance(demand, lines, sku, stock, day, delivery)
    change, is_supplied, next_line = _lines_ahead(lines, sku, delivery, last_day)
    covered = _demand_until(demand, sku, horizon) - _demand_until(demand, sku, delivery)
    residue, urgent = _rounding_tolerance(policy, demand, sku, horizon), 0
    if _has_target(policy, sku):
        urgent = _demand_until(demand, sku, following) - _demand_until(demand, sku, delivery)
        urgent += safety.by_night[safety.start[sku] + night]
    sellable, is_supplied = _sellable(policy, demand, sku, delivery, horizon), is_supplied or ordered_for == delivery
    order = _size(policy, sku, stock + change, covered, urgent, sellable, residue, is_supplied)[6]
    if policy.first_quantity[sku] and ordered_for <= delivery:
        order = _first_delivery(policy, sku)[6] if ordered_for < 0 else order * (ordered_for < delivery)
    return order, _may_order(policy, sku, night, delivery, following), delivery, stock, stock + change, next_line


@internal
def _last_quiet_night(
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    sku: int,
    night: int,
    last_night: int,
    lasts_until: int,
    next_line: int,
) -> int:
    """Pass over the nights on which a store cannot need anything, as most stores order seldom.

    `lasts_until` is the demand, counted from the work date, that its stock and lines can meet.
    """
    if _has_target(policy, sku) or policy.first_quantity[sku]:  # these may need goods whatever their stock lasts for
        return night
    lasts_until -= policy.safety_stock[sku]
    low_from = lasts_until - policy.reorder_point[sku]
    for stride in (16, 4, 1):
        while night + stride <= last_night:
            delivery, _, horizon, last_day = _timing(policy, deliveries, sku, night + stride)
            by_delivery = _demand_until(demand, sku, delivery)
            if policy.by_levels[sku]:
                may_need = by_delivery + _rounding_tolerance(policy, demand, sku, horizon) >= low_from
            else:
                may_need = by_delivery > low_from or _demand_until(demand, sku, horizon) > lasts_until
            if may_need or next_line <= last_day:
                break
            night += stride
    return night


@bare
def look_ahead(
    lines: Lines,
    demand: Demand,
    deliveries: Deliveries,
    policy: Policy,
    safety: Safety,
    tonight: Steps,
    given: np.ndarray,
    stores: np.ndarray,
    out: StoreOrders,
) -> None:
    """Play each store's own rule forward, night by night, from tonight's transfer of `given`."""
    for sku in stores:
        warehouse = policy.warehouse[sku]
        first_served, last_night = out.first_served[warehouse], out.last_night[warehouse]
        day, stock = tonight.delivery_day[sku], tonight.projected[sku] + given[sku]
        if policy.is_warehouse[sku]:  # it owes the orders that are waiting
            stock -= tonight.urgent[sku] - tonight.safety[sku] + _demand_until(demand, sku, day)
            stock += _demand_until(demand, sku, tonight.next_delivery_day[sku])
        ordered_for = day if given[sku] else -1
        out.unserved_need[sku] = _order_on(
            lines, demand, deliveries, policy, safety, sku, first_served, stock, day, ordered_for
        )[0]
        night = 0
        while night <= last_night:
            order, may_order, day, stock, position, next_line = _order_on(
                lines, demand, deliveries, policy, safety, sku, night, stock, day, ordered_for
            )
            order *= may_order
            if order:
                stock, ordered_for = stock + order, day
                out.by_night[out.start[warehouse] + night] += order
                if night >= first_served:
                    out.over_cover[sku] += order * (night <= out.last_counted[warehouse])
                elif night:
                    out.before_delivery[sku] += order
                else:
                    out.unfilled[sku] = order
            lasts_until = _demand_until(demand, sku, day) + position + order
            night = 1 + _last_quiet_night(demand, deliveries, policy, sku, night, last_night, lasts_until, next_line)


@bare
def lacking_cover(
    stock: np.ndarray, lines: Lines, demand: Demand, policy: Policy, tonight: Steps, stores: np.ndarray, out: np.ndarray
) -> None:
    """What each store lacks to last until its warehouse's horizon and keep its reorder point, in whole multiples."""
    for sku in stores:
        horizon, multiple = tonight.horizon[policy.warehouse[sku]], policy.multiple[sku]
        expected = stock[sku] + _lines_ahead(lines, sku, -1, max(horizon, tonight.last_line_day[sku]))[0]
        lacking = _demand_until(demand, sku, horizon) + policy.reorder_point[sku] + policy.safety_stock[sku] - expected
        lacking -= _rounding_tolerance(policy, demand, sku, horizon)
        lacking *= policy.first_day[sku] <= horizon + policy.lead_days[sku]
        out[sku] = -(-lacking // multiple) * multiple
