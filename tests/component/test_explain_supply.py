"""Explanations of calendars, tiers, minimums, shelf life, range and likes. The work date is a Thursday."""

import html
import random
from dataclasses import replace
from datetime import timedelta

import pytest
from openpyxl import load_workbook
from pytest import approx

import replen_actors
from cluster.cli import main
from replen_actors.planning import methods
from tests.component.test_explain import run, said
from tests.component.test_explain_forecast import check_all, figure, rows_of, table
from tests.component.test_supply_rules import daily, of_item, parameters
from tests.support.chains import BY_AVERAGE, ordering_chain, write_chain
from tests.support.console import console
from tests.support.order_cases import TODAY, entry, line, on, shelf, terms

CASES = {
    "TERMS": (shelf(), {"vendor_no": "SLOW"}),
    "DISPLAY": (shelf(stock=65), {"safety_stock": 12}),
    "PALLET": (shelf(stock=65), {"minimum_order_quantity": 20, "order_multiple": 6}),
    "FRESH": (shelf(), {"shelf_life_days": 3}),
    "AGEING": ([*shelf(), entry("S1", -6, "Purchase", 50), entry("S1", 0, "Purchase", 15)], {"shelf_life_days": 8}),
    "COMING": (shelf(), {"range_from": on(60), "lead_time_days": 2, "order_weekdays": "Mon Thu"}),
    "GOING": (shelf(), {"range_to": on(4)}),
    "LAST": (shelf(), {"range_to": on(2), "lead_time_days": 2}),
    "GONE": (shelf(), {"range_to": on(-1)}),
    "FIRST": ([], {"initial_quantity": 20, "order_multiple": 6}),
    "AWAITED": ([], {"initial_quantity": 20}),
    "LIKE": (daily("S1", 2, 7, stock=1), {"like_item": "DISPLAY", "like_percent": 50}),
    "LIKE-FORECAST": ([], {"like_item": "STEADY", "like_percent": 50, "calculation_type": "forecast"}),
    "STEADY": (daily("S1", 10, stock=5), {"calculation_type": "forecast", "range_to": on(5)}),
    "REPLACED": ([entry("S1", -9, "Purchase", 40), entry("S1", -3, "Sale", -8)], {"calculation_type": "like_for_like"}),
    "URGENT": (shelf(), {"vendor_no": "BIG"}),
    "SPARE": (shelf(stock=80), {"vendor_no": "BIG"}),
    "WAITING": (shelf(stock=60), {"vendor_no": "HUGE"}),
    "DOCKED": (shelf(), {"replenish_from": "DOCK"}),
    "TIERED": ([*shelf(), entry("HUB", -9, "Purchase", 100)], {"replenish_from": "HUB"}),
    "TAPERED": (shelf(), {"replenish_from": "LATE", "range_to": on(5)}),
    "GROUPED": (shelf("S2"), {}),
    "GUESSED": (shelf(stock=5), {"calculation_type": "manual_estimate"}),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    rows = [{"item_no": item, "location_code": "S1"} | values for item, (_, values) in CASES.items() if values]
    rows += [{"location_group": "NORTH", "stock_cover_days": 3}, {"location_code": "HUB", "replenish_from": "DC"}]
    rows += [{"location_code": "DOCK", "cross_dock": True, "lead_time_days": 3}]
    rows += [{"location_code": "LATE", "lead_time_days": 3, "safety_stock": 50}]
    due = line("purchase", 5, 3)["purchase_lines"]
    tables = {
        "item_ledger_entries": [row for item, (ledger, _) in CASES.items() for row in of_item(item, ledger)],
        "items": [{"item_no": item, "unit_cost": 1, "vendor_item_no": f"=00{item}"} for item in CASES],
        "purchase_lines": of_item("AWAITED", due) + of_item("REPLACED", due),
        "parameters": parameters(*rows),
        "location_groups": [{"location_group": "NORTH", "location_code": "S2"}],
        "vendors": parameters(
            {"vendor_no": "SLOW", "lead_time_days": 2, "order_weekdays": "Mon-Fri", "delivery_weekdays": "Tue"},
            {"vendor_no": "BIG", "minimum_order_value": 100},
            {"vendor_no": "HUGE", "minimum_order_value": 500},
        ),
    }
    path = tmp_path_factory.mktemp("shop")
    write_chain(path, tables, {"defaults": BY_AVERAGE | terms(7, 0)})
    run(path, work_date=TODAY)
    return path


def test_every_step_adds_up_to_the_published_rows(shop):
    check_all(shop)


@pytest.mark.parametrize("seed", range(6))
def test_the_steps_add_up_in_random_chains(tmp_path, seed):
    tables, settings, today = ordering_chain(seed)
    dice = random.Random(seed)
    choices = {
        "calculation_type": ["like_for_like", "forecast"],
        "shelf_life_days": [2, 9, 50],
        **dict.fromkeys(["safety_stock", "minimum_order_quantity", "initial_quantity"], (3, 25)),
        "range_from": [today - timedelta(9), today + timedelta(3)],
        "range_to": [today + timedelta(days) for days in (3, 12, 90)],
        "transfer_order_weekdays": ["Mon Thu", "Sat"],
    }
    for row in tables["parameters"]:
        row |= {name: dice.choice(among) for name, among in choices.items() if dice.random() < 0.3}
        if row.get("location_code") == "W2" and seed % 2:
            row["replenish_from"] = "PORT"
    settings["defaults"] |= {"cross_dock": seed % 3 == 2, "service_level_percent": 95}
    settings["defaults"] |= {"replenish_from": "W2", "transfer_lead_time_days": 1}
    tables["parameters"].append({"location_code": "PORT", "replenish_from": "VENDOR"})
    tables["vendors"] = [{"vendor_no": f"V{n}", "minimum_order_value": 10**n} for n in (1, 2, 3)]
    write_chain(tmp_path, tables, settings)
    run(tmp_path, work_date=today)
    check_all(tmp_path)


@pytest.mark.parametrize(
    ("sku", "parts"),
    [
        ("TERMS S1", ["Its next order day is Fri 2026-10-02", "lead_time_days 2 vendors.csv, row 2 (vendor SLOW)"]),
        ("GROUPED S2", ["stock_cover_days 3 parameters.csv, row 24 (group NORTH)"]),
        ("PALLET S1", ["multiple of 6 6 Raised to the minimum order quantity of 24 24 To order 24"]),
        ("FRESH S1", ["the 30 that will sell until it expires on 2026-10-04 30 To order 30"]),
        ("AGEING S1", ["Stock that expires unsold after that -30 Position 35"]),
        ("COMING S1", ["in time for its range_from. Its next order day is Thu 2026-11-26"]),
        ("GOING S1", ["10 a day for 4 days, as the others are outside its range 40"]),
        ("LAST S1", ["too late to sell by its range_to. Work date"]),
        ("GONE S1", ["No proposal: it has left the range"]),
        ("STEADY S1", ["Outside the range", "Its range ends on 2026-10-06"]),
        ("FIRST S1", ["as this is the first delivery 20 Rounded up to a multiple of 6 24"]),
        ("AWAITED S1", ["its first delivery is on order", "Its next order day is Mon 2026-10-05"]),
        ("LIKE S1", ["What item DISPLAY at S1 sells 10 Borrowed: 50% of that 5 21/28 of that 3.75"]),
        ("LIKE-FORECAST S1", ["it borrows 50% of what item STEADY at S1 sells"]),
        ("URGENT S1", ["Need 70 Pulled forward, to reach the vendor's minimum +20 To order 90"]),
        ("SPARE S1", ["Need 0 Pulled forward, to reach the vendor's minimum +10 To order 10"]),
        ("WAITING S1", ["Need 10 To order: nothing, as the order waits 0", "next order day is Fri 2026-10-02"]),
        ("DOCKED S1", ["To order: all of it, as DOCK buys it tonight 70"]),
        ("DOCKED DOCK", ["Wanted: nothing left over, less projected 70", "As a cross-dock"]),
        ("TAPERED LATE", ["the 20 that will sell until its stores' range ends on 2026-10-06"]),
        ("TIERED HUB", ["After tonight's transfers of 70", "DC can give 0"]),
        ("TIERED DC", ["HUB 10 "]),
    ],
)
def test_says_what_each_rule_did(shop, sku, parts):
    text = said(shop, *sku.split())
    assert all(part in text for part in parts) and "Warning" not in text, text


@pytest.mark.parametrize(
    ("item", "heading", "parts", "total"),
    [
        ("DISPLAY", "Step", {"Sales in the cover": 1, "Kept on top": 1, "Projected": -1}, 17),
        ("AGEING", "Step", {"Sales in the cover": 1, "Position": -1}, 35),
        ("REPLACED", "Step", {"Sold after": 1, "Less what is on order": 1}, 3),
    ],
)
def test_the_printed_steps_add_up_by_hand(shop, item, heading, parts, total):
    steps = table(shop, item, "S1", heading)
    assert sum(sign * figure(steps, part) for part, sign in parts.items()) == figure(steps, "Wanted") == total


def test_a_borrowed_history_adds_up(shop):
    *_, borrowed, own, total = (float(row["A day"]) for row in table(shop, "LIKE", "S1", "Like"))
    told = replen_actors.explain("LIKE", "S1", dir=shop)
    assert borrowed + own == approx(total, abs=2e-5) and total == told["proposal"]["steps"]["daily_sales"]
    told = replen_actors.explain("LIKE-FORECAST", "S1", dir=shop)
    assert told["like"]["borrowed"] == told["forecast"]["level"]["borrowed_level"] == approx(5, rel=0.03)


def test_a_method_names_the_parameters_that_it_lacks(shop, monkeypatch):
    assert "manual_estimate needs manual_daily_sales. Set" in said(shop, "GUESSED", "S1")
    other = replace(methods.manual_estimate.METHOD, needs_one_of=("initial_quantity", "safety_stock"))
    with monkeypatch.context() as patched:
        patched.setattr(methods.manual_estimate, "METHOD", other)
        methods.all_methods.cache_clear()
        text = said(shop, "GUESSED", "S1")
    methods.all_methods.cache_clear()
    assert "needs initial_quantity or safety_stock. Set" in text


def test_the_console_shows_what_a_vendors_minimum_did(shop):
    with console(shop) as served:

        def page(address):
            return html.unescape(served.client.get(f"/console/{address}").raise_for_status().text)

        waiting = page("proposals?items=WAITING")
        assert ">waits<" in waiting.lower() and ">short<" not in waiting.lower() and ">Pulled<" not in waiting
        by_pulled = page("proposals?sort=pulled_forward&descending=1")
        assert by_pulled.index("item=URGENT") < by_pulled.index("item=SPARE") < by_pulled.index("item=AGEING")
        touched = page("proposals?only=vendor_minimum")
        assert {item for item in CASES if f"item={item}&" in touched} == {"URGENT", "SPARE", "WAITING"}
        assert "Pulled forward, to reach the vendor's minimum" in page("item?item=SPARE&location=S1")
        for item, _, location in rows_of(shop, "item_quantities"):
            assert item in page(f"item?item={item}&location={location}")
        assert served.client.get("/console/proposals?download=orders").status_code == 200


def test_an_order_names_the_vendors_own_item_numbers(shop, tmp_path):
    assert main(["export", "proposals", "--to", str(tmp_path / "orders.xlsx"), "--dir", str(shop)]) == 0
    book = load_workbook(tmp_path / "orders.xlsx")
    header, *lines = book["BIG"].values
    ordered = [dict(zip(header, each, strict=True)) for each in lines]
    assert [(row["Vendor's item"], row["Quantity"]) for row in ordered] == [("=00SPARE", 10), ("=00URGENT", 90)]
    assert "Vendor's item" not in next(book["From HUB"].values) and "HUGE" not in book
    assert any("WAITING" in row and "it waits" in row[-1] for row in book["Not ordered (internal)"].values)
