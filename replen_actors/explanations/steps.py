"""Each step from one SKU's stock to its proposal, read from the arrays that `plan_orders` worked with."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from replen_actors.base.weekdays import format_weekdays, weekday_of
from replen_actors.explanations.forecast import in_range
from replen_actors.explanations.order_days import next_order_night, order_nights, why_not_tonight
from replen_actors.explanations.records import (
    ExplainedSafety,
    OrderSteps,
    ProjectedDays,
    ReplacedSales,
    StoreList,
    SuppliedStores,
    SupplyingWarehouse,
    TableRow,
    WhyNoOrder,
)
from replen_actors.explanations.values import MAX_LISTED, iso, units
from replen_actors.explanations.vendor_minimum import vendor_minimum
from replen_actors.planning.assortment import SKIPS
from replen_actors.planning.guards.holds import HOLDS, NOT_HELD
from replen_actors.planning.methods import all_methods
from replen_actors.planning.network.sharing import days_of_supply
from replen_actors.planning.network.tiers import gathered
from replen_actors.planning.network.warehouses import coming_orders
from replen_actors.planning.policy.ordering import claimants_of
from replen_actors.planning.policy.projection import NO_LIMIT, Demand, advance
from replen_actors.planning.policy.reasons import left_out_as_far, would_need
from replen_actors.planning.policy.safety import demand_until, high_demand
from replen_actors.planning.workings import Workings
from replen_actors.settings.calculation import CALCULATION_TYPES

_DAY_BY_DAY = 14
"""A longer projection is shown in stretches, each of which ends on a day with lines."""


def why_none(work: Workings, sku: int) -> WhyNoOrder | None:
    """Why the SKU orders nothing, or None if it has a need."""
    terms = work.terms
    if work.chosen.skip[sku] >= 0:
        return WhyNoOrder.SKIPPED
    if not _location(work, sku):
        return WhyNoOrder.BLANK_LOCATION
    if work.chosen.has_left_range[sku]:
        return WhyNoOrder.AFTER_RANGE
    if terms.is_blocked[sku]:
        return WhyNoOrder.BLOCK_TRANSFER if terms.is_transfer[sku] else WhyNoOrder.BLOCK_PURCHASE
    if terms.is_purchasing_blocked[sku]:
        return WhyNoOrder.PURCHASING_BLOCKED
    if terms.lacks_cover[sku]:
        return WhyNoOrder.NO_COVER
    orders = work.orders
    if orders.need[sku]:
        return None
    if terms.lacks_value[sku]:
        return WhyNoOrder.NO_LEVELS if terms.policy.by_levels[sku] else WhyNoOrder.NO_ESTIMATE
    if obstacle := why_not_tonight(work, sku):
        return obstacle
    arriving, _ = _due(work, sku, orders.steps.delivery_day[sku] - 1, orders.steps.last_line_day[sku])
    is_ordered = (
        orders.steps.wanted[sku] <= 0
        and would_need(terms, orders, arriving * (np.arange(len(orders.need)) == sku))[sku]
    )
    return WhyNoOrder.ALREADY_ORDERED if is_ordered else WhyNoOrder.NO_NEED


def steps(work: Workings, sku: int, row: TableRow | None) -> OrderSteps | None:
    """`row` is the SKU's published proposal."""
    policy = work.terms.policy
    if not policy.can_order[sku]:
        return None
    orders, outlook, figures = work.orders, work.outlook, work.orders.steps
    delivery, horizon, last_line_day = figures.delivery_day[sku], figures.horizon[sku], figures.last_line_day[sku]
    receipts, issues = _due(work, sku, delivery, last_line_day)
    open_days_until = outlook.open_days.curve[outlook.open_days.start[sku] :]
    is_open = np.diff(open_days_until[delivery : horizon + 1])
    nights, minimum = order_nights(work, sku), vendor_minimum(work, sku, row)
    quantity = units(orders.quantity[sku])
    if minimum:
        quantity = 0 if minimum["outcome"] == "waits" else round(quantity + minimum["pulled_forward"], 5)
    next_night = None if quantity else next_order_night(work, sku)
    life, days_left = int(work.terms.life_days[sku]), work.terms.days_left[sku]
    is_limited = figures.sellable[sku] < NO_LIMIT
    sells_until = min(delivery + life if life else NO_LIMIT, days_left or NO_LIMIT)
    if policy.is_warehouse[sku]:  # only its shelves' range limits it
        sells_until = gathered(np.maximum, policy.last_day, policy.warehouse, policy.tier)[sku]
    return {
        "method": CALCULATION_TYPES[work.terms.method[sku]],
        "by_levels": bool(policy.by_levels[sku]),
        "needs_one_of": list(all_methods()[work.terms.method[sku]].needs_one_of),
        "is_cross_dock": bool(policy.is_cross_dock[sku]),
        "lead_days": int(policy.lead_days[sku]),
        "cover_days": int(policy.cover_days[sku]),
        "overdue_days": work.rules.overdue_days,
        "order_weekdays": format_weekdays(sum(1 << weekday_of(work.rules.work_day + night) for night in nights)),
        "why_not_tonight": why_not_tonight(work, sku),
        "next_order_day": _date(work, next_night) if next_night else None,
        "range_from": _date(work, policy.first_day[sku]) if policy.first_day[sku] else None,
        "range_to": _date(work, days_left) if days_left else None,
        "shelf_life_days": life or None,
        "is_delivery_put_off": bool(delivery > policy.lead_days[sku]),
        "delivery_day": _date(work, delivery),
        "next_delivery_day": _date(work, figures.next_delivery_day[sku]),
        "horizon": _date(work, horizon),
        "last_line_day": _date(work, last_line_day),
        "open_days": int(is_open.sum()),
        "days_outside_range": int(is_open[~in_range(work, sku, np.arange(delivery, horizon) + 1)].sum()),
        "daily_sales": units(work.daily_sales[sku]),
        "effective_inventory": units(work.figures["effective_inventory"][sku]),
        "below_zero": units(min(work.figures["inventory"][sku], 0)),
        "overdue": units(outlook.overdue[sku]),
        "too_far": units(left_out_as_far(outlook, orders)[sku]),
        "posted_later": units(outlook.posted_later[sku]),
        "stock": units(outlook.stock[sku] + np.subtract(*_due(work, sku, -1, last_line_day))),
        "on_hand": units(outlook.stock[sku]),
        "sent": units(orders.sent[sku]),
        "later_receipts": units(receipts),
        "later_issues": units(issues),
        "later_expired": units(_expired(work, sku, delivery, last_line_day)),
        "own_sales": units(_demand_between(outlook.demand, sku, delivery, horizon)),
        "until_next_delivery": units(_until_next_delivery(work, sku)),
        "safety": _safety(work, sku),
        "replaced": _replaced(work, sku) if policy.replaces_sales[sku] else None,
        "first_quantity": units(policy.first_quantity[sku]),
        "kept_on_top": units(policy.safety_stock[sku]),
        "reorder_point": units(policy.reorder_point[sku]),
        "maximum": units(policy.maximum[sku]),
        "sellable": units(figures.sellable[sku]) if is_limited else None,
        "sells_until": _date(work, sells_until) if is_limited else None,
        "least_order": units(policy.least_order[sku]),
        "multiple": units(policy.multiple[sku]),
        "round_up_from": units(policy.round_up_from[sku]),
        "projected": units(figures.projected[sku]),
        "lost": units(figures.lost[sku]),
        "position": units(figures.position[sku]),
        "demand": units(figures.demand[sku]),
        "urgent": units(figures.urgent[sku]),
        "wanted": units(figures.wanted[sku]),
        "capped": units(figures.capped[sku]),
        "to_multiple": units(figures.to_multiple[sku]),
        "to_reorder_point": units(figures.to_reorder_point[sku]),
        "to_maximum": units(figures.to_maximum[sku]),
        "to_minimum": units(figures.to_minimum[sku]),
        "rounded": units(figures.rounded[sku]),
        "need": units(orders.need[sku]),
        "held": None if work.held.why[sku] == NOT_HELD else HOLDS[work.held.why[sku]],
        "vendor_minimum": minimum,
        "quantity": quantity,
        "projection": list(_projection(work, sku)),
        "warehouse": _warehouse(work, sku) if policy.warehouse[sku] >= 0 else None,
        "stores": _stores(work, sku) if policy.is_warehouse[sku] else None,
    }


