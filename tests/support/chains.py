"""Small random chains that are valid input but awkward in every way, and the means to write them out."""

import json
import random
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from tests.reference.figures import KEY, SCOPES, scope_of

ITEMS = ["0070", "10", "100", "9", "A.1", "AB", "B 2", "Z", "ÉCLAIR"]
LOCATIONS = ["", "EAST", "S1", "S10", "S2"]
CATEGORIES = ["FOOD", "HOME"]
ENTRY_TYPES = ["Purchase", "Positive Adjmt.", "Negative Adjmt.", "Transfer", "Assembly Consumption", "Output"]
SPANS = [
    ("-1W", "-1D"),
    ("-2W", ""),
    ("-CM", "CM"),
    ("-10D", "1W"),
    ("-1M-CM", "-1M+CM"),
    ("-8W", "-3W"),
    ("-1D", "-1D"),
    ("-1Y", "-1Y+2W"),
    ("1D", "5D"),
]
BY_AVERAGE = {"calculation_type": "average_usage"}
"""The `[defaults]` of tests whose quantities follow from the plain average."""


def random_chain(seed):
    """Tables, settings shaped like replen.toml, and a work date."""
    dice = Dice(seed)
    settings = dice.settings()
    ledger = dice.ledger()
    optional = {
        "purchase_lines": dice.order_lines("expected_receipt_date"),
        "sales_lines": dice.order_lines("shipment_date"),
        "transfer_lines": dice.transfer_lines(),
        "assembly_headers": dice.some(lambda: dice.sku() | {"remaining_qty_base": dice.quantity()}, 3),
        "assembly_lines": dice.some(lambda: dice.sku() | {"remaining_qty_base": dice.quantity()}, 3),
        "unposted_sales": dice.some(lambda: dice.sku() | {"quantity": dice.signed()}, 5),
        "sales_adjustments": dice.some(lambda: dice.sku() | {"date": dice.day(), "quantity": dice.signed()}, 30),
        "closed_days": dice.some(lambda: {"location_code": dice.choice(LOCATIONS), "date": dice.day(25)}, 30),
        "items": [dice.item(code) for code in dice.items if dice.chance(0.8)],
        "locations": [dice.location(code) for code in dice.locations if code and dice.chance(0.8)],
        "parameters": dice.parameters(["DEFAULT", *settings["sales_profiles"]]),
    }
    tables = {name: rows for name, rows in optional.items() if rows and dice.chance(0.8)}
    return {"item_ledger_entries": ledger} | tables, settings, dice.today


