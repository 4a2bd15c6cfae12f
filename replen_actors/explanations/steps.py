"""Each step from one SKU's stock to its proposal, read from the arrays that `plan_orders` worked with."""

from itertools import pairwise

import numpy as np

from replen_actors.explanations.values import MAX_LISTED, Data, iso, units
from replen_actors.planning.assortment import SKIPS
from replen_actors.planning.network.sharing import days_of_supply
from replen_actors.planning.policy.ordering import claimants_of, coming_orders
from replen_actors.planning.policy.projection import Demand, advance
from replen_actors.planning.policy.reasons import left_out_as_far, would_need
from replen_actors.planning.workings import Workings
from replen_actors.settings.calculation import CALCULATION_TYPES

_DAY_BY_DAY = 14
"""A longer projection is shown in stretches, each of which ends on a day with lines."""


def why_none(work: Workings, sku: int) -> str | None:
    """Why there is nothing to order."""
    terms = work.terms
    if work.chosen.skip[sku] >= 0:
        return "skipped"
    if not _location(work, sku):
        return "blank_location"
    if terms.is_blocked[sku]:
        return "block_transfer" if terms.is_transfer[sku] else "block_purchase"
    if terms.is_purchasing_blocked[sku]:
        return "purchasing_blocked"
    if terms.lacks_cover[sku]:
        return "no_cover"
    orders = work.orders
    if orders.need[sku]:
        return None
    if terms.lacks_value[sku]:
        return "no_levels" if terms.policy.by_levels[sku] else "no_estimate"
    arriving, _ = _due(work, sku, orders.steps.delivery_day[sku] - 1, orders.steps.last_line_day[sku])
    is_ordered = (
        orders.steps.wanted[sku] <= 0
        and would_need(terms, orders, arriving * (np.arange(len(orders.need)) == sku))[sku]
    )
    return "already_ordered" if is_ordered else "no_need"


def steps(work: Workings, sku: int) -> Data | None:
    policy = work.terms.policy
    if not policy.can_order[sku]:
        return None
    orders, outlook = work.orders, work.outlook
    figures = {name: int(values[sku]) for name, values in orders.steps._asdict().items()}
    days = {name: figures.pop(name) for name in ("delivery_day", "next_delivery_day", "horizon", "last_line_day")}
    receipts, issues = _due(work, sku, days["delivery_day"], days["last_line_day"])
    own_sales = _asked(outlook.demand, sku, days["delivery_day"], days["horizon"])
    quantities = {
        "daily_sales": work.daily_sales[sku],
        "effective_inventory": work.figures["effective_inventory"][sku],
        "below_zero": min(work.figures["inventory"][sku], 0),
        "overdue": outlook.overdue[sku],
        "too_far": left_out_as_far(outlook, orders)[sku],
        "posted_later": outlook.posted_later[sku],
        "stock": outlook.stock[sku] + np.subtract(*_due(work, sku, -1, days["last_line_day"])),
        "on_hand": outlook.stock[sku],
        "sent": orders.sent[sku],
        "later_receipts": receipts,
        "later_issues": issues,
        "own_sales": own_sales,
        **{name: getattr(policy, name)[sku] for name in ("reorder_point", "maximum", "multiple", "round_up_from")},
        **figures,
        "need": orders.need[sku],
        "quantity": orders.quantity[sku],
    }
    return {
        "method": CALCULATION_TYPES[work.terms.method[sku]],
        "lead_days": int(policy.lead_days[sku]),
        "cover_days": int(policy.cover_days[sku]),
        "overdue_days": work.rules.overdue_days,
        **{name: _date(work, day) for name, day in days.items()},
        "open_days": _open_days(work, sku, days["delivery_day"], days["horizon"]),
        **{name: units(value) for name, value in quantities.items()},
        "projection": _projection(work, sku),
        "warehouse": _warehouse(work, sku) if policy.warehouse[sku] >= 0 else None,
        "stores": _stores(work, sku) if policy.is_warehouse[sku] else None,
    }


def _location(work: Workings, sku: int) -> str:
    return str(work.chosen.skus["location_code"][int(sku)].as_py())


def _date(work: Workings, day: int) -> str:
    return iso(work.rules.work_day + day)


def _asked(demand: Demand, sku: int, after: int, until: int) -> int:
    """The demand from the evening of one day to that of another."""
    first, last = (
        int(demand.rate[sku] * demand.curve[demand.start[sku] + max(day, 0)] + 0.5) for day in (after, until)
    )
    return last - first


def _open_days(work: Workings, sku: int, after: int, until: int) -> int:
    curve = work.outlook.demand.curve[work.outlook.demand.start[sku] :]
    return int(curve[until] - curve[after])


def _due(work: Workings, sku: int, after: int, until: int) -> tuple[int, int]:
    """The receipts and the issues from the evening of one day to that of another."""
    lines = work.outlook.lines
    own = slice(lines.first[sku], lines.first[sku + 1])
    due = lines.quantity[own][(after < lines.day[own]) & (lines.day[own] <= until)]
    return int(due[due > 0].sum()), -int(due[due < 0].sum())


