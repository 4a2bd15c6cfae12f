"""The rules for calendars, tiers, minimums, shelf life and range, each on a case that can be worked out by hand.

The work date is a Thursday.
"""

from datetime import date
from decimal import Decimal

import pytest

import replen_actors
from replen_actors import InputError
from replen_actors.planning import memory_input
from tests.support import in_process
from tests.support.chains import BY_AVERAGE, to_arrow, write_chain
from tests.support.order_cases import TODAY, entry, line, on, propose, shelf, terms

ITEM = [{"item_no": "A", "vendor_no": "V1", "item_category_code": "C", "unit_cost": 1}]


def quantities(rows):
    return {key: row["quantity"] for key, row in rows.items() if row["quantity"]}


def of_item(item, rows):
    return [row | {"item_no": item} for row in rows]


def daily(location, sold, days=70, stock=0):
    """Sales of so many on each day up to the work date, which leave this stock."""
    sales = [entry(location, -back, "Sale", -sold) for back in range(days)]
    return [entry(location, -days, "Purchase", sold * days + stock), *sales]


def parameters(*rows):
    names = {name for row in rows for name in row}
    return [dict.fromkeys(names) | row for row in rows]


def by_item(ledger, defaults, **tables):
    inputs = {name: to_arrow(rows) for name, rows in (tables | {"item_ledger_entries": ledger}).items()}
    result = replen_actors.calculate(work_date=TODAY, settings={"defaults": BY_AVERAGE | defaults}, **inputs)
    return {row["item_no"]: row for row in result.arrow["proposals"].to_pylist()}


@pytest.mark.parametrize(
    ("row", "lead"),
    [
        ({}, 4),
        ({"item_no": "A"}, 9),
        ({"item_category_code": "C", "location_code": "S1"}, 4),
        ({"location_code": "S1"}, 4),
    ],
)
def test_a_vendors_terms_rank_just_below_the_rows_of_an_item(row, lead):
    vendors = [{"vendor_no": "V1", "lead_time_days": 4}, {"vendor_no": "V2", "lead_time_days": 1}]
    rows = propose(shelf(), terms(7, 2), items=ITEM, vendors=vendors, parameters=[row | {"lead_time_days": 9}])
    assert rows["S1"]["due_date"] == on(lead)


def test_a_group_is_just_wider_than_a_location_and_the_smaller_group_wins():
    groups = [{"location_group": "ALL", "location_code": code} for code in ("S1", "S2", "S3")]
    groups += [{"location_group": "TWO", "location_code": code} for code in ("S1", "S2")]
    rows = parameters(
        {"location_group": "ALL", "stock_cover_days": 3},
        {"location_group": "TWO", "stock_cover_days": 2},
        {"location_code": "S1", "stock_cover_days": 1},
    )
    ledger = [each for code in ("S1", "S2", "S3", "S4") for each in shelf(code)]
    found = propose(ledger, terms(4), location_groups=groups, parameters=rows)
    assert quantities(found) == {"S1": 10, "S2": 20, "S3": 30, "S4": 40}


def test_only_the_last_order_day_before_a_delivery_orders():
    vendors = [{"vendor_no": "V1", "lead_time_days": 2, "delivery_weekdays": "Tue", "order_weekdays": "Mon-Fri"}]
    assert not propose(shelf(), terms(1), items=ITEM, vendors=vendors)
    friday = propose(shelf(), terms(1), on(1), items=ITEM, vendors=vendors)["S1"]
    assert (friday["due_date"], friday["quantity"]) == (date(2026, 10, 6), 70)


def test_goods_pass_any_number_of_tiers():
    sources = {"S1": "HUB", "S2": "HUB", "HUB": "DC", "DC": "PORT", "S3": "VENDOR"}
    rows = [{"location_code": code, "replenish_from": source} for code, source in sources.items()]
    ledger = [
        *shelf("S1"),
        *shelf("S2"),
        *shelf("S3"),
        entry("HUB", -9, "Purchase", 100),
        entry("DC", -9, "Purchase", 5),
    ]
    found = propose(ledger, terms(7, 3, transfer_lead_time_days=1), parameters=rows)
    assert {code: (row["kind"], row["source"]) for code, row in found.items()} == {
        **{code: ("transfer", source) for code, source in sources.items()},
        **dict.fromkeys(("S3", "PORT"), ("purchase", "")),
    }
    assert [found[code]["quantity"] for code in ("S1", "S2", "HUB", "DC", "S3")] == [50, 50, 5, 0, 70]
    assert found["PORT"]["quantity"] >= found["DC"]["need"] >= found["HUB"]["need"] - 5 >= 135


