"""What must hold for any mix of methods, calendars, tiers, minimums, shelf lives and ranges."""

from datetime import date
from random import Random

import pytest

import replen_actors
from replen_actors.planning import memory_input
from tests.support.chains import to_arrow
from tests.support.order_cases import TODAY, entry, on

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
STORES = ("S1", "S2", "S3")
NETWORKS = (
    {},
    {"S1": "WH", "S2": "WH", "S3": "WH"},
    {"S1": "HUB", "S2": "HUB", "S3": "WH", "HUB": "WH"},
    {"S1": "HUB", "S2": "DC", "HUB": "DC", "DC": "WH"},
)
WEEKDAYS = ("Thu", "Thu", "Mon", "Mon Thu", "Wed Thu Fri")
SOMETIMES = {
    "lead_time_days": (0, 1, 3, 9, 60),
    "transfer_lead_time_days": (0, 1, 2, 8),
    "warehouse_cover_days": (0, 14, 40),
    "order_weekdays": WEEKDAYS,
    "delivery_weekdays": WEEKDAYS,
    "transfer_order_weekdays": WEEKDAYS,
    "transfer_delivery_weekdays": WEEKDAYS,
    "order_multiple": (6, 48),
    "transfer_multiple": (4, 12),
    "minimum_order_quantity": (10, 100),
    "safety_stock": (3, 30),
    "shelf_life_days": (1, 3, 10, 400),
    "range_from": (on(-5), on(1), on(4)),
    "range_to": (on(4), on(12), on(50)),
    "initial_quantity": (20,),
    "cross_dock": (True,),
}
METHODS = (
    {"calculation_type": "forecast", "service_level_percent": 95},
    {"calculation_type": "forecast", "service_level_percent": 99, "stock_cover_days": 10},
    {"calculation_type": "forecast", "stock_cover_days": 5},
    {"calculation_type": "average_usage", "stock_cover_days": 7},
    {"calculation_type": "manual_estimate", "stock_cover_days": 14, "manual_daily_sales": 4},
    {"calculation_type": "stock_levels", "reorder_point": 10, "maximum_inventory": 40},
    {"calculation_type": "like_for_like"},
)


def history(random):
    rate, days = random.choice((0.1, 1, 8)), random.choice((3, 40))
    sold = [sum(random.random() < rate / 16 for _ in range(16)) for _ in range(days)]
    late = random.choice((0, 2, 30))
    sales = [(-back, "Sale", -quantity) for back, quantity in enumerate(sold) if quantity]
    return [(-days, "Purchase", sum(sold) + 1), *sales, (-random.randrange(4), "Purchase", late)]


def chain(random, count=40):
    """Each item has terms of its own."""
    ledger, rows, items, lines = [], [], [], []
    for number in range(count):
        item, network = {"item_no": f"I{number:02}"}, random.choice(NETWORKS)
        items.append(item | {"vendor_no": f"V{number % 8}", "unit_cost": random.choice((1, 3))})
        values = {name: random.choice(among) for name, among in SOMETIMES.items() if random.random() < 0.25}
        rows.append(item | random.choice(METHODS) | values)
        for code in dict.fromkeys((*STORES, *network.values())):
            rows.append(item | {"location_code": code, "replenish_from": network.get(code)})
            if code not in STORES:
                ledger.append(entry(code, -2, "Purchase", random.choice((0, 20, 300))) | item)
            elif random.random() < 0.85:
                ledger += [entry(code, *each) | item for each in history(random)]
            else:
                rows[-1]["like_item"] = "I00" if number else None
            if random.random() < 0.15:
                lines.append(item | purchase(code, 12, on(random.choice((-2, 1, 5, 30)))))
    names = {name for row in rows for name in row}
    closures = [(code, random.randrange(12), random.choice((0, 0, 1, 45))) for code in ("S1", "HUB", "WH")]
    closed = [(code, start + day) for code, start, days in closures for day in range(days)]
    return {
        "item_ledger_entries": ledger,
        "items": items,
        "parameters": [dict.fromkeys(names) | row for row in rows],
        "purchase_lines": lines,
        "closed_days": [{"location_code": code, "date": on(day)} for code, day in closed],
        "vendors": [{"vendor_no": f"V{number}", "minimum_order_value": 150 * number} for number in range(4)],
        "promotions": [{"item_no": each["item_no"], "start_date": on(3), "end_date": on(9)} for each in items[::5]],
    }


def purchase(location, quantity, due):
    return {"location_code": location, "outstanding_qty_base": quantity, "expected_receipt_date": due}


def proposals(tables):
    inputs = {name: to_arrow(rows) for name, rows in tables.items() if rows}
    return replen_actors.calculate(work_date=TODAY, **inputs).arrow["proposals"].to_pylist()


def with_orders_entered(tables, rows):
    """A cross-dock ships on the day that its purchase comes, and any other warehouse at once."""
    purchases, transfers = list(tables["purchase_lines"]), []
    due = {(row["item_no"], row["location_code"]): row["due_date"] for row in rows}
    for row in (row for row in rows if row["quantity"]):
        item = {"item_no": row["item_no"]}
        if row["kind"] == "purchase":
            purchases.append(item | purchase(row["location_code"], row["quantity"], row["due_date"]))
            continue
        shipped = due.get((row["item_no"], row["source"]), TODAY) if "passes through" in row["reason"] else TODAY
        route = {"transfer_from_code": row["source"], "transfer_to_code": row["location_code"]}
        dates = {"shipment_date": shipped, "receipt_date": row["due_date"]}
        transfers.append(item | route | dates | {"outstanding_qty_base": row["quantity"]})
    return tables | {"purchase_lines": purchases, "transfer_lines": transfers}


@pytest.mark.parametrize("seed", [1, 8, 18, 24])
def test_every_order_keeps_its_terms_and_is_placed_once_for_any_split(seed, monkeypatch):
    tables = chain(Random(seed))
    rows = proposals(tables)
    by_item = {row["item_no"]: row for row in tables["parameters"] if not row["location_code"]}
    closed = {(row["location_code"], row["date"]) for row in tables["closed_days"]}
    ordered = [row for row in rows if row["quantity"]]
    assert len(ordered) > 20
    for row in ordered:
        terms, due, prefix = by_item[row["item_no"]], row["due_date"], "transfer_" * (row["kind"] == "transfer")
        assert row["quantity"] % (terms["transfer_multiple" if prefix else "order_multiple"] or 1) == 0
        assert DAYS[due.weekday()] in (terms[f"{prefix}delivery_weekdays"] or DAYS)
        assert (row["location_code"], due) not in closed and due < (terms["range_to"] or date.max)
        if not prefix:
            assert row["quantity"] >= (terms["minimum_order_quantity"] or 0)
            assert DAYS[TODAY.weekday()] in (terms["order_weekdays"] or DAYS)
    assert not [row for row in proposals(with_orders_entered(tables, rows)) if row["quantity"]]
    monkeypatch.setattr(memory_input, "MIN_CHUNK_ROWS", 1)
    monkeypatch.setattr(memory_input, "MAX_CHUNK_ROWS", 400)
    assert proposals(tables) == rows