def _projection(work: Workings, sku: int) -> list[Data]:
    lines, demand, delivery = work.outlook.lines, work.orders.warehouse_demand, work.orders.steps.delivery_day[sku]
    with_lines = lines.day[lines.first[sku] : lines.first[sku + 1]].tolist()
    is_daily = delivery <= _DAY_BY_DAY and _asked(demand, sku, 0, delivery) > 0
    ends = {*(range(1, delivery + 1) if is_daily or not delivery else [delivery]), *with_lines}
    stock, rows = int(work.outlook.stock[sku] - work.orders.sent[sku]), []
    for after, until in pairwise([-1, *sorted(int(day) for day in ends if day <= delivery)]):
        stock, lost = advance(demand, lines, sku, stock, after, until)
        sales, (receipts, issues) = _asked(work.outlook.demand, sku, after, until), _due(work, sku, after, until)
        quantities = {"sales": sales, "store_orders": _asked(demand, sku, after, until) - sales, "lost": lost}
        quantities |= {"receipts": receipts, "issues": issues, "stock": stock}
        span = {"from": _date(work, min(max(after + 1, 1), until)), "to": _date(work, until)}
        rows.append(span | {name: units(value) for name, value in quantities.items()})
    return rows


def _listed(work: Workings, stores: np.ndarray, columns: dict[str, np.ndarray]) -> Data:
    """The first of these stores, and the sums of the rest and of all."""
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


def _warehouse(work: Workings, store: int) -> Data:
    """What this store's warehouse can give, and if that is too little, how it is shared."""
    orders, policy = work.orders, work.terms.policy
    sku, skip = policy.warehouse[store], work.chosen.skip[policy.warehouse[store]]
    told: Data = {
        "location_code": _location(work, sku),
        "skipped": SKIPS[skip] if skip >= 0 else None,
        "inventory": units(work.figures["inventory"][sku]),
        **{name: units(getattr(orders, name)[sku]) for name in ("promised", "can_give", "asked")},
        "shares": None,
    }
    if orders.need[store] and orders.asked[sku] > orders.can_give[sku]:
        claimants = claimants_of(work.outlook.lines, orders.steps, policy)
        stores = np.flatnonzero((policy.warehouse == sku) & (orders.need > 0))
        stores = stores[np.lexsort((-orders.quantity[stores], stores != store))]
        columns = {"projected": claimants.projected, "later_lines": orders.steps.position - claimants.projected}
        columns |= {"daily_demand": np.rint(claimants.daily_demand), "multiple": policy.multiple}
        told["shares"] = shares = _listed(work, stores, columns | {"need": orders.need, "quantity": orders.quantity})
        for row, each in zip(shares["listed"], stores.tolist(), strict=False):
            for name, given in (("lasts_days", 0), ("then_lasts_days", int(orders.quantity[each]))):
                days = days_of_supply(claimants, each, given)
                row[name] = days if orders.steps.demand[each] or days == 0 else None
    return told


def _stores(work: Workings, sku: int) -> Data:
    """What a warehouse's stores ask of it. Those that ask most come first."""
    orders, policy, ahead = work.orders, work.terms.policy, work.orders.store_orders
    stores = np.flatnonzero((policy.warehouse == sku) & policy.can_order)
    columns = {"daily_sales": work.daily_sales, "need": orders.need, "quantity": orders.quantity}
    if policy.shares_cover[sku]:
        horizon, ranking = orders.steps.horizon[sku], orders.lacking_cover
        sales, stock = np.zeros((2, len(ranking)), np.int64)
        for store in stores.tolist():
            last_day = max(horizon, orders.steps.last_line_day[store])
            sales[store] = _asked(work.outlook.demand, store, 0, horizon)
            stock[store] = work.outlook.stock[store] + np.subtract(*_due(work, store, -1, last_day))
        columns |= {"sales": sales, "reorder_point": policy.reorder_point, "stock": stock}
        columns |= {"multiple": policy.multiple, "coming_orders": coming_orders(ahead), "adds": ranking}
    else:
        ranking = ahead.over_cover
        columns |= {"before_delivery": ahead.before_delivery, "adds": ranking, "unserved_need": ahead.unserved_need}
    delivery, following = orders.steps.delivery_day[sku], orders.steps.next_delivery_day[sku]
    return _listed(work, stores[np.argsort(-ranking[stores], kind="stable")], columns) | {
        "shares_cover": bool(policy.shares_cover[sku]),
        "first_served": _date(work, ahead.first_served[sku]),
        "first_orders": units(ahead.by_night[ahead.start[sku] + ahead.first_served[sku]]),
        "unfilled": units(orders.claims.unfilled[sku]),
        "most_waiting": units(orders.claims.most_waiting[sku]),
        "until_next_delivery": units(_asked(orders.warehouse_demand, sku, delivery, following)),
    }
