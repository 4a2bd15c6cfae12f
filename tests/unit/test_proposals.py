"""Proposals from `calculate()`: what holds on random chains, and cases with literal answers."""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import pytest

import replen_actors
from replen_actors import InputError
from tests.reference.figures import KEY, reference
from tests.support.chains import ordering_chain, to_arrow

TODAY = date(2026, 9, 18)


def product(tables, settings, work_date):
    inputs = {name: to_arrow(rows) for name, rows in tables.items() if rows}
    return replen_actors.calculate(work_date=work_date, settings=settings, **inputs).arrow["proposals"].to_pylist()


def as_open_lines(tables, proposals):
    purchases, transfers = list(tables.get("purchase_lines", [])), list(tables.get("transfer_lines", []))
    for row in (row for row in proposals if row["quantity"]):
        line = {name: row[name] for name in KEY} | {"outstanding_qty_base": row["quantity"]}
        if row["kind"] == "purchase":
            purchases.append(line | {"expected_receipt_date": row["due_date"]})
        else:
            ends = {"transfer_from_code": row["source"], "transfer_to_code": line.pop("location_code")}
            transfers.append(line | ends | {"receipt_date": row["due_date"]})
    purchases = [{"document_type": "Order", "type": "Item"} | line for line in purchases]
    return tables | {"purchase_lines": purchases, "transfer_lines": transfers}


def test_warehouses_that_supply_each_other_are_refused():
    with pytest.raises(InputError, match="W is supplied by X is supplied by W, in a circle"):
        propose({"S": 0}, {"replenish_from": "W"}, parameters=[{"location_code": "W", "replenish_from": "X"}])


@pytest.mark.parametrize("seed", range(120))
def test_no_warehouse_gives_more_than_it_has_and_entered_orders_are_not_proposed_again(seed):
    tables, settings, work_date = ordering_chain(seed)
    settings["calculation"]["documents"] = {}
    first, given = product(tables, settings, work_date), Counter()
    for row in (row for row in first if row["kind"] == "transfer"):
        given[row["item_no"], row["variant_code"], row["source"]] += row["quantity"]
    figures = {tuple(map(row.get, KEY)): row for row in reference(tables, settings, work_date).item_quantities}
    assert all(total <= max(figures[sku]["inventory"], 0) for sku, total in given.items() if sku in figures)
    assert all(0 <= row["quantity"] <= row["need"] for row in first)
    assert not [row for row in product(as_open_lines(tables, first), settings, work_date) if row["quantity"]]


def entry(location, quantity, days_ago=100, kind="Positive Adjmt."):
    row = {"item_no": "A", "location_code": location, "posting_date": TODAY - timedelta(days_ago), "entry_type": kind}
    return row | {"quantity": Decimal(str(quantity))}


def daily(sales, cover, **values):
    return {"calculation_type": "manual_estimate", "manual_daily_sales": sales, "stock_cover_days": cover} | values


def propose(stocks, defaults, **tables):
    ledger = [entry(location, stock) for location, stock in stocks.items()]
    rows = product(
        {"item_ledger_entries": ledger} | tables, {"defaults": {"calculation_type": "average_usage"} | defaults}, TODAY
    )
    return {row["location_code"]: row for row in rows}


LEVELS = {"calculation_type": "stock_levels", "reorder_point": 10}


@pytest.mark.parametrize(
    ("stock", "values", "quantity"),
    [
        (0, daily(5, 10), 50),
        (8, LEVELS | {"maximum_inventory": 20}, 12),
        (8, LEVELS, 2),
        (11, LEVELS | {"maximum_inventory": 20}, None),
        (8, daily(3, 10, reorder_point=10, maximum_inventory=20), 12),
        (8, daily(3, 10, reorder_point=10), 22),
        (0, daily(1, 8, reorder_point=10), 10),
        (0, daily(1, 12, order_multiple=10, rounding_precision_percent=30), 10),
        (0, daily(1, 13, order_multiple=10, rounding_precision_percent=30), 20),
        (0, daily(362.15, 1, order_multiple=362.15), Decimal("362.15")),
        (0, daily(1, 7, maximum_inventory=10, order_multiple=12), 12),
        (-5, {"stock_cover_days": 7}, None),
        (0, daily(5, None), None),
        (0, daily(5, 10, block_purchase=True), None),
    ],
)
def test_one_store(stock, values, quantity):
    assert propose({"S": stock}, values).get("S", {}).get("quantity") == quantity


