"""The calculations, one SKU and one day at a time in exact fractions: slow, and easy to check by eye.

Tables are lists of dicts with clean codes, options as captions and quantities as Decimal.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

from replen_actors.base.date_formulas import apply_formula

DAY = timedelta(1)
KEY = ("item_no", "variant_code", "location_code")
DEFAULT_PROFILE = {
    "lines": [
        {"start": "-3W", "end": "-1D", "weight": 75},
        {"start": "-6W", "end": "-3W-1D", "weight": 15},
        {"start": "-8W", "end": "-6W-1D", "weight": 10},
    ]
}
SCOPES = [
    {"item_no", "variant_code", "location_code"},
    {"item_no", "location_code"},
    {"item_no", "variant_code"},
    {"item_no"},
    {"item_category_code", "location_code"},
    {"item_category_code"},
    {"location_code"},
    set(),
]
EFFECT = {
    "qty_on_purchase_order": 1,
    "qty_on_purchase_return": -1,
    "qty_on_sales_order": -1,
    "qty_in_transfer_in": 1,
    "qty_in_transfer_out": -1,
    "qty_on_assembly_order": 1,
    "qty_on_assembly_component": -1,
}


@dataclass
class Expected:
    item_quantities: list = field(default_factory=list)
    out_of_stock: list = field(default_factory=list)
    skipped: int = 0


def reference(tables, settings, work_date):
    return Chain(tables, settings, work_date).calculate()


def sku_of(row, location="location_code"):
    return row.get("item_no") or "", row.get("variant_code") or "", row.get(location) or ""


def scope_of(row):
    return {column for column in (*KEY, "item_category_code") if row.get(column)}


def days_between(first, last):
    return [first + n * DAY for n in range((last - first).days + 1)]


def round5(value):
    units = int(abs(value) * 100_000 + Fraction(1, 2))
    return Decimal(units if value >= 0 else -units).scaleb(-5)


def once(rows, *key):
    """`rows` without repeats; a row that lacks the key's last column is never a repeat."""
    unique = {}
    for n, row in enumerate(rows):
        unique[n if row.get(key[-1]) is None else tuple(map(row.get, key))] = row
    return list(unique.values())


