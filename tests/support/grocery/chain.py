"""A seeded grocer: a warehouse and its stores, with two years of history and then a winter to order for."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from dateutil.easter import easter

from tests.support.grocery import shoppers
from tests.support.grocery.market import UNIT, VENDOR, Market

FIRST_DATE, FIRST_NIGHT, LAST_NIGHT = date(2023, 11, 10), date(2025, 11, 24), date(2026, 4, 6)
WAREHOUSE, NEW_STORE = "WH", "S5"
STORE_SIZES = {"S1": 1.6, "S2": 1.1, "S3": 0.8, "S4": 0.5, NEW_STORE: 1.0}
STORE_OPENS, ITEMS_LAUNCH = date(2026, 1, 15), date(2026, 2, 3)


@dataclass(frozen=True)
class Line:
    """A kind of item. `visits` is the range of shoppers that one has on a day in an average store."""

    category: str
    items: int
    visits: tuple[float, float]
    is_direct: bool = False
    """Whether its vendor delivers to the stores."""


LINES = {
    "fresh": Line("FRESH", 6, (6, 30), is_direct=True),
    "weighed": Line("PRODUCE", 3, (3, 15)),
    "staple": Line("GROCERY", 8, (1, 10)),
    "promoted": Line("DRINKS", 6, (2, 10)),
    "slow": Line("HOUSEHOLD", 8, (0.05, 0.5)),
    "lumpy": Line("HOUSEHOLD", 3, (0.15, 0.5)),
    "christmas": Line("SWEETS", 2, (1.5, 4)),
    "easter": Line("BAKING", 2, (2, 6)),
    "new": Line("GROCERY", 2, (2, 8)),
}
LIFTS = {20: 1.8, 30: 2.6, 50: 4.5}
"""By discount, about how many times as much a promotion sells."""


def grocery_chain(seed):
    """Its SKUs also have a `line`, which is a key of `LINES`."""
    random = np.random.default_rng(seed)
    items = items_of(random, LINES)
    return market_of(random, items, _skus(items), STORE_SIZES, pd.date_range(FIRST_DATE, LAST_NIGHT))


def market_of(random, items, skus, store_sizes, dates):
    """Add the shoppers, the promotions and the mishaps."""
    first_date = dates[0].date()
    closed = tuple(day for year in dates.year.unique() for day in (date(year, 12, 25), easter(year)))
    promotions, lifts = _promotions(random, items, first_date, len(dates))
    by_item = _seasons(items, dates) * lifts * shoppers.drift(random, len(dates), len(items))
    mean = by_item[:, skus["item"]] * _usual_visits(random, skus, store_sizes) * ~np.isin(dates.date, closed)[:, None]
    mean *= np.arange(len(dates))[:, None] > skus["listed_on"].to_numpy()
    return Market(
        first_date,
        (FIRST_NIGHT - first_date).days,
        skus,
        _baskets(random, shoppers.visits(random, mean), skus["line"].to_numpy()),
        closed,
        {"items": items[["item_no", "item_category_code"]], "promotions": promotions},
        bulk_demand={
            day: {sku: int(20 * mean[day, sku] + 10) * UNIT for sku in own}
            for day, own in _now_and_then(random, mean, every_days=400).items()
        },
        vanishing=_now_and_then(random, mean, every_days=1000),
    )


def items_of(random, lines):
    rows = [
        {
            "item_no": f"{name.upper()}-{number}",
            "item_category_code": line.category,
            "line": name,
            "visits": np.exp(random.uniform(*np.log(line.visits))),
            "is_direct": line.is_direct,
            "vendor_days": 1 if line.is_direct else random.choice([2, 3, 5, 7]),
        }
        for name, line in lines.items()
        for number in range(line.items)
    ]
    return pd.DataFrame(rows).rename_axis("item").reset_index()


def _skus(items):
    skus = items.merge(pd.DataFrame({"location_code": [WAREHOUSE, *STORE_SIZES]}), how="cross")
    skus = skus[~skus["is_direct"] | (skus["location_code"] != WAREHOUSE)].reset_index(drop=True)
    is_bought = skus["is_direct"] | (skus["location_code"] == WAREHOUSE)
    warehouse = skus.index.to_series().groupby(skus["item"]).transform("first")
    transfer_days = np.where(skus["location_code"] == "S4", 2, 1)
    return skus.assign(
        source=np.where(is_bought, VENDOR, warehouse),
        lead_days=np.where(is_bought, skus["vendor_days"], transfer_days),
        listed_on=listing_days(skus, NEW_STORE, FIRST_DATE),
    )


def listing_days(skus, new_store, first_date):
    is_new = [skus["line"] == "new", skus["location_code"] == new_store]
    return np.select(is_new, [(day - first_date).days - 1 for day in (ITEMS_LAUNCH, STORE_OPENS)], 0)


def _usual_visits(random, skus, store_sizes):
    size = skus["location_code"].map(store_sizes).fillna(0)
    return (skus["visits"] * size).to_numpy() * random.lognormal(0, 0.25, len(skus))


def _seasons(items, dates):
    """Return the calendar's factor by day and item."""
    factors = np.outer(shoppers.by_weekday(dates) * shoppers.christmas_rush(dates), np.ones(len(items)))
    factors[:, items["line"] == "christmas"] *= shoppers.christmas_season(dates)[:, None]
    factors[:, items["line"] == "easter"] *= shoppers.easter_rush(dates)[:, None]
    return factors


def _promotions(random, items, first_date, days):
    """Return the table of week-long promotions, and their true lifts by day and item, which nobody is told."""
    rows, lifts = [], np.ones((days, len(items)))
    for item in items[items["line"] == "promoted"].itertuples():
        response = random.lognormal(0, 0.15)
        for start in np.cumsum(random.integers(35, 80, days // 35)).tolist():
            discount = random.choice(list(LIFTS))
            lifts[start : start + 7, item.item] = LIFTS[discount] * response * random.lognormal(0, 0.15)
            rows.append((item.item_no, first_date + timedelta(start), first_date + timedelta(start + 6), discount))
    return pd.DataFrame(rows, columns=["item_no", "start_date", "end_date", "discount_percent"]), lifts


def _baskets(random, visits, line):
    """A shopper takes one piece, or several of a lumpy seller, or about 400 grams of goods sold by weight."""
    wanted, lumpy, weighed = visits * UNIT, line == "lumpy", line == "weighed"
    wanted[:, lumpy] += random.poisson(random.gamma(2 * visits[:, lumpy], 1.5)) * UNIT
    wanted[:, weighed] = random.gamma(4 * visits[:, weighed], 0.1 * UNIT)
    return wanted


def _now_and_then(random, mean, every_days):
    """Return by day the SKUs that something happens to. It only happens to those that are on sale."""
    happens = (random.random(mean.shape) < 1 / every_days) & (mean > 0)
    return {day: np.flatnonzero(happens[day]) for day in np.flatnonzero(happens.any(axis=1)).tolist()}