def _replaced(work: Workings, sku: int) -> ReplacedSales:
    return {
        "since": iso(work.terms.last_order_day[sku]),
        "sold": units(work.terms.policy.unreplaced[sku]),
        "on_order": units(_due(work, sku, -1, work.orders.steps.last_line_day[sku])[0]),
    }


def _until_next_delivery(work: Workings, sku: int) -> int:
    figures = work.orders.steps
    return _demand_between(work.orders.warehouse_demand, sku, figures.delivery_day[sku], figures.next_delivery_day[sku])


def _safety(work: Workings, sku: int) -> ExplainedSafety | None:
    policy, orders, figures, own = work.terms.policy, work.orders, work.orders.safety, [sku]
    if not policy.service_level[sku]:
        return None
    is_shelf = not policy.is_warehouse[sku]
    projected = _demand_between(orders.warehouse_demand, sku, -1, orders.steps.next_delivery_day[sku])
    mean, variance, unit = figures.mean[own], figures.deviation[own] ** 2.0, figures.multiple[own]
    is_one = is_shelf and figures.high[sku] == figures.multiple[sku]
    return {
        "service_level_percent": units(policy.service_level[sku]),
        "mean": units(figures.mean[sku]),
        "deviation": units(figures.deviation[sku]),
        "high": units(figures.high[sku]),
        "keeps_one": bool(is_one and not high_demand(mean, variance, unit, policy.service_level[own])[0]),
        "limit": units(figures.limit[sku]),
        "multiple": units(figures.multiple[sku]),
        "rounded": units(figures.rounded[sku]),
        "projected_demand": units(projected - orders.steps.lost[sku] * is_shelf),
        "stock": units(figures.stock[sku]),
    }