class Chain:
    def __init__(self, tables, settings, work_date):
        self.tables, self.settings, self.today = defaultdict(list, tables), settings, work_date
        self.options = settings.get("calculation", {})
        entries = once(self.tables["item_ledger_entries"], "entry_no")
        self.ledger = [entry for entry in entries if entry["posting_date"] <= work_date]
        self.items = {row["item_no"]: row for row in self.tables["items"]}
        self.locations = {row["location_code"]: row for row in self.tables["locations"]}
        self.parameters = [
            row
            for row in self.tables["parameters"]
            if (row.get("active_from") or date.min) <= work_date <= (row.get("active_to") or date.max)
        ]
        self.open = defaultdict(Counter)
        for sku, column, quantity, _ in self.open_quantities():
            self.open[sku][column] += quantity

    def calculate(self):
        result = Expected()
        for sku in sorted(self.skus()):
            if self.is_skipped(sku):
                result.skipped += 1
                continue
            key = dict(zip(KEY, sku, strict=True))
            closing = self.closing(sku)
            periods = [] if self.parameter(sku, "exclude_from_out_of_stock") else self.periods(closing)
            result.out_of_stock += [key | period for period in periods]
            result.item_quantities.append(key | self.stock(sku, closing) | self.sales(sku, closing, periods))
        return result

    def in_window(self, kind, day):
        window = self.options.get("documents", {}).get(kind)
        if window == "exclude":
            return False
        if window is None or day is None:
            return True
        return apply_formula(window["start"], self.today) <= day <= apply_formula(window["end"], self.today)

    def open_quantities(self):
        for kind, dated, columns in [
            ("purchase", "expected_receipt_date", {"Order": "order", "Return Order": "return"}),
            ("sales", "shipment_date", {"Order": "order"}),
        ]:
            for row in once(self.tables[f"{kind}_lines"], "document_type", "document_no", "line_no"):
                column = columns.get(row.get("document_type", "Order"))
                stocked = row.get("type", "Item") == "Item" and not row.get("drop_shipment")
                if column and stocked and self.in_window(kind, row.get(dated)):
                    yield sku_of(row), f"qty_on_{kind}_{column}", row["outstanding_qty_base"], row.get(dated)
        for row in once(self.tables["transfer_lines"], "document_no", "line_no"):
            if row.get("derived_from_line_no"):
                continue
            if self.in_window("transfer_in", row.get("receipt_date")):
                coming = row["outstanding_qty_base"] + (row.get("qty_in_transit_base") or 0)
                yield sku_of(row, "transfer_to_code"), "qty_in_transfer_in", coming, row.get("receipt_date")
            if self.in_window("transfer_out", row.get("shipment_date")):
                source = sku_of(row, "transfer_from_code")
                yield source, "qty_in_transfer_out", row["outstanding_qty_base"], row.get("shipment_date")
        for row in self.tables["assembly_headers"]:
            yield sku_of(row), "qty_on_assembly_order", row["remaining_qty_base"], None
        for row in self.tables["assembly_lines"]:
            yield sku_of(row), "qty_on_assembly_component", row["remaining_qty_base"], None
        for row in self.tables["unposted_sales"]:
            yield sku_of(row), "qty_sold_not_posted", row["quantity"], None

    def skus(self):
        named = {sku_of(row) for row in self.parameters if scope_of(row) >= {"item_no", "location_code"}}
        found = {*map(sku_of, self.ledger), *self.open}
        with_variants = {item for item, variant, _ in found | named if variant}
        return found | {sku for sku in named if sku[1] or sku[0] not in with_variants}

    def parameter(self, sku, name):
        value = self.from_rows(sku, name)
        return self.settings.get("defaults", {}).get(name) if value is None else value

    def from_rows(self, sku, name, local=False):
        facts = self.items.get(sku[0], {}) | dict(zip(KEY, sku, strict=True))
        for scope in (scope for scope in SCOPES if "location_code" in scope or not local):
            rows = [
                row
                for row in self.parameters
                if scope_of(row) == scope
                and all(row[column] == facts.get(column) for column in scope)
                and row.get(name) is not None
            ]
            if rows:
                return max(rows, key=lambda row: row.get("active_from") or date.min)[name]
        return None

    def is_skipped(self, sku):
        item, location = self.items.get(sku[0], {}), self.locations.get(sku[2], {})
        return (
            item.get("blocked")
            or item.get("type") in ("Service", "Non-Inventory")
            or location.get("use_as_in_transit")
            or location.get("active") is False
            or self.parameter(sku, "exclude_from_replenishment")
        )

    def closing(self, sku):
        """Stock at the end of each day from the SKU's first entry to the work date."""
        moved = Counter()
        for entry in self.ledger:
            if sku_of(entry) == sku:
                moved[entry["posting_date"]] += entry["quantity"]
        closing = {}
        for day in days_between(min(moved), self.today) if moved else []:
            closing[day] = closing.get(day - DAY, 0) + moved[day]
        return closing

    def periods(self, closing):
        periods, out = [], False
        for day, stock in closing.items():
            if stock <= 0 and not out:
                periods.append({"date_out_of_stock": day, "date_in_stock": None, "days_out": 0})
            if stock > 0 and out:
                periods[-1]["date_in_stock"] = day
            if stock <= 0 or out:
                periods[-1]["days_out"] += 1
            out = stock <= 0
        return periods

    def closed_days(self, location):
        rows = self.tables["closed_days"]
        closed = {row["date"] for row in rows if row.get("location_code") in (None, "", location)}
        sales = [e["posting_date"] for e in self.ledger if (sku_of(e)[2], e["entry_type"]) == (location, "Sale")]
        last = max(sales, default=self.today)
        if sum((last - day).days < 28 for day in sales) >= 1000:
            closed.update(days_between(last + DAY, self.today))
        return closed

    def stock(self, sku, closing):
        amounts = self.open[sku]
        inventory = closing.get(self.today, 0) - amounts["qty_sold_not_posted"]
        return {
            "work_date": self.today,
            "inventory": inventory,
            **{column: amounts[column] for column in ("qty_sold_not_posted", *EFFECT)},
            "effective_inventory": inventory + sum(sign * amounts[column] for column, sign in EFFECT.items()),
        }

    def profile(self, sku):
        """Each line's days and weight."""
        profiles = {"DEFAULT": DEFAULT_PROFILE} | self.settings.get("sales_profiles", {})
        return [
            (
                set(days_between(*(apply_formula(line[end], self.today) for end in ("start", "end")))),
                Fraction(str(line.get("weight", 1))),
            )
            for line in profiles[self.parameter(sku, "sales_profile") or "DEFAULT"]["lines"]
        ]

    def sales(self, sku, closing, periods):
        kinds = ["Sale"]
        if self.options.get("consumption_as_sales"):
            kinds += ["Negative Adjmt.", "Assembly Consumption"]
        sold, adjusted = Counter(), Counter()
        for entry in self.ledger:
            if sku_of(entry) == sku and entry["entry_type"] in kinds:
                sold[entry["posting_date"]] -= entry["quantity"]
        for row in self.tables["sales_adjustments"]:
            if sku_of(row) == sku and row["date"] <= self.today:
                adjusted[row["date"]] += row["quantity"]
        lines, closed = self.profile(sku), self.closed_days(sku[2])

        def average(chosen):
            kept = [(days & chosen, weight) for days, weight in lines if (days & chosen) - closed]
            total_weight, result = sum(weight for _, weight in kept), 0
            for days, weight in kept:
                demand = Fraction(sum(sold[day] + adjusted[day] for day in days))
                result += round5(demand * weight / (len(days - closed) * total_weight))
            return max(0, result)

        plain = average(set(closing))
        in_stock = average({day for day in closing if closing.get(day - DAY, 0) > 0 and closing[day] > 0})
        if self.parameter(sku, "exclude_from_out_of_stock"):
            in_stock = plain
        out = {d for p in periods for d in days_between(p["date_out_of_stock"], p["date_in_stock"] or self.today)}
        return {
            "daily_sales": max(in_stock, plain) if self.options.get("sales_floor", True) else in_stock,
            "daily_sales_in_stock": in_stock,
            "daily_sales_plain": plain,
            "adjusted_sales": sum(adjusted[day] for days, _ in lines for day in days),
            "days_out_of_stock": sum(len(days & out) for days, _ in lines),
            "sales_date_from": min(min(days) for days, _ in lines),
            "sales_date_to": max(max(days) for days, _ in lines),
            "no_of_sales_dates": sum(len(days) for days, _ in lines),
        }
