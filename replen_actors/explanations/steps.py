"""Each step from one SKU's stock to its proposal, read from the arrays that `plan_orders` worked with."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from replen_actors.base.weekdays import format_weekdays, weekday_of
from replen_actors.explanations.records import (
    ExplainedSafety,
    OrderSteps,
    ProjectedDays,
    StoreList,
    SuppliedStores,
    SupplyingWarehouse,
    WhyNoOrder,
)
from replen_actors.explanations.values import MAX_LISTED, iso, units
from replen_actors.planning.assortment import SKIPS
from replen_actors.planning.guards.holds import HOLDS, NOT_HELD
from replen_actors.planning.network.sharing import days_of_supply
from replen_actors.planning.network.warehouses import coming_orders
from replen_actors.planning.policy.ordering import claimants_of
from replen_actors.planning.policy.projection import Demand, advance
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
    if _order_nights(work, sku)[0]:
        return WhyNoOrder.NOT_ORDER_DAY
    arriving, _ = _due(work, sku, orders.steps.delivery_day[sku] - 1, orders.steps.last_line_day[sku])
    is_ordered = (
        orders.steps.wanted[sku] <= 0
        and would_need(terms, orders, arriving * (np.arange(len(orders.need)) == sku))[sku]
    )
    return WhyNoOrder.ALREADY_ORDERED if is_ordered else WhyNoOrder.NO_NEED


def steps(work: Workings, sku: int) -> OrderSteps | None:
    policy = work.terms.policy
    if not policy.can_order[sku]:
        return None
    orders, outlook, figures = work.orders, work.outlook, work.orders.steps
    delivery, horizon, last_line_day = figures.delivery_day[sku], figures.horizon[sku], figures.last_line_day[sku]
    receipts, issues = _due(work, sku, delivery, last_line_day)
    open_days_until = outlook.open_days.curve[outlook.open_days.start[sku] :]
    nights = _order_nights(work, sku)
    return {
        "method": CALCULATION_TYPES[work.terms.method[sku]],
        "lead_days": int(policy.lead_days[sku]),
        "cover_days": int(policy.cover_days[sku]),
        "overdue_days": work.rules.overdue_days,
        "order_weekdays": format_weekdays(sum(1 << weekday_of(work.rules.work_day + night) for night in nights)),
        "next_order_day": _date(work, nights[0]) if nights[0] else None,
        "is_delivery_put_off": bool(delivery > policy.lead_days[sku]),
        "delivery_day": _date(work, delivery),
        "next_delivery_day": _date(work, figures.next_delivery_day[sku]),
        "horizon": _date(work, horizon),
        "last_line_day": _date(work, last_line_day),
        "open_days": int(open_days_until[horizon] - open_days_until[delivery]),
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
        "own_sales": units(_demand_between(outlook.demand, sku, delivery, horizon)),
        "until_next_delivery": units(_until_next_delivery(work, sku)),
        "safety": _safety(work, sku),
        "reorder_point": units(policy.reorder_point[sku]),
        "maximum": units(policy.maximum[sku]),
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
        "rounded": units(figures.rounded[sku]),
        "need": units(orders.need[sku]),
        "held": None if work.held.why[sku] == NOT_HELD else HOLDS[work.held.why[sku]],
        "quantity": units(orders.quantity[sku]),
        "projection": list(_projection(work, sku)),
        "warehouse": _warehouse(work, sku) if policy.warehouse[sku] >= 0 else None,
        "stores": _stores(work, sku) if policy.is_warehouse[sku] else None,
    }


def _order_nights(work: Workings, sku: int) -> list[int]:
    """Those of the next seven nights on which the SKU orders. Tonight is 0."""
    return [night for night in range(7) if not work.terms.policy.quiet_nights[sku] >> night & 1]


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
    """The receipts and the issues from the evening of one day to that of another."""
    lines = work.outlook.lines
    own = slice(lines.first[sku], lines.first[sku + 1])
    due = lines.quantity[own][(after < lines.day[own]) & (lines.day[own] <= until)]
    return int(due[due > 0].sum()), -int(due[due < 0].sum())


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
    shares = None
    if orders.need[store] and work.held.why[store] == NOT_HELD and orders.asked[sku] > orders.can_give[sku]:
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
        "promised": units(orders.promised[sku]),
        "can_give": units(orders.can_give[sku]),
        "asked": units(orders.asked[sku]),
        "shares": shares,
    }


def _stores(work: Workings, sku: int) -> SuppliedStores:
    """What a warehouse's stores ask of it. Those that ask most come first."""
    orders, policy, ahead = work.orders, work.terms.policy, work.orders.store_orders
    stores = np.flatnonzero((policy.warehouse == sku) & policy.can_order & (work.held.why == NOT_HELD))
    columns = {"daily_sales": work.daily_sales, "need": orders.need, "quantity": orders.quantity}
    if policy.shares_cover[sku]:
        horizon, ranking = orders.steps.horizon[sku], orders.lacking_cover
        sales, stock = np.zeros((2, len(ranking)), np.int64)
        for store in stores.tolist():
            last_day = max(horizon, orders.steps.last_line_day[store])
            sales[store] = _demand_between(work.outlook.demand, store, -1, horizon)
            stock[store] = work.outlook.stock[store] + np.subtract(*_due(work, store, -1, last_day))
        columns |= {"sales": sales, "reorder_point": policy.reorder_point, "stock": stock}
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
