"""Proposals as Excel files: orders to send, and lines for Business Central's requisition worksheet."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.exports.config_package import write_package
from replen_actors.exports.workbooks import SHEET_ROWS, SheetColumn, open_workbook

PACKAGE, TEMPLATE, BATCH = "REPLEN", "REQ.", "REPLEN"
_LINE_STEP = 10_000
_LAST_LINE = 2_000_000_000  # Line No. is a 32-bit integer
_BATCH_ROWS = 1 << 14
_ITEM = {
    "item_no": SheetColumn("Item", 16),
    "variant_code": SheetColumn("Variant", 13),
    "description": SheetColumn("Description", 40),
}
_DELIVERY = {
    "base_unit_of_measure": SheetColumn("Unit", 10),
    "location_code": SheetColumn("Deliver to", 15),
    "due_date": SheetColumn("Due date", 14),
}
_ORDER = {**_ITEM, "quantity": SheetColumn("Quantity", 13), **_DELIVERY}
_ORDERS = {
    "purchase": {"source": SheetColumn("Vendor", 14), **_ORDER},
    "transfer": {"source": SheetColumn("Warehouse", 16), **_ORDER},
}
_VENDOR_ITEM = {"vendor_item_no": SheetColumn("Vendor's item", 18)}
ITEM_COLUMNS = ("description", "base_unit_of_measure", "vendor_no", "vendor_item_no")
"""What the layouts need of the table `items`, besides its key."""
_NOT_ORDERED = {
    "kind": SheetColumn("Kind", 11),
    "source": SheetColumn("From", 14),
    **_ITEM,
    "need": SheetColumn("Need", 11),
    **_DELIVERY,
    "reason": SheetColumn("Reason", 80),
}


def write_orders(proposals: pa.Table, items: pa.Table, sink: IO[bytes], sheet_rows: int = SHEET_ROWS) -> None:
    """A sheet for each vendor, then for each warehouse, and last one for the rows that order nothing."""
    orders, rest = _lines(proposals, items)
    with open_workbook(sink, sheet_rows) as workbook:

        def add(name: str, columns: Mapping[str, SheetColumn], rows: pa.Table) -> None:
            shown = rows.select(list(columns))
            workbook.add(list(columns.values()), shown.schema, shown.to_batches(_BATCH_ROWS), name)

        start, sheets = 0, Counter(zip(orders["kind"].to_pylist(), orders["source"].to_pylist(), strict=True))
        for (kind, source), count in sheets.items():  # in the order of the sorted rows
            rows, start = orders.slice(start, count), start + count
            columns = _ORDERS[kind] | (_VENDOR_ITEM if any(rows["vendor_item_no"].to_pylist()) else {})
            add(f"From {source}" if kind == "transfer" else source or "No vendor", columns, rows)
        if not orders:
            add("No orders", _ORDERS["purchase"], orders)
        if rest:
            add("Not ordered (internal)", _NOT_ORDERED, rest)


def write_requisition(proposals: pa.Table, items: pa.Table, sink: IO[bytes]) -> None:
    """The orders as a configuration package for the table Requisition Line."""
    orders, _ = _lines(proposals, items)
    is_transfer, count = pc.equal(orders["kind"], "transfer"), len(orders)
    step = min(_LINE_STEP, _LAST_LINE // max(count, 1))
    # In the order in which they must be validated: Replenishment System resets the source and the unit.
    fields = {
        "Worksheet Template Name": pa.repeat(TEMPLATE, count),
        "Journal Batch Name": pa.repeat(BATCH, count),
        "Line No.": pa.array(range(step, step * count + 1, step), pa.int32()),
        "Type": pa.repeat("Item", count),
        "No.": orders["item_no"],
        "Action Message": pa.repeat("New", count),
        "Variant Code": orders["variant_code"],
        "Location Code": orders["location_code"],
        "Replenishment System": pc.if_else(is_transfer, "Transfer", "Purchase"),
        "Vendor No.": pc.if_else(is_transfer, "", orders["source"]),
        "Transfer-from Code": pc.if_else(is_transfer, orders["source"], ""),
        "Unit of Measure Code": orders["base_unit_of_measure"],
        "Quantity": orders["quantity"],
        "Due Date": orders["due_date"],
        "Accept Action Message": pa.repeat("true", count),
    }
    write_package(PACKAGE, 246, "Requisition Line", pa.table(fields), sink)


def _lines(proposals: pa.Table, items: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The rows that order something and those that do not, by source, with their `ITEM_COLUMNS`."""
    order = ("kind", "source", "location_code", "item_no", "variant_code")
    rows = proposals.sort_by([(name, "ascending") for name in order])
    for name in ITEM_COLUMNS:
        known = items[name].take(pc.index_in(rows["item_no"], items["item_no"])) if items else pa.repeat("", len(rows))
        rows = rows.append_column(name, known)
    # An item's number at its usual vendor would name some other article at another.
    is_usual = pc.or_(pc.equal(rows["vendor_no"], rows["source"]), pc.equal(rows["vendor_no"], ""))
    numbers = pc.if_else(pc.and_(is_usual, pc.equal(rows["kind"], "purchase")), rows["vendor_item_no"], "")
    rows = rows.drop_columns("vendor_item_no").append_column("vendor_item_no", numbers)
    is_order = pc.greater(rows["quantity"], 0)
    return rows.filter(is_order), rows.filter(pc.invert(is_order))


LAYOUTS: dict[str, Callable[[pa.Table, pa.Table, IO[bytes]], None]] = {
    "orders": write_orders,
    "requisition": write_requisition,
}
