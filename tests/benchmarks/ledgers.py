"""Seeded ledgers of several shapes, in posting order: a history, and then one file per night."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

LAST_DAY = date(2026, 9, 17)
KINDS = pa.array(["Sale", "Purchase", "Negative Adjmt."])
ROW_GROUP_ROWS = 1_000_000


@dataclass(frozen=True)
class Shape:
    items: int = 20_000
    stores: int = 50
    days: int = 365
    nights: int = 3
    """How many of the last days get a file each."""
    busyness: float = 1
    line_per_sale: bool = False
    suffix: str = "parquet"


def coded(ids, names):
    return pa.DictionaryArray.from_arrays(np.asarray(ids, np.int32), names)


def codes(shape):
    """Item and variant of each article, and the stores. One item in fifty comes in three sizes."""
    articles = [(f"{100_000 + 3 * n}", size) for n in range(shape.items) for size in ("SML" if n % 50 == 49 else [""])]
    items, variants = (pa.array(column).dictionary_encode() for column in zip(*articles, strict=True))
    return items, variants, pa.array([f"L{n:03}" for n in range(shape.stores)])


def trade(shape):
    """A table per day. Early items sell most, shelves are refilled late, and some receipts are back-dated."""
    random = np.random.default_rng(2026)
    items, variants, stores = codes(shape)
    appeal = random.gamma(0.9, 0.075, len(items)) * np.linspace(1.6, 0.6, len(items)) ** 2 * shape.busyness
    if shape.items == 1:
        appeal[:] = shape.busyness
    rate = np.outer(random.uniform(0.5, 1.5, shape.stores), appeal).ravel().astype(np.float32)
    chance = 1 - np.exp(-rate)
    pack = np.tile(np.where(random.random(len(items)) < 0.05, 0.25, 1), shape.stores)
    capacity = (rate * 20 + 2).astype(np.int32)
    shelf, arrives, entries = np.zeros_like(capacity), random.integers(0, 8, len(rate), np.int32), 0

    for day in range(shape.days):
        refilled = np.flatnonzero(arrives == day)
        received = capacity[refilled] - shelf[refilled]
        shelf[refilled], arrives[refilled] = capacity[refilled], -1
        buying = np.flatnonzero((random.random(len(rate), np.float32) < chance) & (shelf > 0))
        sold = np.minimum(1 + random.poisson(np.maximum(rate[buying] / chance[buying] - 1, 0)), shelf[buying])
        luck = random.random(len(buying))
        sold[luck < 0.005] = -1  # a return
        shelf[buying] -= sold
        low = buying[(shelf[buying] * 10 <= capacity[buying] * 3) & (arrives[buying] < 0)]
        arrives[low] = day + random.integers(2, 12, len(low))

        order = np.argsort(buying // len(items) + random.random(len(buying)))  # each store's tills, in no order
        if shape.line_per_sale:
            order, sold = np.repeat(order, np.abs(sold[order])), np.sign(sold)
        sku = np.concatenate([refilled, buying[order]])
        days_late = np.zeros(len(sku), np.int32)
        days_late[: len(refilled) : 100] = min(day, 9)
        article = sku % len(items)
        yield pa.table(
            {
                "entry_no": np.arange(entries + 1, entries + len(sku) + 1),
                "item_no": items.take(article),
                "variant_code": variants.take(article),
                "location_code": coded(sku // len(items), stores),
                "posting_date": np.datetime64(LAST_DAY - timedelta(shape.days - 1 - day)) - days_late,
                "entry_type": coded(np.concatenate([np.ones(len(refilled)), 2 * (luck[order] > 0.995)]), KINDS),
                "quantity": np.concatenate([received, -sold[order]]) * pack[sku],
            }
        )
        entries += len(sku)


def write(path, tables):
    first = next(tables := iter(tables))
    if path.suffix == ".csv":
        writer = csv.CSVWriter(path, first.schema)
    else:
        writer = pq.ParquetWriter(path, first.schema, store_schema=False)
    with writer:
        pending = [first]
        for table in tables:
            if sum(map(len, pending)) >= ROW_GROUP_ROWS:
                writer.write_table(pa.concat_tables(pending).combine_chunks())
                pending = []
            pending.append(table)
        writer.write_table(pa.concat_tables(pending).combine_chunks())


def write_ledger(folder, shape):
    """Returns the history's file, and each night's with the work date that follows it. Made only once."""
    history = folder / f"history.{shape.suffix}"
    days = [LAST_DAY - timedelta(back) for back in reversed(range(shape.nights))]
    nights = [(folder / f"{day}.{shape.suffix}", day + timedelta(1)) for day in days]
    if not nights[-1][0].exists():
        folder.mkdir(parents=True, exist_ok=True)
        tables = trade(shape)
        write(history, (next(tables) for _ in range(shape.days - shape.nights)))
        for (path, _), table in zip(nights, tables, strict=True):
            write(path, [table])
    return history, nights


def write_optional_tables(folder, shape):
    """Every other input table, with a `parameters` row for each SKU. Returns the number of rows."""
    random = np.random.default_rng(7)
    items, variants, stores = codes(shape)
    count = len(items) * shape.stores

    def skus(size=None):
        sku = np.arange(count) if size is None else random.integers(0, count, size)
        article = sku % len(items)
        return {
            "item_no": items.take(article),
            "variant_code": variants.take(article),
            "location_code": coded(sku // len(items), stores),
        }

    def lines(size, quantity, *dates):
        numbers = np.arange(size)
        days = {name: np.datetime64(LAST_DAY) + random.integers(-30, 30, size) for name in dates}
        keys = {"document_no": pa.array(numbers // 20).cast(pa.string()), "line_no": numbers % 20}
        return skus(size) | days | keys | {quantity: random.integers(1, 30, size)}

    transfers = lines(count // 10, "outstanding_qty_base", "shipment_date", "receipt_date")
    transfers |= {"transfer_to_code": transfers.pop("location_code"), "transfer_from_code": ["L000"] * (count // 10)}
    names = items.dictionary
    tables = {
        "purchase_lines": lines(count // 10, "outstanding_qty_base", "expected_receipt_date"),
        "sales_lines": lines(count // 50, "outstanding_qty_base", "shipment_date"),
        "transfer_lines": transfers,
        "assembly_headers": lines(count // 500, "remaining_qty_base"),
        "assembly_lines": lines(count // 100, "remaining_qty_base"),
        "unposted_sales": lines(count // 20, "quantity"),
        "sales_adjustments": lines(count // 20, "quantity", "date"),
        "closed_days": {"location_code": stores, "date": np.datetime64(LAST_DAY) - np.arange(shape.stores)},
        "items": {
            "item_no": names,
            "item_category_code": np.arange(len(names)) % 40,
            "blocked": random.random(len(names)) < 0.01,
        },
        "item_units_of_measure": {
            "item_no": names,
            "code": ["BOX"] * len(names),
            "qty_per_unit_of_measure": [12] * len(names),
        },
        "locations": {"location_code": stores, "name": stores},
        "parameters": skus()
        | {
            "sales_profile": coded(np.zeros(count), pa.array(["DEFAULT"])),
            "exclude_from_replenishment": random.random(count) < 0.01,
            "exclude_from_out_of_stock": random.random(count) < 0.01,
            "stock_cover_days": random.integers(3, 30, count),
        },
    }
    for name, columns in tables.items():
        write(folder / f"{name}.parquet", [pa.table(columns)])
    return sum(len(pa.table(columns)) for columns in tables.values())


def write_supply_tables(folder, shape):
    """Two tiers of warehouses, 200 vendors with days and minimums, and rules for a fifth of the items."""
    random = np.random.default_rng(7)
    items, _, stores = codes(shape)
    names, stores, today = items.dictionary, stores.to_pylist(), np.datetime64(LAST_DAY)
    count, vendors = len(names), [f"V{number}" for number in range(200)]
    rule = random.integers(0, 25, count)

    def where(number, values):
        return pa.array(np.broadcast_to(values, count), mask=rule != number)

    rows = {
        "item_no": names,
        "shelf_life_days": where(0, 7),
        "minimum_order_quantity": where(1, 24),
        "range_to": where(2, today + random.integers(-30, 60, count)),
        "cross_dock": where(3, True),
        "safety_stock": where(4, 2),
        "like_item": names.take(pa.array(np.arange(count) // 2, mask=np.arange(count) % 200 != 199)),
    }
    tables = {
        "items": {
            "item_no": names,
            "vendor_no": random.choice(vendors, count),
            "unit_cost": random.integers(1, 20, count),
        },
        "vendors": {
            "vendor_no": vendors,
            "lead_time_days": random.integers(2, 8, 200),
            "order_weekdays": random.choice(["Mon-Sun", "Mon Thu", "Tue-Thu"], 200),
            "minimum_order_value": random.integers(1, 30, 200) * 100,
        },
        "locations": {
            "location_code": ["WH", "HUB", *stores],
            "replenish_from": ["", "WH", *(("WH", "HUB", "VENDOR")[place % 3] for place in range(len(stores)))],
        },
        "location_groups": {"location_group": ["NORTH"] * len(stores[::2]), "location_code": stores[::2]},
        "parameters/items": rows,
        "parameters/groups": {"location_group": ["NORTH"], "transfer_delivery_weekdays": ["Tue Fri"]},
    }
    (folder / "parameters").mkdir()
    for name, columns in tables.items():
        write(folder / f"{name}.parquet", [pa.table(columns)])
    return sum(len(pa.table(columns)) for columns in tables.values())
