"""Works out, from the input as a whole, how `stock_on_hand` is to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import coded, numbers, ranked, whole
from replen_actors.errors import InputError
from replen_actors.planning.guards.findings import listed
from replen_actors.planning.guards.ledger_days import last_plausible_day
from replen_actors.tables.inputs import LEDGER, SALES_HISTORY, STOCK_ON_HAND

DEFAULT_SHOP = "SHOP"
NAMING_THE_SHOP = ("locations", "purchase_lines", "sales_lines", "unposted_sales", "parameters")
"""The tables that may name the one shop, if neither the sales nor the stock list do."""


@dataclass(frozen=True)
class StockList:
    """What each range of items needs to know of the whole input to use `stock_on_hand`. It is a part of the `Rules`."""

    undated_day: int
    """The day that a row without a date is for: the work date, or the last posting if that is later."""
    has_only_sales: bool = False
    """Whether `sales_history` stands in for the ledger, so that no delivery is on record."""
    first_days: Mapping[str, int] = field(default_factory=dict)
    """By location, the first day with an entry."""
    one_shop: str = ""
    """If the stock list or the sales have no locations, the code that takes the place of a blank one."""


def stock_list_of(days: pa.Table, tables: Mapping[str, pa.Table], has_only_sales: bool, work_day: int) -> StockList:
    """`days` are the ledger's trading days. Of `tables`, only the location codes are read."""
    shop = _one_shop(days, tables, has_only_sales)
    locations = ranked(at_one_shop(days, shop)["location_code"])
    first = np.full(len(locations.dictionary), work_day)
    np.minimum.at(first, numbers(locations), numbers(days["day"]))
    first_days = dict(zip(locations.dictionary.to_pylist(), first.tolist(), strict=True))
    return StockList(last_plausible_day(days, work_day), has_only_sales, first_days, shop)


def at_one_shop(rows: pa.Table, shop: str) -> pa.Table:
    """The rows with `shop` in place of a blank location."""
    if not shop or not rows or "location_code" not in rows.schema.names:
        return rows
    codes = whole(rows["location_code"])
    named = coded(numbers(codes), pc.if_else(pc.equal(codes.dictionary, ""), shop, codes.dictionary))
    return rows.set_column(rows.schema.get_field_index("location_code"), rows.field("location_code"), named)


def locations_in(tables: Sequence[pa.Table]) -> set[str]:
    return {code for rows in tables if rows for code in pc.unique(ranked(rows["location_code"])).to_pylist()}


def _one_shop(days: pa.Table, tables: Mapping[str, pa.Table], has_only_sales: bool) -> str:
    history = SALES_HISTORY.name if has_only_sales else LEDGER.name
    own = {STOCK_ON_HAND.name: locations_in([tables[STOCK_ON_HAND.name]]), history: locations_in([days])}
    if not (without := [name for name, codes in own.items() if codes == {""}]):
        return ""
    named = set.union(*own.values()) - {""} or locations_in([tables[name] for name in NAMING_THE_SHOP]) - {""}
    if len(named) > 1:
        raise InputError(
            f"There is no location in {' or '.join(without)}, which means one shop. But the input has the locations "
            f"{listed(sorted(named))}. Add the column location_code, or map its header in reading.columns."
        )
    return named.pop() if named else DEFAULT_SHOP
