"""Writes the sample chain as a folder of input and settings."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from cluster.demo import shoppers
from cluster.demo.chain import (
    DIRECT,
    DISCONTINUED,
    HUB,
    IN_TRANSIT,
    STORE_CODES,
    STORES,
    SUPPLIERS,
    TERMS,
    TRANSFER_DAYS,
    VENDORS,
    WAREHOUSE,
    Product,
    make_products,
)
from cluster.demo.trading import IS_SUPPLIED, LOCATIONS, ROUTES, Books, trade

HISTORY_DAYS = 2 * 365
CALENDAR_AHEAD_DAYS = 60
MARKUP = 1.45
SPOILED = ("Meadow Whole Milk", "Organic Butter", "Organic Yoghurt", "Loose Bananas", "Loose Pears")
"""The warehouse's cooler failed yesterday, and left it with half a day's sales of these."""
OVERDUE = (("Finest Coffee", WAREHOUSE, 9), ("Everyday Crisps", WAREHOUSE, 9), (DISCONTINUED, DIRECT, 75))
"""Purchase lines that nobody has closed, with their days overdue. The last is so old that it no longer counts."""

SETTINGS = """\
## The sample chain's settings. `replen init` writes a file that shows the others.
country = "GB"

[defaults]
service_level_percent = 95

## `replen up` keeps the schedule.
[jobs.nightly]
schedule = { cron = "0 2 * * *" }
"""

Row = dict[str, Any]


def write_demo(folder: Path, work_date: date, history_days: int = HISTORY_DAYS, seed: int = 7) -> None:
    """Write the chain's tables and settings to `folder`, with a ledger that ends the day before `work_date`."""
    rng = np.random.default_rng(seed)
    days = [work_date + timedelta(n) for n in range(-history_days, 0)]
    products = make_products(rng)
    promotions = shoppers.plan_promotions(products, days, rng)
    books = trade(products, days, shoppers.demand(products, days, promotions, rng), rng)
    _spoil_warehouse_stock(books, days)
    calendar = [*days, *(work_date + timedelta(n) for n in range(CALENDAR_AHEAD_DAYS))]
    tables = {
        "items": _items(products),
        "locations": _locations(),
        "vendors": _vendors(),
        "parameters": _parameters(products),
        "promotions": (_promotion(each, products) for each in promotions),
        "closed_days": (
            {"location_code": code, "date": day}
            for code in LOCATIONS
            for day in calendar
            if not shoppers.is_open(code, day)
        ),
        "purchase_lines": _purchase_lines(books, days),
        "transfer_lines": _transfer_lines(books, days),
        "sales_lines": _sales_lines(products, work_date, rng),
        "unposted_sales": _unposted_sales(books, rng),
    }

    (folder / "input").mkdir(parents=True, exist_ok=True)
    if not (settings := folder / "replen.toml").exists():
        settings.write_text(SETTINGS)
    plainly = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(books.ledger(), folder / "input/item_ledger_entries.csv", plainly)
    for name, rows in tables.items():
        pyarrow.csv.write_csv(pa.Table.from_struct_array(pa.array(rows)), folder / f"input/{name}.csv", plainly)


def _spoil_warehouse_stock(books: Books, days: list[date]) -> None:
    promised = books.due[len(days) :].sum(axis=0) @ ROUTES[:, -1]
    lost = np.zeros_like(books.stock)
    for n, each in enumerate(books.products):
        if each.description in SPOILED:
            kept = promised[n] + int(each.daily_sales * IS_SUPPLIED.sum() / 2) * each.size
            lost[n, -1] = max(books.stock[n, -1] - kept, 0)
    books.post(days[-1], "Negative Adjmt.", -lost)


def _items(products: list[Product]) -> Iterator[Row]:
    for each in {each.item_no: each for each in products}.values():
        yield {
            "item_no": each.item_no,
            "description": each.description,
            "item_category_code": each.category,
            "vendor_no": each.vendor_no,
            "unit_cost": each.unit_cost,
            "unit_price": round(each.unit_cost * MARKUP, 2),
            "base_unit_of_measure": each.unit,
            "type": "Inventory",
            "blocked": each.description == "Studio Teapot",
        }


def _locations() -> Iterator[Row]:
    yield {"location_code": WAREHOUSE, "name": "Central Warehouse", "replenish_from": ""}
    yield {"location_code": HUB, "name": "Northern Hub", "replenish_from": SUPPLIERS[HUB]}
    yield {"location_code": IN_TRANSIT, "name": "On the road", "use_as_in_transit": True}
    for code, name in zip(STORE_CODES, STORES, strict=True):
        yield {"location_code": code, "name": name, "replenish_from": SUPPLIERS.get(code, "")}