def test_a_circle_of_warehouses_is_refused_by_name():
    rows = [{"location_code": code, "replenish_from": source} for code, source in (("S1", "H"), ("H", "W"), ("W", "H"))]
    with pytest.raises(
        InputError, match=r"H is supplied by W is supplied by H, in a circle.*row 2 and .*row 3.*VENDOR"
    ):
        propose(shelf(), terms(7), parameters=rows)


def test_a_cross_dock_buys_what_its_stores_need_and_passes_it_on():
    defaults = terms(7, 3, transfer_lead_time_days=1, replenish_from="WH", cross_dock=True, delivery_weekdays="Mon Tue")
    ledger = [*shelf("S1", 60), *shelf("S2"), entry("WH", -9, "Purchase", 12)]
    assert not quantities(propose(ledger, defaults))
    found = propose(ledger, defaults | {"order_weekdays": "Thu"})
    assert quantities(found) == {"S1": 60, "S2": 70, "WH": 118}
    assert [found[code]["due_date"] for code in ("WH", "S1")] == [on(4), on(5)]
    transfers = [
        line("transfer in", found[code]["quantity"], 5, code)["transfer_lines"][0]
        | {"transfer_from_code": "WH", "shipment_date": on(4)}
        for code in ("S1", "S2")
    ]
    entered = line("purchase", 118, 4, "WH") | {"transfer_lines": transfers}
    assert not propose(ledger, defaults | {"order_weekdays": "Thu"}, **entered)


@pytest.mark.parametrize(
    ("stock", "values", "ordered"),
    [
        (65, {"minimum_order_quantity": 20, "order_multiple": 6}, 24),
        (70, {"minimum_order_quantity": 20}, 0),
        (0, {"minimum_order_quantity": 20}, 70),
        (65, {"minimum_order_quantity": 20, "maximum_inventory": 80}, 0),
        (0, {"minimum_order_quantity": 100, "maximum_inventory": 80}, 100),
        (65, {"safety_stock": 12}, 17),
        (12, {"safety_stock": 5, "calculation_type": "stock_levels", "reorder_point": 10, "maximum_inventory": 50}, 38),
        (0, {"shelf_life_days": 3}, 30),
        (0, {"shelf_life_days": 3, "order_multiple": 12}, 24),
        (0, {"shelf_life_days": 3, "order_multiple": 48}, 48),
        (0, {"shelf_life_days": 3, "order_multiple": 60}, 0),
        (40, {"shelf_life_days": 10}, 70),
    ],
)
def test_limits_on_one_line(stock, values, ordered):
    assert quantities(propose(shelf(stock=stock), terms(7, 0, **values))).get("S1", 0) == ordered


@pytest.mark.parametrize(("age", "fresh", "code"), [(5, 0, None), (6, 0, "below_cover"), (6, 90, "phantom_stock")])
def test_expired_goods_that_stay_in_the_books_ask_for_a_count(age, fresh, code):
    ledger = [*shelf(), entry("S1", -age, "Purchase", 50), entry("S1", 0, "Purchase", fresh)]
    row = propose(ledger, terms(3, 0, shelf_life_days=4))["S1"]
    assert ("past their shelf life, so count its stock" in row["reason"]) == bool(code)
    assert row["reason_code"] == (code or "below_cover")


def test_stock_that_will_expire_first_is_not_counted_on():
    ledger = [*shelf(), entry("S1", -6, "Purchase", 50), entry("S1", 0, "Purchase", 15)]
    row = propose(ledger, terms(7, 0, shelf_life_days=8))["S1"]
    assert row["quantity"] == 70 - 20 - 15  # of the older 50, two days' sales go in time
    assert "expire" in row["reason"]


def test_sales_that_are_lost_before_a_delivery_do_not_save_it_from_expiring():
    # It comes to an empty shelf and sells 30 by day 5. Tonight's order is for days 6 and 7.
    row = propose(shelf(), terms(7, 4, shelf_life_days=3), **line("purchase", 50, 2))["S1"]
    assert row["quantity"] == 20


