"""Declares the input tables. Reading, checking, storing and exporting all follow these declarations."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

import pyarrow as pa

from replen_actors.base.arrays import CODE, QUANTITY, SKU, repeated
from replen_actors.settings.calculation import CALCULATION_TYPES

Kind = Literal["code", "text", "option", "weekdays", "date", "quantity", "integer", "boolean"]
TYPES: dict[Kind, pa.DataType] = {
    "code": CODE,
    "text": CODE,
    "option": CODE,
    "weekdays": CODE,
    "date": pa.date32(),
    "quantity": QUANTITY,
    "integer": pa.int64(),
    "boolean": pa.bool_(),
}


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """The form in which names are matched: without case, spacing, punctuation, plural or XML escapes.

    Usual abbreviations are applied too, so that "Item No." and "itemNumber" match.
    """
    letters = re.sub(r"_x[0-9a-f]{4}_|[\W_]", "", name.casefold())
    return re.sub(r"ies$", "y", letters).removesuffix("s").replace("quantity", "qty").replace("number", "no")


@dataclass(frozen=True)
class Column:
    """One column of an input table. Its `kind` decides how values are cleaned and which Arrow type they get."""

    name: str
    kind: Kind
    required: bool = False
    """Whether a file must have the column."""
    never_blank: bool = False
    """Whether each row must have a value."""
    options: Mapping[int, str] = field(default_factory=dict)
    """For an option column, the allowed captions by Business Central's option number."""
    default: str = ""
    """The caption that an option column gets if the file lacks the column."""
    may_be_negative: bool = True
    is_percent: bool = False
    """Whether a number may end in a percent sign."""
    largest_fraction: int = 0
    """Percentages without that sign are refused as likely fractions if one is under 1, or if none is over this."""
    aliases: tuple[str, ...] = ()
    """Other headers that are accepted if none matches `name`, in order of preference."""


@dataclass(frozen=True)
class InputTable:
    """One table that users supply, as files, as frames or by replication."""

    name: str
    columns: tuple[Column, ...]
    order: tuple[str, ...] = ("item_no",)
    """The sort order in the store. Data files are split, and skipped on reading, by the first of these."""
    key: tuple[str, ...] = ()
    """Rows with the same key count once, and must agree in their other columns."""

    @property
    def has_document_lines(self) -> bool:
        """Whether its rows are open purchase, sales, transfer or assembly lines."""
        return UNIT_COLUMNS[0] in self.columns

    @property
    def has_general_rows(self) -> bool:
        """Whether a row may name no item, and then concerns every range of items."""
        return any(column.name == "item_no" and not column.never_blank for column in self.columns)

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of cleaned rows: the declared columns, and then those that say where a row came from.

        `source` names the file or subjob, and `source_row` the row, which a daily total of ledger entries lacks. On
        document lines, `variant_shown` says whether the source had a variant column.
        """
        fields = [pa.field(c.name, TYPES[c.kind], TYPES[c.kind] != CODE and not c.never_blank) for c in self.columns]
        fields += [pa.field("variant_shown", pa.bool_(), False)] if self.has_document_lines else []
        return pa.schema([*fields, pa.field("source", CODE, False), pa.field("source_row", pa.int64())])


def _required(name: str, kind: Kind, *aliases: str) -> Column:
    """A column that every file must have, with a value in every row."""
    return Column(name, kind, required=True, never_blank=True, aliases=aliases)


def _optional(kind: Kind, *names: str, may_be_negative: bool = True) -> tuple[Column, ...]:
    return tuple(Column(name, kind, may_be_negative=may_be_negative) for name in names)


def _percent(name: str, alias: str, largest_fraction: int = 1) -> Column:
    return Column(name, "quantity", is_percent=True, largest_fraction=largest_fraction, aliases=(alias,))


def _numbered(captions: str) -> dict[int, str]:
    return dict(enumerate(captions.split(",")))


ENTRY_TYPES = _numbered(
    "Purchase,Sale,Positive Adjmt.,Negative Adjmt.,Transfer,Consumption,Output,,Assembly Consumption,Assembly Output"
)
DOCUMENT_TYPES = _numbered("Quote,Order,Invoice,Credit Memo,Blanket Order,Return Order")
LINE_TYPES = _numbered(",G/L Account,Item,Resource,Fixed Asset,Charge (Item)") | {10: "Allocation Account"}
COMPONENT_TYPES = _numbered(",Item,Resource")
PLANNED_TYPES = "substitute,additional,percent"

_ITEM = _required("item_no", "code")
_SKU = (_ITEM, Column("variant_code", "code"), Column("location_code", "code", required=True))
_NO = replace(_ITEM, aliases=("No.",))
UNIT_COLUMNS = (
    Column("unit_of_measure_code", "code", aliases=("Unit of Measure",)),
    Column("qty_per_unit_of_measure", "quantity", may_be_negative=False),
)
"""The unit of a document line. They are left blank if the line's quantities are already in base units."""
_LINE = (Column("document_no", "code"), Column("line_no", "integer"), *UNIT_COLUMNS)
_OUTSTANDING = _required("outstanding_qty_base", "quantity", "Outstanding Quantity")
_REMAINING = _required("remaining_qty_base", "quantity", "Remaining Quantity")
_DOCUMENT_TYPE = Column("document_type", "option", options=DOCUMENT_TYPES, default="Order")
_DROP_SHIPMENT = Column("drop_shipment", "boolean")
_DUE_DATE = Column("due_date", "date")
_LINE_KEY = ("document_type", "document_no", "line_no")