@pytest.mark.parametrize(
    ("days_ahead", "lead_time", "reason"),
    [(180, 7, "due after"), (29, None, "due after"), (28, None, None), (14, 7, None), (-61, 7, "overdue")],
)
def test_which_purchases_count(days_ahead, lead_time, reason):
    line = {"item_no": "A", "location_code": "S", "outstanding_qty_base": 100}
    lines = [line | {"expected_receipt_date": TODAY + timedelta(days_ahead)}]
    row = propose({"S": 0}, daily(1, 7, lead_time_days=lead_time), purchase_lines=lines).get("S")
    assert (row["quantity"] == 7 and reason in row["reason"]) if reason else row is None


@pytest.mark.parametrize("size", [1, 10**10])
def test_a_short_warehouse_is_shared_exactly_at_any_size(size):
    rows = [{"location_code": "S1", "stock_cover_days": 12}, {"location_code": "S2", "stock_cover_days": 14}]
    values = daily(size, 0, replenish_from="W", transfer_multiple=size)
    found = propose({"S1": 0, "S2": 0, "W": 25 * size}, values, parameters=rows)
    assert [(found[s]["need"], found[s]["quantity"]) for s in ("S1", "S2")] == [
        (12 * size, 12 * size),
        (14 * size, 13 * size),
    ]
    assert ["short" in found[store]["reason"] for store in ("S1", "S2")] == [False, True]


def test_tiny_multiples_take_up_what_large_packs_leave():
    rows = [{"location_code": "S1", "transfer_multiple": 10**7}, {"location_code": "S2", "transfer_multiple": 1e-5}]
    found = propose({"S1": 0, "S2": 0, "W": 9 * 10**6}, daily(10**7, 1, replenish_from="W"), parameters=rows)
    assert (found["S1"]["quantity"], found["S2"]["quantity"]) == (0, 9 * 10**6)


def test_a_warehouse_with_no_entries_buys_past_its_stores_maximum():
    values = daily(5, 7, maximum_inventory=20, replenish_from="W", warehouse_cover_days=28, vendor_no="v1")
    items = [{"item_no": "A", "unit_cost": Decimal("0.33335")}]
    found = propose({f"S{n}": 10 for n in range(120)}, values, items=items)
    assert [found["W"][name] for name in ("kind", "source", "quantity", "cost")] == [
        *("purchase", "V1", 15_600, Decimal("5200.26"))
    ]
    assert (found["S0"]["need"], found["S0"]["quantity"]) == (10, 0)


def test_what_a_person_should_know_is_in_the_reason():
    ledger = [entry("GONE", 1), entry("GONE", -1, 90, "Sale"), entry("NEVER", 0), entry("NEW", -3, 2, "Sale")]
    rows = product(
        {"item_ledger_entries": ledger},
        {"defaults": {"calculation_type": "average_usage", "stock_cover_days": 2}},
        TODAY,
    )
    assert [(row["location_code"], row["quantity"], row["reason"]) for row in rows] == [
        ("GONE", 0, "no need shows; out of stock for the whole sales profile, so decide by hand"),
        ("NEW", 3, "stock will not cover average sales; negative inventory counts as 0; under seven days of history"),
    ]


def test_absurd_values_are_refused_and_never_wrap():
    with pytest.raises(InputError, match="13 digits"):
        propose({"S": 0}, daily(10**11, 36_500))
    with pytest.raises(InputError, match="row 1, column lead_time_days: it is at most 36,500, not 99999999999"):
        propose({"S": 0}, {}, parameters=[{"lead_time_days": 99_999_999_999}])