@pytest.mark.parametrize("method", ["average_usage", "forecast"])
@pytest.mark.parametrize(
    ("dates", "ordered"),
    [
        ({"range_to": 6}, 40),
        ({"range_to": 2}, 0),
        ({"range_to": -1}, 0),
        ({"range_from": 3}, 70),
        ({"range_from": 4}, 0),
    ],
)
def test_orders_start_and_taper_with_the_range(method, dates, ordered):
    rows = [{"item_no": "A"} | {name: on(days) for name, days in dates.items()}]
    found = propose(daily("S1", 10, stock=1), terms(7, 2, calculation_type=method), parameters=rows)
    assert [round(row["quantity"], -1) for row in found.values()] == [ordered] * bool(ordered)


@pytest.mark.parametrize(
    "values",
    [
        {"calculation_type": "forecast", "service_level_percent": 95},
        {"warehouse_cover_days": 14},
        {"minimum_order_quantity": 100},
    ],
)
@pytest.mark.parametrize(("ends", "most"), [(4, 0), (7, 0), (9, 20)])
def test_a_warehouse_buys_only_what_can_reach_a_shelf_and_sell_before_the_range_ends(values, ends, most):
    defaults = terms(7, 6, transfer_lead_time_days=1, replenish_from="WH", **values)
    found = propose(daily("S1", 10, stock=1), defaults, parameters=[{"item_no": "A", "range_to": on(ends)}])
    assert quantities(found).get("WH", 0) == (0 if "minimum_order_quantity" in values else pytest.approx(most, abs=1))


def test_a_warehouse_that_shares_its_cover_buys_nothing_long_before_the_range_starts():
    defaults = terms(7, 6, replenish_from="WH", warehouse_cover_days=14, safety_stock=5)
    assert not propose(shelf(), defaults, parameters=[{"item_no": "A", "range_from": on(60)}])


def test_a_new_fresh_item_is_filled_to_its_levels_in_time_for_its_range():
    defaults = terms(7, 2, calculation_type="stock_levels", reorder_point=2, maximum_inventory=9, shelf_life_days=30)
    rows = [{"item_no": "A", "location_code": "S2", "range_from": on(2)}]
    assert quantities(propose(shelf(), defaults, parameters=rows))["S2"] == 9


def test_a_delisted_item_is_silent_in_every_tier():
    defaults = terms(7, 2, replenish_from="WH")
    assert not propose(shelf(), defaults, parameters=[{"item_no": "A", "range_to": on(-3)}])


@pytest.mark.parametrize("method", ["average_usage", "forecast"])
def test_a_new_item_and_a_new_store_start_from_their_like(method, tmp_path, monkeypatch):
    rows = parameters(
        {"item_no": "Z", "location_code": "S1", "like_item": "A", "like_percent": 50},
        {"location_code": "NEW", "like_location": "S1", "like_percent": 200},
    )
    tables = {
        "item_ledger_entries": [*daily("S1", 10, stock=500), *of_item("M", daily("S1", 3, stock=500))],
        "items": [{"item_no": item} for item in "AMZ"],
        "parameters": rows,
    }
    defaults = terms(10, 0, calculation_type=method)
    write_chain(tmp_path, tables, {"defaults": defaults, "jobs": {"nightly": {"chunk_rows": 1}}})
    assert not in_process.run(tmp_path, work_date=TODAY)["error"]
    monkeypatch.setattr(memory_input, "MIN_CHUNK_ROWS", 1)
    in_memory = replen_actors.calculate(
        work_date=TODAY, settings={"defaults": defaults}, **{name: to_arrow(each) for name, each in tables.items()}
    )
    for found in (in_memory.proposals, replen_actors.read("proposals", tmp_path)):
        ordered = found.set_index(["item_no", "location_code"])["quantity"].to_dict()
        assert {key: ordered[key] for key in (("A", "NEW"), ("M", "NEW"), ("Z", "S1"))} == pytest.approx(
            {("A", "NEW"): 200, ("M", "NEW"): 60, ("Z", "S1"): 50}, rel=0.03
        )
    assert not replen_actors.explain("Z", "S1", dir=tmp_path)["warnings"]