def _location(work: Workings, sku: int) -> str:
    return str(work.chosen.skus["location_code"][int(sku)].as_py())


def _date(work: Workings, day: int) -> str:
    """Planning counts days from the work date, which is day 0."""
    return iso(work.rules.work_day + day)


def _demand_between(demand: Demand, sku: int, after: int, until: int) -> int:
    """The demand from the evening of one day to that of another."""
    first, last = demand_until(demand, np.array([sku, sku]), np.maximum([after, until], 0)).tolist()
    return last - first * (after >= 0)


def _due(work: Workings, sku: int, after: int, until: int) -> tuple[int, int]:
    """The receipts and the issues from the evening of one day to that of another. What expires is no issue."""
    lines = work.outlook.lines
    own = slice(lines.first[sku], lines.first[sku + 1])
    due = lines.quantity[own][(after < lines.day[own]) & (lines.day[own] <= until)]
    return int(due[due > 0].sum()), -int(due[due < 0].sum()) - _expired(work, sku, after, until)


def _expired(work: Workings, sku: int, after: int, until: int) -> int:
    waste = work.outlook.waste
    return int(waste.quantity[(waste.sku == sku) & (after < waste.day) & (waste.day <= until)].sum())


def _projection(work: Workings, sku: int) -> Iterator[ProjectedDays]:
    lines, demand, delivery = work.outlook.lines, work.orders.warehouse_demand, work.orders.steps.delivery_day[sku]
    with_lines = lines.day[lines.first[sku] : lines.first[sku + 1]].tolist()
    is_daily = delivery <= _DAY_BY_DAY and _demand_between(demand, sku, 0, delivery) > 0
    ends = {*(range(1, delivery + 1) if is_daily or not delivery else [delivery]), *with_lines}
    if _demand_between(demand, sku, -1, 0):  # the days that are not posted yet get a row of their own
        ends.add(0)
    stock = int(work.outlook.stock[sku] - work.orders.sent[sku])
    for after, until in pairwise([-1, *sorted(int(day) for day in ends if day <= delivery)]):
        stock, lost = advance(demand, lines, sku, stock, after, until)
        sales, (receipts, issues) = (
            _demand_between(work.outlook.demand, sku, after, until),
            _due(work, sku, after, until),
        )
        yield {
            "from": _date(work, min(max(after + 1, 1), until)),
            "to": _date(work, until),
            "sales": units(sales),
            "store_orders": units(_demand_between(demand, sku, after, until) - sales),
            "lost": units(lost),
            "receipts": units(receipts),
            "issues": units(issues),
            "expired": units(_expired(work, sku, after, until)),
            "stock": units(stock),
        }