def _order_lines(name: str, date_column: str) -> InputTable:
    columns = (
        _NO,
        *_SKU[1:],
        _OUTSTANDING,
        Column(date_column, "date"),
        _DOCUMENT_TYPE,
        Column("type", "option", options=LINE_TYPES, default="Item"),
        _DROP_SHIPMENT,
        *_LINE,
    )
    return InputTable(name, columns, key=_LINE_KEY)


LEDGER = InputTable(
    "item_ledger_entries",
    (
        Column("entry_no", "integer"),
        *_SKU,
        _required("posting_date", "date"),
        Column("entry_type", "option", required=True, options=ENTRY_TYPES),
        _required("quantity", "quantity"),
        _DROP_SHIPMENT,
    ),
    order=(*SKU, "posting_date"),
    key=("entry_no",),
)
_SHOP_SKU = (
    replace(_ITEM, aliases=("Item", "Item Code", "SKU", "No.")),
    Column("variant_code", "code", aliases=("Variant",)),
    Column(
        "location_code",
        "code",
        aliases=tuple(
            f"{place} {suffix}".strip()
            for suffix in ("Code", "No.", "ID", "", "Name")
            for place in ("Location", "Store", "Shop", "Branch", "Outlet", "Site")
        ),
    ),
)
"""A SKU as tills export it. Without a location it is in the only shop, so that column is known by many names."""
STOCK_ON_HAND = InputTable(
    "stock_on_hand",
    (
        *_SHOP_SKU,
        _required("quantity", "quantity", "Quantity on Hand", "On Hand", "Stock on Hand", "Inventory", "Stock"),
        Column("date", "date", aliases=("Count Date", "Stock Date", "As Of", "As Of Date")),
    ),
)
SALES_HISTORY = InputTable(
    "sales_history",
    (
        *_SHOP_SKU,
        _required("date", "date", "Sales Date", "Posting Date"),
        _required("quantity", "quantity", "Quantity Sold", "Units Sold", "Sold"),
    ),
    order=(*SKU, "date"),
)
HISTORIES = (LEDGER.name, SALES_HISTORY.name)
"""The tables that can hold what has happened. Planning reads either of them as the ledger."""
_GROUP = Column("location_group", "code", aliases=("Store Group", "Group"))
SCOPE = (*SKU, "item_category_code", _GROUP.name)
"""The columns of `parameters` that say which SKUs a row applies to."""
FROM_VENDOR = "VENDOR"
"""As `replenish_from`, this stands for direct delivery, unless `locations` has such a code."""
PARAMETER_VALUES = (
    *_optional("code", "sales_profile", "replenish_from", "vendor_no"),
    *_optional("boolean", "exclude_from_replenishment", "exclude_from_out_of_stock"),
    *_optional("boolean", "block_purchase", "block_transfer", "cross_dock"),
    *_optional("code", "like_item", "like_location"),
    *_optional("date", "range_from", "range_to"),
    Column("shelf_life_days", "integer", may_be_negative=False),
    *_optional("quantity", "safety_stock", "minimum_order_quantity", "initial_quantity", may_be_negative=False),
    replace(_percent("like_percent", "Like Percentage", largest_fraction=3), may_be_negative=False),
    Column("calculation_type", "option", options=dict(enumerate(CALCULATION_TYPES)) | {-1: ""}),
    *_optional("integer", "stock_cover_days", "warehouse_cover_days", may_be_negative=False),
    *_optional("integer", "lead_time_days", "transfer_lead_time_days", may_be_negative=False),
    replace(_percent("service_level_percent", "Service Level"), may_be_negative=False),
    *_optional("weekdays", "order_weekdays", "delivery_weekdays"),
    *_optional("weekdays", "transfer_order_weekdays", "transfer_delivery_weekdays"),
    *_optional("quantity", "manual_daily_sales", "reorder_point", "maximum_inventory", may_be_negative=False),
    *_optional("quantity", "order_multiple", "transfer_multiple", may_be_negative=False),
    Column("rounding_precision_percent", "quantity", may_be_negative=False, is_percent=True),
)
"""The columns of `parameters` that set a value. `[defaults]` in replen.toml has a setting for most."""
PARAMETERS = InputTable(
    "parameters",
    (*_optional("code", *SCOPE[:-1]), _GROUP, *_optional("date", "active_from", "active_to"), *PARAMETER_VALUES),
)
_TYPED_ITEM = Column("item_no", "code", aliases=("Item", "Item Code", "SKU"))
PROMOTIONS = InputTable(
    "promotions",
    (
        Column("promotion_code", "code", aliases=("Promotion", "Promotion No.", "Code")),
        _TYPED_ITEM,
        *_SHOP_SKU[1:],
        Column("item_category_code", "code", aliases=("Item Category", "Category Code", "Category")),
        _GROUP,
        _required("start_date", "date", "Starting Date", "Start", "From"),
        _required("end_date", "date", "Ending Date", "End", "To"),
        _percent("discount_percent", "Discount"),
        _percent("uplift_percent", "Uplift", largest_fraction=5),
    ),
)
PLANNED_DEMAND = InputTable(
    "planned_demand",
    (
        replace(_TYPED_ITEM, required=True, never_blank=True),
        _SHOP_SKU[1],
        replace(_SHOP_SKU[2], required=True),
        _required("date", "date"),
        Column("type", "option", required=True, never_blank=True, options=_numbered(PLANNED_TYPES)),
        replace(_required("quantity", "quantity"), is_percent=True, largest_fraction=1),
    ),
)
"""Its `quantity` is a percentage only in rows of type `percent`."""
EVENTS = InputTable(
    "events", (_required("name", "text", "Event"), _required("date", "date"), _GROUP), order=("location_group",)
)
VENDOR_TERMS = (
    Column("lead_time_days", "integer", may_be_negative=False),
    Column("order_weekdays", "weekdays", aliases=("Order Days",)),
    Column("delivery_weekdays", "weekdays", aliases=("Delivery Days",)),
    Column("minimum_order_value", "quantity", may_be_negative=False, aliases=("Min. Order Value",)),
)
"""The columns of `vendors` that change orders. Planners type them, often into the ERP's own list."""
VENDORS = InputTable(
    "vendors",
    (
        _required("vendor_no", "code", "No.", "Vendor Code", "Vendor", "Supplier No.", "Supplier Code", "Supplier"),
        Column("name", "text", aliases=("Vendor Name",)),
        Column("email", "text"),
        *VENDOR_TERMS,
    ),
    order=("vendor_no",),
    key=("vendor_no",),
)