@pytest.mark.parametrize("method", ["average_usage", "forecast"])
def test_a_borrowed_history_fades(method):
    def ordered(days):
        ledger = [*daily("S1", 10, stock=500), *of_item("B", daily("S1", 2, days, stock=1))]
        rows = [{"item_no": "B", "like_item": "A"}]
        return by_item(ledger, terms(10, 0, calculation_type=method), parameters=rows)["B"]["quantity"]

    assert 100 > ordered(3) > ordered(14) > ordered(70)
    assert ordered(70) == pytest.approx(19, abs=2)


def test_a_new_item_with_no_location_goes_wherever_its_like_is():
    rows = [{"item_no": "Z", "like_item": "A", "initial_quantity": 12}]
    ledger = [*shelf("S1", 900), *shelf("S2", 900), *of_item("M", shelf("S3", 900))]
    found = propose(ledger, terms(7, 1), parameters=rows, items=[{"item_no": item} for item in "AMZ"])
    assert quantities(found) == {"S1": 12, "S2": 12}


def test_a_circle_of_likes_and_a_range_that_ends_first_are_refused():
    likes = [{"item_no": "A", "like_item": "B"}, {"item_no": "B", "like_item": "A"}]
    with pytest.raises(InputError, match=r"row \d: (A is like B is like A|B is like A is like B), in a circle"):
        propose(shelf(), terms(7), parameters=likes)
    with pytest.raises(InputError, match="row 1: the range ends on 2026-10-02, before it starts on 2026-10-06"):
        propose(shelf(), terms(7), parameters=[{"item_no": "A", "range_from": on(5), "range_to": on(1)}])


def test_the_first_delivery_is_ordered_once_and_its_warehouse_buys_it():
    rows = [{"item_no": "A", "location_code": "S2", "initial_quantity": 20, "transfer_multiple": 6}]
    ledger = shelf(stock=9000)
    found = propose(ledger, terms(7, 2, replenish_from="WH"), parameters=rows)
    assert (found["S2"]["need"], found["WH"]["quantity"]) == (24, 24)
    assert propose(ledger, terms(7, 2), parameters=rows)["S2"]["reason_code"] == "first_delivery"
    assert not propose(ledger, terms(7, 2), parameters=rows, **line("purchase", 20, 2, "S2"))


def test_like_for_like_replaces_what_was_sold_since_the_last_order():
    ledger = [entry("S1", -30, "Purchase", 40), entry("S1", -20, "Sale", -9), entry("S1", -8, "Purchase", 9)]
    ledger += [entry("S1", -9, "Sale", -7), entry("S1", -3, "Sale", -3), entry("S1", -1, "Sale", 2)]
    defaults = {"calculation_type": "like_for_like", "lead_time_days": 2}
    assert quantities(propose(ledger, defaults)) == {"S1": 8}
    assert quantities(propose(ledger, defaults, **line("purchase", 5, 1))) == {"S1": 3}
    assert not propose(ledger, defaults, **line("purchase", 8, 2))


@pytest.mark.parametrize(
    ("values", "delay"),
    [
        ({"order_multiple": 6}, 0),
        ({"minimum_order_quantity": 12}, 0),
        ({"order_weekdays": "Thu", "delivery_weekdays": "Mon"}, 0),
        ({"order_weekdays": "Thu"}, 1),
        ({"order_weekdays": "Thu"}, -1),
    ],
)
def test_like_for_like_keeps_the_stock_level_whatever_the_terms(values, delay):
    ledger, due, stock = [entry("S1", -5 if "order_weekdays" in values else -1, "Purchase", 30)], {}, []
    defaults = {"calculation_type": "like_for_like", "lead_time_days": 2} | values
    for day in range(29):
        ledger.append(entry("S1", day, "Sale", -1 - day % 3))
        if day in due:
            ledger.append(entry("S1", day, "Purchase", due.pop(day)))
        if day % 7 and "order_weekdays" in values:
            continue
        lines = [line("purchase", quantity, at)["purchase_lines"][0] for at, quantity in due.items()]
        for row in propose(ledger, defaults, on(day), purchase_lines=lines).values():
            due[(row["due_date"] - TODAY).days + delay] = row["quantity"]
        stock.append(sum(row["quantity"] for row in ledger) + sum(due.values()))
    assert min(stock) >= 30 and max(stock) < 42


