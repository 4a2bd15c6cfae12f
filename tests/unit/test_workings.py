"""Orders that a planner can check by hand: open lines of every kind, warehouses, and rows that need a person."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.order_cases import entry, line, on, propose, shelf, terms


def holding(location, stock):
    return [entry(location, -61, "Purchase", stock)]


def ordered(*args, at="S1", **tables):
    return propose(*args, **tables).get(at, {}).get("quantity", 0)


RECEIPTS, ISSUES = (
    ("purchase", "transfer in", "assembly"),
    ("sales order", "purchase return", "transfer out", "component"),
)
LEVELS = {"calculation_type": "stock_levels", "reorder_point": 10, "maximum_inventory": 50}
FED = {"replenish_from": "WH"}


def test_an_empty_shelf_with_a_long_lead_time_orders_its_cover_once():
    values = terms(7, 30, calculation_type="manual_estimate", manual_daily_sales=10)
    lines, quantities = [], []
    for night in range(6):
        quantities.append(ordered(shelf(), values, on(night), purchase_lines=lines))
        lines += line("purchase", quantities[-1], night + 30)["purchase_lines"]
    assert quantities == [70, 10, 10, 10, 10, 10]


@pytest.mark.parametrize("kind", RECEIPTS)
@pytest.mark.parametrize(
    ("quantity", "days_ahead", "right"),
    [(70, 5, 0), (60, 5, 10), (70, 6, 0), (70, 12, 0), (70, 13, 70), (70, 3, 20), (70, None, 40), (-5, 8, 75)],
)
def test_a_receipt_counts_from_its_own_day_up_to_the_horizon(kind, quantity, days_ahead, right):
    assert ordered(shelf(), terms(7, 5), **line(kind, quantity, days_ahead)) == right


@pytest.mark.parametrize("kind", ISSUES)
@pytest.mark.parametrize(
    ("quantity", "days_ahead", "right"),
    [(500, 240, 0), (500, 10, 0), (500, 9, 489), (500, 2, 489), (500, -61, 0), (-500, 9, 0)],
)
def test_an_issue_is_owed_only_within_the_horizon(kind, quantity, days_ahead, right):
    assert ordered(shelf(stock=20, daily=1), terms(7, 2), **line(kind, quantity, days_ahead)) == right


def test_a_far_sales_order_and_its_purchase_order_nothing():
    lines = line("sales order", 100, 180) | line("purchase", 100, 175)
    assert not propose(shelf(stock=20, daily=1), terms(7, 2), **lines)


@pytest.mark.parametrize(
    ("kind", "quantity", "days_ahead", "lead", "right"),
    [
        ("purchase", 49, 8, 7, 0),
        ("purchase", 49, 35, 7, 0),
        ("purchase", 49, 36, 7, 49),
        ("transfer in", 500, 180, 7, 49),
        ("purchase", 500, 180, None, 49),
    ],
)
def test_stock_levels_count_lines_for_four_weeks(kind, quantity, days_ahead, lead, right):
    assert ordered(holding("S1", 1), LEVELS | {"lead_time_days": lead}, **line(kind, quantity, days_ahead)) == right


@pytest.mark.parametrize("kind", ISSUES)
@pytest.mark.parametrize(("days_ahead", "gives"), [(-61, 70), (180, 70), (-60, 0), (5, 0), (None, 0)])
def test_a_warehouse_holds_back_only_for_lines_that_it_also_buys_for(kind, days_ahead, gives):
    rows = propose(shelf() + holding("WH", 100), terms(7, 3) | FED, **line(kind, 100, days_ahead, "WH"))
    assert (rows["S1"]["need"], rows["S1"]["quantity"]) == (70, gives)
    assert rows["WH"]["quantity"] >= 70 - gives


@pytest.mark.parametrize("scope", [{"item_no": "A"}, {"item_category_code": "C"}, {}])
def test_an_estimate_for_shelves_is_no_sale_at_the_warehouse(scope):
    estimate = [scope | {"calculation_type": "manual_estimate", "manual_daily_sales": 10}]
    items = [{"item_no": "A", "item_category_code": "C"}]
    assert ordered(shelf(), terms(14) | FED, parameters=estimate, items=items, at="WH") == 140
    assert ordered(shelf(), terms(14) | FED, at="WH") == 140


def test_a_short_warehouse_serves_the_empty_shelf_first():
    ledger = shelf(stock=100) + shelf("S2", daily=1) + holding("WH", 12)
    rows = propose(ledger, terms(14, transfer_multiple=6) | FED)
    assert [(rows[at]["quantity"], rows[at]["reason_code"]) for at in ("S1", "S2")] == [
        (0, "warehouse_short"),
        (12, "warehouse_short"),
    ]


@pytest.mark.parametrize(
    ("stocks", "tables", "shares"),
    [
        ((0, 60), line("purchase", 100, 14), (30, 0)),
        ((0, 60), line("purchase", 100, 1), (10, 20)),
        ((100, 0), line("sales order", 200, 14), (0, 30)),
        ((100, 60), line("sales order", 200, 1), (30, 0)),
        ((0, 0), {"parameters": [{"location_code": "S1", "transfer_lead_time_days": 5}]}, (15, 15)),
    ],
)
def test_a_share_goes_by_the_day_on_which_a_store_really_runs_out(stocks, tables, shares):
    ledger = shelf(stock=stocks[0]) + shelf("S2", stocks[1]) + holding("WH", 30)
    rows = propose(ledger, terms(14, transfer_lead_time_days=0) | FED, **tables)
    assert (rows["S1"]["quantity"], rows["S2"]["quantity"]) == shares


@pytest.mark.parametrize(("kind", "gives"), [("sales order", 40), ("purchase", 33)])
def test_a_negative_line_lets_no_warehouse_give_its_stock_twice(kind, gives):
    chain, lines = (shelf() + holding("WH", 40), terms(7, 3) | FED), line(kind, -7, 2, "WH")
    assert ordered(*chain, **lines) == gives
    entered = line("transfer in", gives, 0)["transfer_lines"][0] | {"transfer_from_code": "WH"}
    assert ordered(*chain, **lines, transfer_lines=[entered]) == 0


def test_a_correction_cancels_its_line():
    both = [*line("sales order", 100, None, "WH")["sales_lines"], *line("sales order", -100, None, "WH")["sales_lines"]]
    assert ordered(shelf() + holding("WH", 100), terms(7, 3) | FED, sales_lines=both) == 70


@pytest.mark.parametrize(("cover", "batches"), [(28, 1), (56, 2), (84, 3)])
def test_an_average_that_does_not_divide_exactly_adds_no_batch(cover, batches):
    ledger = [entry("S1", -61, "Purchase", 362.15), entry("S1", -1, "Sale", -362.15)]
    rows = propose(ledger, terms(cover, 0, transfer_multiple=0.01, order_multiple=362.15) | FED)
    assert rows["S1"]["need"] == rows["WH"]["quantity"] == batches * Decimal("362.15")


def test_a_warehouse_buys_before_its_stores_need_it():
    values = terms(14, 3, transfer_lead_time_days=1) | FED
    row = propose(shelf(stock=140), values, **line("purchase", 30, 2, "WH"))["WH"]
    # The 30 come on day 2, and the store takes 10 of them on day 3. Then come 14 days of its orders.
    assert (row["quantity"], row["reason_code"]) == (140 - 20, "stores_demand")


@pytest.mark.parametrize(("shared_cover", "right"), [(28, 310 - 150), (15, 180 - 150), (7, 30)])
def test_a_shared_cover_is_ls_central_s_figure_but_never_less_than_the_stores_will_order(shared_cover, right):
    values = terms(14, 3, transfer_lead_time_days=1, warehouse_cover_days=shared_cover) | FED
    assert ordered(shelf(stock=150), values, at="WH") == right


@pytest.mark.parametrize(
    "store",
    [
        {"calculation_type": "stock_levels", "maximum_inventory": 362.15},
        {"calculation_type": "manual_estimate", "manual_daily_sales": 362.15, "stock_cover_days": 1},
        {"calculation_type": "manual_estimate", "manual_daily_sales": 36.215, "stock_cover_days": 10},
    ],
)
@pytest.mark.parametrize("shared_cover", [None, 0])
def test_a_fractional_need_buys_one_batch(store, shared_cover):
    values = store | FED | {"transfer_multiple": 0.01, "order_multiple": 362.15, "warehouse_cover_days": shared_cover}
    rows = propose(holding("S1", 0), values)
    assert rows["S1"]["need"] == rows["WH"]["quantity"] == Decimal("362.15")


def test_the_rounding_of_daily_sales_adds_no_pack():
    values = terms(3, calculation_type="manual_estimate", manual_daily_sales=0.66667, order_multiple=2)
    assert ordered(holding("S1", 0), values) == 2
    assert ordered(holding("S1", 2), values) == 0


@pytest.mark.parametrize("shared_cover", [None, 14])
def test_a_warehouse_reaches_its_reorder_point(shared_cover):
    values = terms(7, order_multiple=24, warehouse_cover_days=shared_cover) | FED
    own = [{"location_code": "WH", "reorder_point": 300}]
    assert ordered(shelf(stock=500) + holding("WH", 97), values, parameters=own, at="WH") == 216


@pytest.mark.parametrize("shared_cover", [None, 14])
def test_rounding_down_does_not_leave_a_store_waiting_for_ever(shared_cover):
    values = terms(7, transfer_multiple=6, order_multiple=48, warehouse_cover_days=shared_cover) | FED
    own = [{"location_code": "WH", "rounding_precision_percent": 50}]
    assert ordered(shelf(daily=0.5) + holding("WH", 3), values, parameters=own, at="WH") == 48


def test_a_pack_past_the_maximum_is_ordered_once():
    values = LEVELS | {"maximum_inventory": 12, "order_multiple": 7, "lead_time_days": 2}
    assert ordered(holding("S1", 0), values) == 7
    assert ordered(holding("S1", 0), values, **line("purchase", 7, 2)) == 0
    assert ordered(holding("S1", 7), values) == 7


@pytest.mark.parametrize(("closed", "due"), [([25], 26), ([25, 26], 27), ([24, 26], 25)])
@pytest.mark.parametrize("location", ["", "S1"])
def test_nothing_is_due_on_a_closed_day(closed, due, location):
    days = [{"location_code": location, "date": date(2026, 12, day)} for day in closed]
    values = terms(7, 3, calculation_type="manual_estimate", manual_daily_sales=10)
    assert propose(shelf(), values, date(2026, 12, 22), closed_days=days)["S1"]["due_date"] == date(2026, 12, due)


def test_purchasing_blocked_stops_purchases_but_not_transfers():
    direct, items = [{"location_code": "S2", "replenish_from": "S2"}], [{"item_no": "A", "purchasing_blocked": "Yes"}]
    rows = propose(shelf() + shelf("S2") + holding("WH", 70), terms(7) | FED, items=items, parameters=direct)
    assert {at: row["quantity"] for at, row in rows.items()} == {"S1": 70}


@pytest.mark.parametrize("kind", RECEIPTS)
def test_a_late_receipt_that_holds_back_an_order_gets_a_row(kind):
    row = propose(shelf(), terms(7), **line(kind, 200, -55))["S1"]
    assert (row["quantity"], row["reason_code"]) == (0, "overdue_supply")
    assert "late receipts" in row["reason"]
    assert "S1" not in propose(shelf(stock=500), terms(7), **line(kind, 200, -55))
    assert "S1" not in propose(shelf(stock=60), terms(14, maximum_inventory=50), **line(kind, 30, -5))


@pytest.mark.parametrize("counted_on", [0, -3, -70])
def test_a_shelf_that_a_count_emptied_is_left_to_a_person(counted_on):
    ledger = [entry("S1", -200, "Purchase", 50), entry("S1", -78, "Sale", -30)]
    row = propose([*ledger, entry("S1", counted_on, "Negative Adjmt.", -20)], terms(7))["S1"]
    assert (row["quantity"], row["reason_code"]) == (0, "decide_by_hand")
