"""A made-up grocery and homeware chain, for a first run without any data of one's own."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

DAYS = 120
WAREHOUSE, IN_TRANSIT = "CENTRAL", "TRUCK"
STORES = ("Harbour", "Old Town", "Riverside", "Station", "Northgate", "Market", "Hillcrest", "Campus")
STORE_CODES = tuple(f"S{number:02}" for number in range(1, len(STORES) + 1))
WEEKDAY_TRADE = (0.8, 0.8, 0.9, 1.0, 1.3, 1.5, 0.7)
COLOURS = ("BLUE", "GREY", "WHITE")
SIZES = {"PCS": 1, "KG": 1000}  # Stock is simulated in pieces or grams, so that it adds up exactly.

# Category: typical daily sales per store, typical cost, the ranges, and the products in each range.
CATALOGUE = {
    "DAIRY": (1.2, 1.6, "Meadow,Organic", "Whole Milk,Skimmed Milk,Butter,Cheddar,Feta,Yoghurt,Cream,Eggs"),
    "PRODUCE": (0.9, 1.9, "Loose", "Apples,Bananas,Carrots,Onions,Potatoes,Tomatoes,Pears,Grapes"),
    "PANTRY": (
        0.3,
        1.4,
        "Everyday,Finest,Organic",
        "Spaghetti,Basmati Rice,Olive Oil,Honey,Oats,Plain Flour,Chickpeas,Passata,Peanut Butter,"
        "Strawberry Jam,Muesli,Red Lentils,Mustard,Pesto",
    ),
    "DRINKS": (0.4, 2.2, "Everyday,Finest,Organic", "Coffee,Black Tea,Green Tea,Apple Juice,Lemonade,Cocoa"),
    "SNACKS": (0.4, 1.1, "Everyday,Finest,Organic", "Crisps,Almonds,Dark Chocolate,Shortbread,Popcorn,Dates"),
    "CLEANING": (0.2, 2.4, "Brite,Eco", "Dish Soap,Laundry Liquid,Sponges,Bin Bags,Kitchen Roll,Hand Wash"),
    "KITCHEN": (
        0.05,
        9.0,
        "Classic,Nordic,Studio",
        "Frying Pan,Saucepan,Peeler,Mug,Dinner Plate,Teapot,Chopping Board,Mixing Bowl,Wine Glass,Whisk",
    ),
    "TEXTILES": (0.06, 7.0, "Cotton", "Bath Towel,Hand Towel,Apron,Pillowcase"),
}

COLUMNS = {
    "item_ledger_entries": "entry_no item_no variant_code location_code posting_date entry_type quantity",
    "purchase_lines": "document_type document_no line_no type item_no variant_code location_code "
    "outstanding_qty_base expected_receipt_date",
    "sales_lines": "document_type document_no line_no type item_no variant_code location_code "
    "outstanding_qty_base shipment_date",
    "transfer_lines": "document_no line_no item_no variant_code transfer_from_code transfer_to_code "
    "outstanding_qty_base qty_in_transit_base shipment_date receipt_date",
    "unposted_sales": "item_no variant_code location_code quantity",
    "closed_days": "location_code date",
    "items": "item_no description item_category_code vendor_no unit_cost base_unit_of_measure type blocked",
    "locations": "location_code name replenish_from use_as_in_transit active",
    "parameters": "item_category_code location_code sales_profile stock_cover_days warehouse_cover_days "
    "lead_time_days transfer_lead_time_days reorder_point order_multiple transfer_multiple",
}

Tables = dict[str, list[tuple[Any, ...]]]


@dataclass(frozen=True)
class Product:
    item_no: str
    variant_code: str
    daily_sales: float
    size: int

    def quantity(self, amount: int) -> float:
        return amount if self.size == 1 else amount / self.size


def write_demo(folder: Path, work_date: date, seed: int = 7) -> None:
    """Write the chain's tables to `folder`/input, with a ledger that ends the day before `work_date`."""
    rng = np.random.default_rng(seed)
    days = [work_date - timedelta(DAYS - n) for n in range(DAYS)]
    tables: Tables = defaultdict(list)
    tables["locations"] = [
        (WAREHOUSE, "Central Warehouse", "", "false", "true"),
        (IN_TRANSIT, "On the road", "", "true", "true"),
        *((code, name, WAREHOUSE, "false", "true") for code, name in zip(STORE_CODES, STORES, strict=True)),
    ]
    tables["closed_days"] = [("", days[-33]), *((STORE_CODES[-1], d) for d in days if d.isoweekday() == 7)]
    tables["parameters"] = [
        ("", "", "DEFAULT", 10, 21, 5, 1, "", 12, ""),
        ("DAIRY", "", "", 5, 7, 2, "", "", "", 6),
        ("PRODUCE", "", "", 4, 6, 2, "", "", 10, 0.5),
        ("KITCHEN", "", "", 21, 45, 14, "", 2, 6, ""),
        ("TEXTILES", "", "", 21, 45, 21, "", 1, 10, ""),
        ("", STORE_CODES[-2], "", "", "", "", 3, "", "", ""),
    ]
    products = _add_items(tables, rng)
    stock = _add_ledger(tables, products, days, rng)
    _add_open_documents(tables, products, stock, work_date, rng)

    (folder / "input").mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        with (folder / "input" / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([COLUMNS[name].split(), *rows])


def _add_items(tables: Tables, rng: np.random.Generator) -> list[Product]:
    products: list[Product] = []
    for group, (category, (sales, cost, ranges, names)) in enumerate(CATALOGUE.items(), start=1):
        unit = "KG" if category == "PRODUCE" else "PCS"
        for n, (name, label) in enumerate(product(names.split(","), ranges.split(","))):
            item_no, description = str(group * 10_000 + n * 10), f"{label} {name}"
            unit_cost = f"{cost * rng.uniform(0.6, 1.6):.2f}"
            blocked = "true" if description == "Studio Teapot" else "false"
            tables["items"].append(
                (item_no, description, category, f"V{group}0{n % 2}", unit_cost, unit, "Inventory", blocked)
            )
            for variant in COLOURS if category == "TEXTILES" else ("",):
                products.append(Product(item_no, variant, sales * rng.lognormal(0, 0.6), SIZES[unit]))
    tables["items"].append(("90000", "Home Delivery", "", "", "0", "PCS", "Service", "false"))
    return products


def _add_ledger(tables: Tables, products: list[Product], days: list[date], rng: np.random.Generator) -> np.ndarray:
    """Trade day by day, and return the closing stock by product and store.

    Deliveries are weekly and sometimes missed, and an empty shelf sells nothing: hence the stock-outs.
    """
    ledger, closed = tables["item_ledger_entries"], set(tables["closed_days"])
    size = np.array([[p.size] for p in products])
    rate = np.outer([p.daily_sales for p in products], rng.uniform(0.6, 1.4, len(STORES)))
    shelf = (np.ceil(rate * 12).astype(int) + 1) * size
    stock, depot = np.zeros_like(shelf), np.zeros_like(size)

    def post(day: str, entry_type: str, amounts: np.ndarray, locations: tuple[str, ...]) -> None:
        rows, columns = np.nonzero(amounts)
        for row, column, amount in np.column_stack([rows, columns, amounts[rows, columns]]).tolist():
            p = products[row]
            sku = p.item_no, p.variant_code, locations[column]
            ledger.append((len(ledger) + 1, *sku, day, entry_type, p.quantity(amount)))

    for n, day in enumerate(days):
        today = day.isoformat()
        trading = np.array([not {("", day), (code, day)} & closed for code in STORE_CODES])
        due = trading & (np.arange(len(STORES)) % 6 == day.weekday()) & (rng.random(stock.shape) > 0.15)
        sent = np.where((due | (n == 0)) & (stock <= shelf * 0.6), (shelf - stock) // size * size, 0)
        total = sent.sum(axis=1, keepdims=True)
        bought = np.where(depot < total, 2 * shelf.sum(axis=1, keepdims=True), 0)
        depot += bought - total
        stock += sent
        shoppers = rng.poisson(rate * WEEKDAY_TRADE[day.weekday()] * trading)
        sold = np.minimum(stock, shoppers * np.where(size > 1, rng.integers(400, 1600, stock.shape), 1))
        spoiled = np.minimum(stock - sold, size * (rng.random(stock.shape) < 0.002) * trading)
        stock -= sold + spoiled
        post(today, "Purchase", bought, (WAREHOUSE,))
        post(today, "Transfer", np.hstack([-total, sent]), (WAREHOUSE, *STORE_CODES))
        post(today, "Sale", -sold, STORE_CODES)
        post(today, "Negative Adjmt.", -spoiled, STORE_CODES)
    ledger.append((len(ledger) + 1, "90000", "", STORE_CODES[0], today, "Sale", -1))
    return stock


def _add_open_documents(
    tables: Tables, products: list[Product], stock: np.ndarray, work_date: date, rng: np.random.Generator
) -> None:
    for n, p in enumerate(products):
        sku, store = (p.item_no, p.variant_code), int(rng.integers(len(STORES)))
        code, week = STORE_CODES[store], int(p.daily_sales * 7) + 1
        soon = work_date + timedelta(int(rng.integers(1, 6)))
        if rng.random() < 0.2:
            tables["purchase_lines"].append(("Order", f"PO-{n:04}", 1, "Item", *sku, WAREHOUSE, week * 12, soon))
        if rng.random() < 0.08:
            tables["sales_lines"].append(("Order", f"SO-{n:04}", 1, "Item", *sku, code, 2, soon))
        if rng.random() < 0.2:
            tables["transfer_lines"].append((f"TO-{n:04}", 1, *sku, WAREHOUSE, code, week, 0, work_date, soon))
        if rng.random() < 0.3 and stock[n, store] >= p.size:
            tables["unposted_sales"].append((*sku, code, 1))
