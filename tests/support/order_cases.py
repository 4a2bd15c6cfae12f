"""Builders for small ordering cases: one item, a few locations and their open lines."""

from datetime import date, timedelta
from decimal import Decimal

import replen_actors
from tests.support.chains import BY_AVERAGE, to_arrow

TODAY = date(2026, 10, 1)


def on(days_ahead):
    return None if days_ahead is None else TODAY + timedelta(days_ahead)


def entry(location, days_ahead, kind, quantity):
    row = {"item_no": "A", "location_code": location, "posting_date": on(days_ahead), "entry_type": kind}
    return row | {"quantity": Decimal(str(quantity))}


def shelf(location="S1", stock=0, daily=10):
    """The entries of a SKU that has sold so much a day on average, and now has this stock."""
    return [entry(location, -61, "Purchase", 28 * daily + stock), entry(location, -1, "Sale", -28 * daily)]


def line(kind, quantity, days_ahead, location="S1"):
    """One open line, as the keyword argument for its table."""
    table, dated, more = {
        "purchase": ("purchase_lines", "expected_receipt_date", {}),
        "purchase return": ("purchase_lines", "expected_receipt_date", {"document_type": "Return Order"}),
        "sales order": ("sales_lines", "shipment_date", {}),
        "transfer in": ("transfer_lines", "receipt_date", {"transfer_from_code": "X", "transfer_to_code": location}),
        "transfer out": ("transfer_lines", "shipment_date", {"transfer_from_code": location, "transfer_to_code": "X"}),
        "assembly": ("assembly_headers", "due_date", {}),
        "component": ("assembly_lines", "due_date", {}),
    }[kind]
    amount = "remaining_qty_base" if table.startswith("assembly") else "outstanding_qty_base"
    return {table: [{"item_no": "A", "location_code": location, amount: quantity, dated: on(days_ahead)} | more]}


def propose(ledger, defaults, work_date=TODAY, **tables):
    inputs = {name: to_arrow(rows) for name, rows in (tables | {"item_ledger_entries": ledger}).items() if rows}
    defaults = BY_AVERAGE | defaults
    result = replen_actors.calculate(work_date=work_date, settings={"defaults": defaults}, **inputs)
    return {row["location_code"]: row for row in result.arrow["proposals"].to_pylist()}


def terms(cover, lead=None, **values):
    return {"stock_cover_days": cover, "lead_time_days": lead} | values