def ordering_chain(seed):
    """A random chain with warehouses and every kind of ordering value."""
    tables, settings, today = random_chain(seed)
    dice = Dice(seed)
    warehouses = [dice.choice([*filter(None, dice.locations), "W"]), "W2"]

    def values(chance):
        amounts = (0, 1, 2, 5, 12, 40, 2.5)
        choices = {
            "calculation_type": ["average_usage", "manual_estimate", "manual_estimate", "stock_levels"],
            **dict.fromkeys(["stock_cover_days", "warehouse_cover_days"], (0, 3, 7, 14, 30)),
            **dict.fromkeys(["lead_time_days", "transfer_lead_time_days"], (0, 1, 4, 20)),
            **dict.fromkeys(["manual_daily_sales", "reorder_point", "maximum_inventory"], amounts),
            **dict.fromkeys(["order_multiple", "transfer_multiple"], (0, 1, 6, 0.25, 3.3)),
            **dict.fromkeys(["block_purchase", "block_transfer"], (False,) * 5 + (True,)),
            "rounding_precision_percent": [0, 30, 50, 100, 250],
            "vendor_no": ["V1", "V2"],
        }
        return {name: dice.choice(among) for name, among in choices.items() if dice.chance(chance)}

    settings["defaults"] |= {"stock_cover_days": 10} if dice.chance(0.8) else {}
    settings["defaults"] |= values(0.5) | ({"replenish_from": warehouses[0]} if dice.chance(0.7) else {})
    settings["calculation"]["overdue_days"] = dice.choice([60, 10, 0])
    rows = tables.get("parameters", [])
    # These start on a day that no other row does, so that none conflicts.
    places = {*dice.locations, *warehouses} - {""}
    rows += [{"location_code": code, "active_from": date(2000, 1, 1)} for code in sorted(places)]
    for row in rows:
        row |= values(0.2)
        if not scope_of(row):  # such a row may not name a vendor
            row.pop("vendor_no", None)
        if row.get("location_code") in warehouses:
            row["replenish_from"] = row["location_code"]
        elif row.get("location_code") and dice.chance(0.3):
            row["replenish_from"] = dice.choice(warehouses)
    for row in tables.get("items", []):
        row |= {"vendor_no": dice.choice(["", "V3"]), "unit_cost": dice.choice([None, Decimal("1.23457"), Decimal(0)])}
    stock = {"posting_date": today - timedelta(9), "entry_type": "Purchase", "location_code": warehouses[0]}
    tables["item_ledger_entries"] += [dice.sku() | stock | {"quantity": Decimal(dice.randrange(60))} for _ in range(8)]
    return tables | {"parameters": rows}, settings, today


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.today = date(2024, 1, 1) + timedelta(self.randrange(1000))
        self.items = self.sample(ITEMS, self.randint(2, 6))
        self.locations = self.sample(LOCATIONS, self.randint(2, 4))
        self.variants = {item: self.choice([[""], [""], ["", "RED"], ["L", "XL"]]) for item in self.items}

    def chance(self, probability):
        return self.random() < probability

    def some(self, make, most):
        return [make() for _ in range(self.randint(0, most))]

    def day(self, back=70, ahead=5):
        return self.today + timedelta(self.randint(-back, ahead))

    def due(self):
        return self.day(40, 40) if self.chance(0.8) else None

    def quantity(self):
        if self.chance(0.1):
            return Decimal(self.randrange(10 ** self.choice([1, 6, 12]))).scaleb(-5)
        return Decimal(self.choice(["0", "0.1", "0.2", "0.3", "1", "1", "1", "2", "3", "12"]))

    def signed(self):
        return self.quantity() * self.choice([1, 1, 1, -1])

    def sku(self):
        item = self.choice(self.items)
        return dict(zip(KEY, (item, self.choice(self.variants[item]), self.choice(self.locations)), strict=True))

    def with_repeats(self, rows):
        rows = rows + [dict(row) for row in rows if self.chance(0.1)]
        return self.sample(rows, len(rows))

    def without_some(self, rows, *columns):
        dropped = [column for column in columns if self.chance(0.15)]
        return [{name: value for name, value in row.items() if name not in dropped} for row in rows]

    def ledger(self):
        def entry(sku, day, kind, quantity):
            return sku | {"posting_date": day, "entry_type": kind, "quantity": quantity}

        rows = [entry(self.sku(), self.day(60, -1), "Purchase", Decimal(5))]
        for _ in range(self.randint(1, 14)):
            sku, age, stock = self.sku(), self.choice([-2, 0, 3, 20, 70, 70, 400]), Decimal(0)
            for day in sorted(self.some(lambda age=age: self.day(age), 30)):
                if stock > 0 and self.chance(0.2):
                    kind, quantity = "Sale", -stock
                elif self.chance(0.6 if stock > 0 else 0.2):
                    kind, quantity = "Sale", -self.signed()
                else:
                    kind, quantity = self.choice(ENTRY_TYPES), self.signed()
                stock += quantity
                rows.append(entry(sku, day, kind, quantity))
        if self.chance(0.15):
            # A location of its own, so that the count lands on either side of what makes one busy.
            busy, last = {"location_code": "BUSY"}, self.day(12, 0)
            ages = [0, 27, 28, *(self.randrange(28) for _ in range(self.choice([997, 998, 1100])))]
            rows += [entry(self.sku() | busy, last - timedelta(age), "Sale", Decimal(-1)) for age in ages]
            rows += [entry(self.sku() | busy, self.day(), "Purchase", Decimal(400)) for _ in range(6)]
        numbered = [{"entry_no": n} | row for n, row in enumerate(self.sample(rows, len(rows)), start=1)]
        return self.without_some(self.with_repeats(numbered), "entry_no")

    def numbered(self, rows):
        return self.with_repeats(
            [{"document_no": f"D{n // 3}", "line_no": (n % 3 + 1) * 10_000} | row for n, row in enumerate(rows)]
        )

    def order_lines(self, dated):
        def line():
            return self.sku() | {
                "document_type": self.choice(["Order"] * 4 + ["Return Order", "Quote", "Blanket Order"]),
                "type": self.choice(["Item"] * 6 + ["G/L Account", "Charge (Item)"]),
                "drop_shipment": self.chance(0.15),
                "outstanding_qty_base": self.signed(),
                dated: self.due(),
            }

        return self.without_some(self.numbered(self.some(line, 10)), "document_type", "type", "drop_shipment", dated)

    def transfer_lines(self):
        def line():
            sku, (source, target) = self.sku(), self.sample(LOCATIONS[1:], 2)
            return {
                "item_no": sku["item_no"],
                "variant_code": sku["variant_code"],
                "transfer_from_code": source,
                "transfer_to_code": target,
                "outstanding_qty_base": self.quantity(),
                "qty_in_transit_base": self.quantity(),
                "shipment_date": self.due(),
                "receipt_date": self.due(),
                "derived_from_line_no": self.choice([0, 0, 0, None, 10_000]),
            }

        return self.without_some(self.numbered(self.some(line, 6)), "qty_in_transit_base", "derived_from_line_no")

    def item(self, code):
        return {
            "item_no": code,
            "item_category_code": self.choice(["", *CATEGORIES]),
            "type": self.choice(["Inventory"] * 18 + ["Service", "Non-Inventory"]),
            "blocked": self.chance(0.07),
        }

    def location(self, code):
        return {"location_code": code, "use_as_in_transit": self.chance(0.07), "active": self.chance(0.93)}

    def parameters(self, profiles):
        # Keyed by scope and date, because two rows that share both would conflict.
        rows = {}
        for _ in range(self.randint(0, 12)):
            facts, columns = self.sku() | {"item_category_code": self.choice(CATEGORIES)}, self.choice(SCOPES)
            scope = {name: value if name in columns else "" for name, value in facts.items()}
            for _ in range(self.randint(1, 3)):
                start = self.choice([None, None, self.today, self.day(20)])
                end = max(start or date.min, self.day(3, 3)) if self.chance(0.3) else None
                rows[(*scope.values(), start)] = scope | {
                    "active_from": start,
                    "active_to": end,
                    "sales_profile": self.choice([None, *profiles]),
                    "exclude_from_replenishment": self.choice([None] * 6 + [False, False, True]),
                    "exclude_from_out_of_stock": self.choice([None, None, None, False, True]),
                    "stock_cover_days": self.randint(1, 21),
                }
        return list(rows.values())

    def profile(self):
        lines = [{"start": start, "end": end or "0D"} for start, end in self.sample(SPANS, self.randint(1, 4))]
        if self.chance(0.7):
            lines = [line | {"weight": self.choice([1, 3, 75, 0.1, 2.5, 33.333])} for line in lines]
        return {"lines": lines}

    def settings(self):
        windows = ["exclude", {"start": "-1M", "end": "2W"}, {"start": "0D", "end": "CM"}]
        kinds = ["purchase", "sales", "transfer_in", "transfer_out"]
        profiles = {name: self.profile() for name in ("DEFAULT", "FAST", "SLOW") if self.chance(0.4)}
        defaults = {"sales_profile": self.choice(["DEFAULT", *profiles]), "exclude_from_out_of_stock": True}
        return {
            "calculation": {
                "consumption_as_sales": self.chance(0.3),
                "sales_floor": self.chance(0.7),
                "documents": {kind: self.choice(windows) for kind in kinds if self.chance(0.3)},
            },
            "sales_profiles": profiles,
            "defaults": BY_AVERAGE | {name: value for name, value in defaults.items() if self.chance(0.15)},
        }


def to_arrow(rows):
    columns = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in columns})


def to_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {to_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_toml, value)) + "]"
    return json.dumps(value)


def write_chain(folder, tables, settings, format="csv", files=1):
    """Write `folder`/input and replen.toml. With several `files`, each table is a folder of up to so many.

    Settings are written as top-level keys, so more sections can be appended to the file.
    """
    write = {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}[format]
    (folder / "input").mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        table, parts = to_arrow(rows), min(files, len(rows))
        for n in range(parts):
            path = folder / "input" / (f"{name}.{format}" if files == 1 else f"{name}/part-{n}.{format}")
            path.parent.mkdir(exist_ok=True)
            write(table.take(list(range(n, len(rows), parts))), path)
    text = "".join(f"{key} = {to_toml(value)}\n" for key, value in settings.items())
    (folder / "replen.toml").write_text(text, encoding="utf-8")
