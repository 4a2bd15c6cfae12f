"""Declares the result tables, and the counts that sum up a calculation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

import pyarrow as pa

from replen_actors.base.arrays import CODE, QUANTITY, SKU

EXPECTED = {
    "qty_on_purchase_order": 1,
    "qty_on_purchase_return": -1,
    "qty_on_sales_order": -1,
    "qty_in_transfer_in": 1,
    "qty_in_transfer_out": -1,
    "qty_on_assembly_order": 1,
    "qty_on_assembly_component": -1,
}
"""The open quantities, and the sign with which each enters effective inventory."""


class ReasonCode(StrEnum):
    """Why a SKU has a row in `proposals`. docs/proposals.md says what each means."""

    SERVICE_LEVEL = "service_level"
    BELOW_COVER = "below_cover"
    BELOW_REORDER_POINT = "below_reorder_point"
    OPEN_ORDERS = "open_orders"
    STORES_DEMAND = "stores_demand"
    WAREHOUSE_SHORT = "warehouse_short"
    FIRST_DELIVERY = "first_delivery"
    REPLACES_SALES = "replaces_sales"
    PULLED_FORWARD = "pulled_forward"
    BELOW_VENDOR_MINIMUM = "below_vendor_minimum"
    HELD = "held"
    OVERDUE_SUPPLY = "overdue_supply"
    MISSING_PARAMETER = "missing_parameter"
    DECIDE_BY_HAND = "decide_by_hand"
    PHANTOM_STOCK = "phantom_stock"


FOR_A_PERSON = (
    ReasonCode.HELD,
    ReasonCode.OVERDUE_SUPPLY,
    ReasonCode.MISSING_PARAMETER,
    ReasonCode.DECIDE_BY_HAND,
    ReasonCode.PHANTOM_STOCK,
)
"""The reason codes of rows that order nothing, because only a planner can tell what is right."""


def _fields(kind: pa.DataType, *names: str) -> list[pa.Field]:
    return [
        pa.field(name, kind, nullable=name in ("date_in_stock", "cost", "safety_stock", "pulled_forward"))
        for name in names
    ]


RESULTS = {
    "out_of_stock": pa.schema(
        _fields(CODE, *SKU)
        + _fields(pa.date32(), "date_out_of_stock", "date_in_stock")
        + _fields(pa.int32(), "days_out")
    ),
    "item_quantities": pa.schema(
        _fields(CODE, *SKU)
        + _fields(pa.date32(), "work_date")
        + _fields(QUANTITY, "inventory", "qty_sold_not_posted", *EXPECTED, "effective_inventory")
        + _fields(QUANTITY, "daily_sales", "daily_sales_in_stock", "daily_sales_plain", "adjusted_sales")
        + _fields(pa.int32(), "days_out_of_stock")
        + _fields(pa.date32(), "sales_date_from", "sales_date_to")
        + _fields(pa.int32(), "no_of_sales_dates")
    ),
    "proposals": pa.schema(
        _fields(CODE, *SKU, "kind", "source")
        + _fields(QUANTITY, "quantity", "need", "cost")
        + _fields(pa.date32(), "due_date")
        + _fields(CODE, "reason", "reason_code")
        + _fields(QUANTITY, "safety_stock", "pulled_forward")
    ),
    "forecasts": pa.schema(
        _fields(CODE, *SKU)
        + _fields(pa.date32(), "work_date")
        + _fields(QUANTITY, "daily_level", "next_7_days", "next_14_days", "next_28_days", "next_7_days_high")
    ),
}
RESULT_ORDER = dict.fromkeys(RESULTS, SKU) | {"out_of_stock": (*SKU, "date_out_of_stock")}


@dataclass(frozen=True)
class Summary:
    """The counts of one calculation, or of one chunk of it. `periods` counts out-of-stock periods."""

    skus: int = 0
    out_of_stock_now: int = 0
    periods: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    """SKUs left out, by reason."""
    proposals: int = 0
    without_cover: int = 0
    """SKUs that get no proposal because they have neither a cover nor a service level."""


def add_up(parts: Iterable[Summary]) -> Summary:
    each = list(parts)
    return Summary(
        sum(part.skus for part in each),
        sum(part.out_of_stock_now for part in each),
        sum(part.periods for part in each),
        dict(sorted(sum((Counter(part.skipped) for part in each), Counter()).items())),
        sum(part.proposals for part in each),
        sum(part.without_cover for part in each),
    )
