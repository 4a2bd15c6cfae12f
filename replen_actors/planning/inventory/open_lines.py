"""Which open lines count, and towards which column of `item_quantities`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SKU, flags, is_any, numbers
from replen_actors.ingest.checks.consistency import in_base_units, refuse_hidden_variants
from replen_actors.planning.inventory.derived_lines import are_derived
from replen_actors.planning.rules import Rules

ORIGIN = ("document_no", "line_no", "source", "source_row")
"""The columns that tell a person which line it is."""


@dataclass(frozen=True)
class OpenLines:
    """Open lines that add to one `column` of `item_quantities`. `sku` is the place of each line's SKU."""

    column: str
    sku: np.ndarray
    quantity: np.ndarray
    day: np.ndarray
    is_dated: np.ndarray
    rows: pa.Table
    """The same lines with their documents and files, for explanations."""

    @classmethod
    def of(cls, column: str, sku: np.ndarray, rows: pa.Table) -> "OpenLines":
        return cls(column, sku, numbers(rows["quantity"]), numbers(rows["date"]), flags(rows["date"].is_valid()), rows)


def open_quantities(
    tables: Mapping[str, pa.Table], rules: Rules, variant_items: Callable[[], pa.Array]
) -> Iterator[tuple[str, pa.Table]]:
    """Yields a column of `item_quantities`, and the lines that add to it, in base units.

    `variant_items` gives the items that the ledger keeps by variant. It is called only for a file that hides variants.
    """

    def pick(
        lines: pa.Table,
        counts: np.ndarray,
        dated: str,
        quantity: str = "outstanding_qty_base",
        location: str = "location_code",
    ) -> pa.Table:
        lines = lines.filter(counts)
        refuse_hidden_variants(lines, variant_items)
        skus = lines.select([*SKU[:2], location]).rename_columns(SKU)
        return _with_date(skus.append_column("quantity", in_base_units(lines, quantity, tables)), lines, dated)

    def due(lines: pa.Table, kind: str, date_column: str) -> np.ndarray:
        if (window := rules.windows[kind]) is None:
            return np.zeros(len(lines), bool)
        days = numbers(lines[date_column])
        return flags(lines[date_column].is_null()) | ((window[0] <= days) & (days <= window[1]))

    def ordered(lines: pa.Table, document_type: str) -> np.ndarray:
        is_stock = is_any(lines["type"], "Item") & ~flags(lines["drop_shipment"])
        return is_stock & is_any(lines["document_type"], document_type)

    if lines := tables["purchase_lines"]:
        counts = due(lines, "purchase", "expected_receipt_date")
        yield "qty_on_purchase_order", pick(lines, counts & ordered(lines, "Order"), "expected_receipt_date")
        yield "qty_on_purchase_return", pick(lines, counts & ordered(lines, "Return Order"), "expected_receipt_date")
    if lines := tables["sales_lines"]:
        counts = due(lines, "sales", "shipment_date") & ordered(lines, "Order")
        yield "qty_on_sales_order", pick(lines, counts, "shipment_date")
    if lines := tables["transfer_lines"]:
        original = ~are_derived(lines, tables["locations"])
        arriving = original & due(lines, "transfer_in", "receipt_date")
        shipped = arriving & flags(lines["qty_in_transit_base"].is_valid())
        leaving = original & due(lines, "transfer_out", "shipment_date")
        yield "qty_in_transfer_in", pick(lines, arriving, "receipt_date", location="transfer_to_code")
        yield "qty_in_transfer_in", pick(lines, shipped, "receipt_date", "qty_in_transit_base", "transfer_to_code")
        yield "qty_in_transfer_out", pick(lines, leaving, "shipment_date", location="transfer_from_code")
    for column, name in (
        ("qty_on_assembly_order", "assembly_headers"),
        ("qty_on_assembly_component", "assembly_lines"),
    ):
        if lines := tables[name]:
            is_item = is_any(lines["type"], "Item") if "type" in lines.column_names else True
            counts = is_item & is_any(lines["document_type"], "Order")
            yield column, pick(lines, counts, "due_date", "remaining_qty_base")
    if lines := tables["unposted_sales"]:
        yield "qty_sold_not_posted", _with_date(lines.select([*SKU, "quantity"]), lines, None)


def _with_date(rows: pa.Table, lines: pa.Table, dated: str | None) -> pa.Table:
    for name in ORIGIN:
        rows = rows.append_column(name, lines[name] if name in lines.column_names else pa.nulls(len(rows)))
    return rows.append_column("date", lines[dated] if dated else pa.nulls(len(rows), pa.date32()))
