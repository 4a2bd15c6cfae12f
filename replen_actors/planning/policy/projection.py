"""The day-by-day projection of a SKU's stock, and the order that follows from it.

Days are counted from the work date, which is day 0. Quantities are integers in units of 0.00001. The compiled
functions share one file because Numba's cache only notices edits to a caller's own file.
"""

from typing import NamedTuple

import numpy as np

from replen_actors.planning.compiling import bare, internal
from replen_actors.planning.inventory.ledger_walk import NEVER

RESIDUE_PER_DAY = 2
"""Daily sales are rounded to five decimals, so each day's demand can be this many units too high."""
_NO_LIMIT = 2**62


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


class Safety(NamedTuple):
    """What a SKU with a service level holds beyond its demand until the next delivery: `by_night[start + night]`."""

    start: np.ndarray
    by_night: np.ndarray


class StoreClaims(NamedTuple):
    """By SKU, what its stores ask of it apart from their orders on later nights. It is 0 for all but warehouses."""

    unfilled: np.ndarray
    """The part of tonight's needs that it could not give."""
    most_waiting: np.ndarray
    """What they would be waiting for if it gave nothing more. Their lost sales are not owed, so this is the most."""
    shared_cover: np.ndarray
    """What they lack of the cover that they hold together with it."""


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

    It is 0 for a shelf that has no service level.
    """
    wanted: np.ndarray
    capped: np.ndarray
    to_multiple: np.ndarray
    to_reorder_point: np.ndarray
    to_maximum: np.ndarray
    rounded: np.ndarray


class StoreOrders(NamedTuple):
    """What stores will order after tonight, if their warehouse fills each order."""

    start: np.ndarray
    """By SKU, where a warehouse's nights begin in `by_night`."""
    first_served: np.ndarray
    """By SKU, the first night on which a warehouse can hand out what it buys tonight."""
    last_night: np.ndarray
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
def _timing(policy: Policy, deliveries: Deliveries, sku: int, night: int) -> tuple[int, int, int, int]:
    """For an order on that night: its delivery day, the next delivery day, its horizon and the last day for lines."""
    delivery = deliveries.next_day[np.uint64(deliveries.start[sku] + night + policy.lead_days[sku])]
    later_night = delivery + 1 - policy.lead_days[sku]
    while not _orders_on(policy, sku, later_night):
        later_night += 1
    following = deliveries.next_day[np.uint64(deliveries.start[sku] + later_night + policy.lead_days[sku])]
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
def _residue(policy: Policy, demand: Demand, sku: int, days: int) -> int:
    """How much of a need may come from the rounding of daily sales alone."""
    return min(RESIDUE_PER_DAY * days, policy.multiple[sku] // 4) if demand.rate[sku] else 0


@internal
def _size(
    policy: Policy, sku: int, position: int, demand: int, urgent: int, residue: int, is_supplied: bool
) -> tuple[int, int, int, int, int, int]:
    """The steps from `wanted` to `rounded`."""
    point, maximum, multiple = policy.reorder_point[sku], policy.maximum[sku], policy.multiple[sku]
    is_low = position <= point + residue
    if policy.by_levels[sku]:
        least, wanted = point, (max(maximum, point) - position) * is_low
    else:
        least = max(point, urgent)
        is_by_service_alone = policy.service_level[sku] and not policy.cover_days[sku] and not policy.shares_cover[sku]
        wanted = (least if is_by_service_alone else max(demand, least)) - position
    if wanted <= residue:
        return wanted, max(wanted, 0), 0, 0, 0, 0
    room = max(maximum - position, 0) if maximum else _NO_LIMIT
    capped = min(wanted, room)
    part = capped % multiple
    to_multiple = capped - part + multiple * (part > residue and part + residue >= policy.round_up_from[sku])
    to_reorder_point = to_multiple + multiple * (position + to_multiple + residue < least)
    to_maximum = to_reorder_point if to_reorder_point <= room + residue else (room + residue) // multiple * multiple
    # A pack that is too big must not keep a shelf empty. Once one is on its way, the shelf gets no second.
    takes_one = to_maximum == 0 and capped > residue and is_low and not is_supplied
    return wanted, capped, to_multiple, to_reorder_point, to_maximum, multiple if takes_one else to_maximum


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
        elif not policy.service_level[sku]:
            urgent = 0
        out.delivery_day[sku], out.next_delivery_day[sku] = delivery, following
        out.horizon[sku], out.last_line_day[sku] = horizon, last_day
        out.projected[sku], out.lost[sku], out.position[sku] = projected, lost, projected + change
        out.demand[sku], out.safety[sku], out.urgent[sku] = covered, safety[sku], urgent
        sized = _size(
            policy, sku, projected + change, covered, urgent, _residue(policy, demand, sku, horizon), is_supplied
        )
        out.wanted[sku], out.capped[sku], out.to_multiple[sku] = sized[0], sized[1], sized[2]
        out.to_reorder_point[sku], out.to_maximum[sku] = sized[3], sized[4]
        out.rounded[sku] = sized[5] * _orders_on(policy, sku, 0)


@bare
def would_order(policy: Policy, demand: Demand, steps: Steps, without: np.ndarray, out: np.ndarray) -> None:
    """Mark the SKUs that would order if this much of their receipts did not come."""
    for sku in range(len(without)):
        if without[sku] > 0:
            position, residue = steps.position[sku] - without[sku], _residue(policy, demand, sku, steps.horizon[sku])
            out[sku] = _size(policy, sku, position, steps.demand[sku], steps.urgent[sku], residue, False)[5] > 0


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
) -> tuple[int, int, int, int, int]:
    """A store's order on a later night, from its `stock` on the evening of `day`.

    `ordered_for` is the delivery day of its last order. Returns the order, its delivery day, the stock and the position
    on that day without the order, and the day of the first line that does not count yet.
    """
    delivery, following, horizon, last_day = _timing(policy, deliveries, sku, night)
    stock, _ = advance(demand, lines, sku, stock, day, delivery)
    change, is_supplied, next_line = _lines_ahead(lines, sku, delivery, last_day)
    covered = _demand_until(demand, sku, horizon) - _demand_until(demand, sku, delivery)
    residue, urgent = _residue(policy, demand, sku, horizon), 0
    if policy.service_level[sku]:
        urgent = _demand_until(demand, sku, following) - _demand_until(demand, sku, delivery)
        urgent += safety.by_night[safety.start[sku] + night]
    order = _size(policy, sku, stock + change, covered, urgent, residue, is_supplied or ordered_for == delivery)[5]
    return order, delivery, stock, stock + change, next_line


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
    if policy.service_level[sku]:  # its safety stock changes from night to night
        return night
    low_from = lasts_until - policy.reorder_point[sku]
    for stride in (16, 4, 1):
        while night + stride <= last_night:
            delivery, _, horizon, last_day = _timing(policy, deliveries, sku, night + stride)
            by_delivery = _demand_until(demand, sku, delivery)
            if policy.by_levels[sku]:
                may_need = by_delivery + _residue(policy, demand, sku, horizon) >= low_from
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
        ordered_for = day if given[sku] else -1
        out.unserved_need[sku] = _order_on(
            lines, demand, deliveries, policy, safety, sku, first_served, stock, day, ordered_for
        )[0]
        night = 0
        while night <= last_night:
            order, day, stock, position, next_line = _order_on(
                lines, demand, deliveries, policy, safety, sku, night, stock, day, ordered_for
            )
            order *= _orders_on(policy, sku, night)
            if order:
                stock, ordered_for = stock + order, day
                out.by_night[out.start[warehouse] + night] += order
                if night >= first_served:
                    out.over_cover[sku] += order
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
        lacking = _demand_until(demand, sku, horizon) + policy.reorder_point[sku] - expected
        lacking -= _residue(policy, demand, sku, horizon)
        out[sku] = -(-lacking // multiple) * multiple