@pytest.mark.parametrize(
    ("stocks", "minimum", "ordered", "codes"),
    [
        ((0, 80), 70, (70, 0), ["below_cover"]),
        ((0, 80), 100, (90, 10), ["below_cover", "pulled_forward"]),
        ((60, 80), 100, (0, 0), ["below_vendor_minimum"]),
        ((5, 80), 205, (140, 65), ["below_cover", "pulled_forward"]),
        ((0, 80), 5000, (70, 0), ["below_cover"]),
        ((70, 80), 100, (0, 0), []),
    ],
)
def test_an_order_reaches_its_vendors_minimum_or_waits(stocks, minimum, ordered, codes):
    ledger = [*shelf(stock=stocks[0]), *of_item("B", shelf(stock=stocks[1]))]
    vendors = [{"vendor_no": "V1", "minimum_order_value": minimum}]
    found = by_item(ledger, terms(7, 0), items=[*ITEM, *of_item("B", ITEM)], vendors=vendors)
    assert tuple(found.get(item, {}).get("quantity", 0) for item in "AB") == ordered
    assert [row["reason_code"] for row in found.values()] == codes
    for row in found.values():
        assert row["cost"] == row["quantity"] and row["quantity"] in (0, row["need"] + row["pulled_forward"])
        assert ("vendor's minimum" in row["reason"]) == (minimum != 70)


def test_a_warehouse_fills_no_order_up_with_an_item_whose_range_is_yet_to_start():
    found = by_item(
        [*shelf(stock=200), *of_item("B", shelf())],
        terms(7, 0, replenish_from="WH"),
        items=[*ITEM, *of_item("B", ITEM)],
        vendors=[{"vendor_no": "V1", "minimum_order_value": 80}],
        parameters=parameters(
            {"item_no": "A", "location_code": "WH", "reorder_point": 50}, {"item_no": "B", "range_from": on(12)}
        ),
    )
    assert {item: row["quantity"] for item, row in found.items()} == {"A": 80}


def test_an_order_of_unknown_value_goes_out_and_says_so():
    items, vendors = [{"item_no": "A", "vendor_no": "V1"}], [{"vendor_no": "V1", "minimum_order_value": Decimal(900)}]
    row = by_item(shelf(stock=60), terms(7, 0), items=items, vendors=vendors)["A"]
    assert row["quantity"] == 10 and "no unit_cost" in row["reason"]


@pytest.mark.parametrize(("due", "counts"), [(1, True), (-2, False), (None, False)])
def test_only_lines_for_the_same_day_count_towards_a_minimum(due, counts):
    ledger = [*shelf(stock=70), *of_item("B", shelf(stock=80))]
    lines = of_item("B", line("purchase", 500, due)["purchase_lines"])
    vendors = [{"vendor_no": "V1", "minimum_order_value": 100}]
    found = by_item(ledger, terms(7, 1), items=[*ITEM, *of_item("B", ITEM)], vendors=vendors, purchase_lines=lines)
    assert found["A"]["quantity"] == 10 * counts


@pytest.mark.parametrize("cost_of_a", [1, None])
def test_a_run_of_any_one_item_leaves_an_order_as_it_was(cost_of_a, tmp_path):
    tables = {
        "item_ledger_entries": [*shelf(), *of_item("B", shelf(stock=80 if cost_of_a else 60))],
        "items": [ITEM[0] | {"unit_cost": cost_of_a}, *of_item("B", ITEM)],
        "vendors": [{"vendor_no": "V1", "minimum_order_value": 100}],
    }
    write_chain(tmp_path, tables, {"defaults": BY_AVERAGE | terms(7, 0)})
    in_process.run(tmp_path, work_date=TODAY)
    before = replen_actors.read("proposals", tmp_path)
    assert list(before["quantity"]) == [90 if cost_of_a else 70, 10]
    for item in "BA":
        assert not in_process.run(tmp_path, items=item)["error"]
        after = replen_actors.read("proposals", tmp_path)
        assert all(list(after[name]) == list(before[name]) for name in ("quantity", "reason"))


def test_a_shelf_that_is_emptied_after_years_without_a_sale_keeps_one_unit():
    ledger = [entry("S1", -1300, "Purchase", 9), entry("S1", -1200, "Sale", -5), entry("S1", -3, "Negative Adjmt.", -4)]
    defaults = {"calculation_type": "forecast", "service_level_percent": 99, "lead_time_days": 2}
    assert quantities(propose([*ledger, *daily("S2", 1, stock=50)], defaults)) == {"S1": 1}