def _vendors() -> Iterator[Row]:
    for category, terms in TERMS.items():
        for vendor in VENDORS[category]:
            yield {
                "vendor_no": vendor,
                "lead_time_days": terms.lead_time_days,
                "order_weekdays": terms.order_weekdays,
                "delivery_weekdays": terms.delivery_weekdays,
                "minimum_order_value": terms.minimum_order_value,
            }


def _parameters(products: list[Product]) -> Iterator[Row]:
    for category, terms in TERMS.items():
        yield {
            "item_category_code": category,
            "transfer_lead_time_days": TRANSFER_DAYS,
            "transfer_order_weekdays": terms.transfer_weekdays,
            "order_multiple": terms.order_multiple,
            "transfer_multiple": terms.transfer_multiple,
        }
    number = {each.description: each.item_no for each in products}
    levels = {"calculation_type": "stock_levels", "reorder_point": 3, "maximum_inventory": 8}
    yield {"item_no": number["Classic Mug"], "transfer_order_weekdays": "daily", **levels}
    estimate = {"calculation_type": "manual_estimate", "manual_daily_sales": 12, "stock_cover_days": 7}
    yield {"item_no": number["Loose Pears"], "location_code": STORE_CODES[0], **estimate}


def _promotion(promotion: shoppers.Promotion, products: list[Product]) -> Row:
    return {
        "promotion_code": f"{promotion.start:%G-W%V}",
        "item_no": products[promotion.product].item_no,
        "start_date": promotion.start,
        "end_date": promotion.end,
        "discount_percent": promotion.discount_percent,
    }


def _sku(product: Product) -> Row:
    return {"item_no": product.item_no, "variant_code": product.variant_code}


def _on_order(books: Books, days: list[date], at: np.ndarray) -> Iterator[tuple[Product, str, float, date]]:
    """What is still to come to the locations that `at` marks: the product, location, quantity and day."""
    due = books.due[len(days) :] * at
    for later, place, location in np.argwhere(due).tolist():
        product = books.products[place]
        yield product, LOCATIONS[location], due[later, place, location] / product.size, days[-1] + timedelta(later + 1)


def _order_line(number: str, product: Product, location: str, quantity: float) -> Row:
    document = {"document_type": "Order", "document_no": number, "line_no": 1, "type": "Item"}
    return document | _sku(product) | {"location_code": location, "outstanding_qty_base": quantity}


def _purchase_lines(books: Books, days: list[date]) -> Iterator[Row]:
    overdue = [
        (each, location, 10.0 * each.terms.order_multiple, days[-1] - timedelta(late))
        for description, location, late in OVERDUE
        for each in books.products
        if each.description == description
    ]
    for n, (product, location, quantity, day) in enumerate([*overdue, *_on_order(books, days, ~IS_SUPPLIED)], 1):
        yield _order_line(f"PO-{n:04}", product, location, quantity) | {"expected_receipt_date": day}


def _transfer_lines(books: Books, days: list[date]) -> Iterator[Row]:
    for n, (product, store, quantity, day) in enumerate(_on_order(books, days, IS_SUPPLIED), 1):
        route = {"transfer_from_code": SUPPLIERS[store], "transfer_to_code": store}
        goods = {"outstanding_qty_base": quantity, "qty_in_transit_base": 0, "shipment_date": day, "receipt_date": day}
        yield {"document_no": f"TO-{n:04}", "line_no": 1} | _sku(product) | route | goods


def _sales_lines(products: list[Product], work_date: date, rng: np.random.Generator) -> Iterator[Row]:
    for n, place in enumerate(rng.choice(len(products), 12, replace=False), 1):
        line = _order_line(f"SO-{n:04}", products[place], str(rng.choice(STORE_CODES)), 2)
        yield line | {"shipment_date": work_date + timedelta(int(rng.integers(1, 6)))}


def _unposted_sales(books: Books, rng: np.random.Generator) -> Iterator[Row]:
    for place, product in enumerate(books.products):
        store = int(rng.integers(len(STORE_CODES)))
        if rng.random() < 0.3 and books.stock[place, store] >= product.size:
            yield _sku(product) | {"location_code": STORE_CODES[store], "quantity": 1}