TABLES = {
    table.name: table
    for table in (
        LEDGER,
        SALES_HISTORY,
        STOCK_ON_HAND,
        _order_lines("purchase_lines", "expected_receipt_date"),
        _order_lines("sales_lines", "shipment_date"),
        InputTable(
            "transfer_lines",
            (
                _ITEM,
                Column("variant_code", "code"),
                Column("transfer_from_code", "code", required=True),
                Column("transfer_to_code", "code", required=True),
                _OUTSTANDING,
                Column("qty_in_transit_base", "quantity", aliases=("Qty. in Transit",)),
                *_optional("date", "shipment_date", "receipt_date"),
                Column("derived_from_line_no", "integer"),
                *_LINE,
            ),
            key=("document_no", "line_no"),
        ),
        InputTable(
            "assembly_headers",
            (*_SKU, _REMAINING, _DUE_DATE, _DOCUMENT_TYPE, replace(_LINE[0], aliases=("No.",)), *_LINE[1:]),
            key=_LINE_KEY,
        ),
        InputTable(
            "assembly_lines",
            (
                _NO,
                *_SKU[1:],
                _REMAINING,
                _DUE_DATE,
                _DOCUMENT_TYPE,
                Column("type", "option", options=COMPONENT_TYPES, default="Item"),
                *_LINE,
            ),
            key=_LINE_KEY,
        ),
        InputTable("unposted_sales", (*_SKU, _required("quantity", "quantity"))),
        InputTable("sales_adjustments", (*_SKU, _required("date", "date"), _required("quantity", "quantity"))),
        InputTable(
            "closed_days", (Column("location_code", "code"), _required("date", "date")), order=("location_code",)
        ),
        InputTable(
            "items",
            (
                _NO,
                Column("description", "text"),
                *_optional("code", "item_category_code", "vendor_no", "base_unit_of_measure"),
                Column("vendor_item_no", "text"),
                *_optional("quantity", "unit_cost", "unit_price"),
                Column("type", "option", options=_numbered("Inventory,Service,Non-Inventory"), default="Inventory"),
                *_optional("boolean", "blocked", "purchasing_blocked"),
            ),
            key=("item_no",),
        ),
        InputTable(
            "item_units_of_measure",
            (_ITEM, _required("code", "code"), _required("qty_per_unit_of_measure", "quantity")),
            key=("item_no", "code"),
        ),
        InputTable(
            "locations",
            (
                Column("location_code", "code", required=True, aliases=("Code",)),
                Column("name", "text"),
                Column("replenish_from", "code"),
                *_optional("boolean", "use_as_in_transit", "active"),
            ),
            order=("location_code",),
            key=("location_code",),
        ),
        InputTable(
            "location_groups",
            (replace(_GROUP, required=True, never_blank=True), replace(_SHOP_SKU[2], required=True, never_blank=True)),
            order=("location_code",),
        ),
        VENDORS,
        PARAMETERS,
        PROMOTIONS,
        PLANNED_DEMAND,
        EVENTS,
    )
}


def missing(column: Column, count: int) -> pa.Array:
    """The values that a column gets when a file does not have it: its default, blanks or nulls."""
    kind = TYPES[column.kind]
    return repeated(column.default, count) if pa.types.is_dictionary(kind) else pa.nulls(count, kind)
