"""Tables that have lost rows since the last good night, although their rows do not come and go with trade."""

from collections.abc import Iterator, Mapping

from replen_actors.planning.guards.findings import Finding
from replen_actors.tables.inputs import HISTORIES

_DECIDING = (
    "parameters",
    "items",
    "locations",
    "item_units_of_measure",
    "stock_on_hand",
    "promotions",
    "location_groups",
    "vendors",
)
"""Each of their rows can decide what a SKU orders."""
_DATED = ("closed_days", "sales_adjustments", "planned_demand", "events")
"""Their old rows are removed in the ordinary course of things."""
MAX_LOST_SHARE, MIN_LOST_ROWS = 0.25, 5
MAX_SHRINK = 0.1
"""The share of its entries that the ledger may lose in one load."""


def shrunk_ledger(rows_before: Mapping[str, int], rows_now: Mapping[str, int]) -> Iterator[Finding]:
    before, now = (sum(rows.get(name, 0) for name in HISTORIES) for rows in (rows_before, rows_now))
    if now < before * (1 - MAX_SHRINK):
        yield Finding(
            f"This load would shrink the ledger from {before:,} to {now:,} entries. "
            "Put back the missing files, or the rows or the subjob that it came from.",
            stops=True,
        )


def shrunk_tables(before: Mapping[str, int], now: Mapping[str, int]) -> Iterator[Finding]:
    """`before` and `now` are rows by table."""
    for name in (*_DECIDING, *_DATED):
        had, has = before.get(name, 0), now.get(name, 0)
        is_large = not has or had - has >= max(MAX_LOST_SHARE * had, MIN_LOST_ROWS)
        if has < had and (is_large or name != "stock_on_hand"):  # a stock list may leave out what is sold out
            yield Finding(
                f"{name} has {has:,} rows, and had {had:,} on the last good night. "
                "Check that its file or export is there and whole.",
                # An export of promotions may drop the old ones, so only the loss of all stops the run.
                stops=is_large and name in _DECIDING and not (has and name == "promotions"),
            )
