"""A market whose demand was recorded in real stores, which here buy straight from their vendors."""

import numpy as np
import pandas as pd

from tests.support.grocery.market import UNIT, VENDOR, Market

SKU = ["item_no", "location_code"]


def recorded_market(folder, nights, lead_days):
    """Read `demand.parquet`, whose last days become the nights to order on.

    It has `item_no`, `location_code`, `date` and `quantity`, and may leave out days with no sale. The folder may also
    have Replen's `items`, `promotions` and `closed_days` as Parquet files. A closed day holds for all stores.
    """
    rows = pd.read_parquet(folder / "demand.parquet").query("quantity > 0")
    dates = pd.to_datetime(rows["date"])
    first = dates.min() - pd.Timedelta(days=1)
    by_sku = rows.assign(day=(day := (dates - first).dt.days)).groupby(SKU)
    if day.max() <= nights:
        raise ValueError(f"{folder} has {day.max()} days of demand, which leaves no history before {nights} nights.")
    demand = np.zeros((day.max() + 1, by_sku.ngroups), np.int64)
    np.add.at(demand, (day, by_sku.ngroup()), np.rint(rows["quantity"].to_numpy(float) * UNIT).astype(np.int64))
    skus = (by_sku["day"].min() - 1).reset_index(name="listed_on").assign(source=VENDOR, lead_days=lead_days)

    files = {name: folder / f"{name}.parquet" for name in ("items", "promotions", "closed_days")}
    tables = {name: pd.read_parquet(file) for name, file in files.items() if file.exists()}
    closed = tuple(pd.to_datetime(tables.pop("closed_days")["date"]).dt.date) if "closed_days" in tables else ()
    market = Market(first.date(), len(demand) - nights, skus, demand, closed, tables)
    demand[~market.is_open[: market.days]] = 0
    return market