def _listed(work: Workings, stores: np.ndarray, columns: dict[str, np.ndarray]) -> StoreList:
    """These `columns` for the first `MAX_LISTED` of the `stores`, summed for the rest, and summed for all."""
    shown, rest = np.split(stores, [MAX_LISTED])
    return {
        "listed": [
            {"location_code": _location(work, store)} | {name: units(each[store]) for name, each in columns.items()}
            for store in shown
        ],
        "more_stores": len(rest),
        "more": {name: units(each[rest].sum()) for name, each in columns.items()},
        "together": {name: units(each[stores].sum()) for name, each in columns.items()},
    }


def _warehouse(work: Workings, store: int) -> SupplyingWarehouse:
    """What this store's warehouse can give, and if that is too little, how it is shared."""
    orders, policy = work.orders, work.terms.policy
    sku, skip = policy.warehouse[store], work.chosen.skip[policy.warehouse[store]]
    shares, expired = None, _expired(work, sku, -1, orders.steps.last_line_day[sku])
    is_short = orders.asked[sku] > orders.can_give[sku] and not policy.is_cross_dock[sku]
    if orders.need[store] and work.held.why[store] == NOT_HELD and is_short:
        claimants = claimants_of(work.outlook.lines, orders.steps, policy)
        stores = np.flatnonzero((policy.warehouse == sku) & (orders.need > 0) & (work.held.why == NOT_HELD))
        stores = stores[np.lexsort((-orders.quantity[stores], stores != store))]
        columns = {"projected": claimants.projected, "later_lines": orders.steps.position - claimants.projected}
        columns |= {"daily_demand": np.rint(claimants.daily_demand), "multiple": policy.multiple}
        shares = _listed(work, stores, columns | {"need": orders.need, "quantity": orders.quantity})
        for row, each in zip(shares["listed"], stores.tolist(), strict=False):
            for name, given in (("lasts_days", 0), ("then_lasts_days", int(orders.quantity[each]))):
                days = days_of_supply(claimants, each, given)
                row[name] = days if orders.steps.demand[each] or days == 0 else None
    return {
        "location_code": _location(work, sku),
        "skipped": SKIPS[skip] if skip >= 0 else None,
        "inventory": units(work.figures["inventory"][sku]),
        "is_cross_dock": bool(policy.is_cross_dock[sku]),
        "promised": units(orders.promised[sku] - expired),
        "expired": units(expired),
        "can_give": units(orders.can_give[sku]),
        "asked": units(orders.asked[sku]),
        "shares": shares,
    }


def _stores(work: Workings, sku: int) -> SuppliedStores:
    """What a warehouse's stores ask of it. Those that ask most come first."""
    orders, policy, ahead = work.orders, work.terms.policy, work.orders.store_orders
    stores = np.flatnonzero((policy.warehouse == sku) & policy.can_order & (work.held.why == NOT_HELD))
    behind = gathered(np.add, work.daily_sales * policy.can_order, policy.warehouse, policy.tier)
    columns = {"daily_sales": behind, "need": orders.need, "quantity": orders.quantity}
    if policy.shares_cover[sku]:
        horizon, ranking = orders.steps.horizon[sku], orders.lacking_cover
        sales, stock = np.zeros((2, len(ranking)), np.int64)
        for store in stores.tolist():
            last_day = max(horizon, orders.steps.last_line_day[store])
            sales[store] = _demand_between(orders.warehouse_demand, store, -1, horizon)
            stock[store] = work.outlook.stock[store] + np.subtract(*_due(work, store, -1, last_day))
            stock[store] -= orders.sent[store] + _expired(work, store, -1, last_day)
        columns |= {"sales": sales, "reorder_point": policy.reorder_point + policy.safety_stock, "stock": stock}
        columns |= {"multiple": policy.multiple, "coming_orders": coming_orders(ahead), "adds": ranking}
    else:
        ranking = ahead.over_cover
        columns |= {"before_delivery": ahead.before_delivery, "adds": ranking, "unserved_need": ahead.unserved_need}
    return {
        **_listed(work, stores[np.argsort(-ranking[stores], kind="stable")], columns),
        "shares_cover": bool(policy.shares_cover[sku]),
        "first_served": _date(work, ahead.first_served[sku]),
        "first_orders": units(ahead.by_night[ahead.start[sku] + ahead.first_served[sku]]),
        "unfilled": units(orders.claims.unfilled[sku]),
        "most_waiting": units(orders.claims.most_waiting[sku]),
        "until_next_delivery": units(_until_next_delivery(work, sku)),
    }
