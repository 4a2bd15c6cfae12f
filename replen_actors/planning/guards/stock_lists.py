"""Accidents with `stock_on_hand` that show in its locations and dates, without reading its quantities."""

from collections.abc import Iterator

import pyarrow as pa

from replen_actors.base.arrays import day_from_number, numbers
from replen_actors.planning.guards.findings import Finding, listed
from replen_actors.planning.guards.ledger_days import FAR_AHEAD_DAYS
from replen_actors.planning.stock_list import StockList, at_one_shop, locations_in

RECENT_DAYS = 7
"""A location still trades if it has sold anything this many days before the last sale of all."""


def stock_list_findings(rows: pa.Table, days: pa.Table, stock_list: StockList, is_left_over: bool) -> Iterator[Finding]:
    """`days` are the trading days. The list `is_left_over` if it is the last good night's, and the ledger is newer."""
    if is_left_over and rows["date"].null_count:
        yield Finding(
            "stock_on_hand has no date, and has not changed since the last good night, although there are newer "
            "sales. Export it again, or give it a column with the date that it is for.",
            stops=True,
        )
    dates = numbers(rows["date"].drop_null())
    if len(dates) and dates.max() > stock_list.undated_day + FAR_AHEAD_DAYS:
        yield Finding(f"stock_on_hand has rows dated {day_from_number(dates.max())}. Check that date.")
    if not stock_list.has_only_sales or not days:
        return
    last_sale = int(numbers(days["day"]).max(where=numbers(days["day"]) <= stock_list.undated_day, initial=0))
    if len(dates) == len(rows) and dates.max() < last_sale:
        yield Finding(
            f"stock_on_hand is of {day_from_number(dates.max())}, and sales_history goes on to "
            f"{day_from_number(last_sale)}. The sales since are taken off, but deliveries since are not known, and "
            "would be ordered again. Export today's stock."
        )
    trading = locations_in([days.filter(numbers(days["day"]) > last_sale - RECENT_DAYS)])
    if unlisted := sorted(trading - locations_in([at_one_shop(rows, stock_list.one_shop)])):
        yield Finding(
            f"stock_on_hand has no row for {listed([code or '(blank)' for code in unlisted])}, which would then be "
            "taken to have no stock at all. Add those rows.",
            stops=True,
            key=f"no stock at {' '.join(unlisted)}",
        )
