"""Warns of hand-typed codes that the ERP's own tables lack. Such a code may be new, so it is not refused."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import is_any
from replen_actors.base.keys import ids_among
from replen_actors.tables.inputs import FROM_VENDOR

TYPED = {
    "parameters": {
        "item_no": "items",
        "location_code": "locations",
        "replenish_from": "locations",
        "like_item": "items",
        "like_location": "locations",
    },
    "locations": {"replenish_from": "locations"},
    "promotions": {"item_no": "items", "location_code": "locations"},
    "planned_demand": {"item_no": "items", "location_code": "locations"},
    "location_groups": {"location_code": "locations"},
}
"""By table, the columns that people type codes into, each with the table that lists those codes."""
_MAKING_SKUS = ("parameters", "locations")
"""A code in one of these tables can lead to an order. In the others, it only finds nothing to apply to."""
KEYS = {"items": "item_no", "locations": "location_code"}
"""The tables that list codes, each with the column that holds them."""


def unknown_codes(
    tables: Mapping[str, pa.Table], known: Mapping[str, Sequence[pa.Array]], default_warehouse: str | None
) -> Iterator[str]:
    """One warning for each column in `TYPED` that has unknown codes.

    `known` gives the valid codes under "items" and "locations": those in that table and those in the ledger. If it
    lacks one of the two, codes of that kind are not checked.
    """

    def among(cards: str) -> pa.Array:
        return pc.unique(pa.chunked_array(known[cards], pa.string()))

    def warning(place: str, code: str, cards: str, may_order: bool = True) -> str:
        effect = "its orders are held unless it has an open line" if cards == "items" else "may still get orders"
        effect = effect if may_order else "the row may have no effect"
        return (
            f"{place} '{code}' is neither in the ledger nor in {cards}, and {effect}. "
            f"Correct it, or add it to {cards} if it is new."
        )

    if (
        default_warehouse
        and default_warehouse != FROM_VENDOR
        and "locations" in known
        and among("locations").index(default_warehouse).as_py() < 0
    ):
        yield warning("defaults.replenish_from", default_warehouse, "locations")
    for name, columns in TYPED.items():
        for column, cards in columns.items():
            if cards not in known or not (rows := tables[name]):
                continue
            is_unknown = (ids_among(rows[column], among(cards)) < 0) & ~is_any(
                rows[column], "", FROM_VENDOR if column == "replenish_from" else ""
            )
            if count := int(is_unknown.sum()):
                row = rows.slice(int(is_unknown.argmax()), 1).to_pylist()[0]
                more = f" Rows like it: {count - 1:,} more." if count > 1 else ""
                place = f"{row['source']}, row {row['source_row']}: {column}"
                yield warning(place, row[column], cards, may_order=name in _MAKING_SKUS and "like" not in column) + more
