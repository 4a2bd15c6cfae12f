"""A seeded grocer with a real supply chain: a warehouse, a hub, seven stores, and vendors who set their terms.

It has the shoppers and the mishaps of `chain`, after one year of history. Nobody fills the shelves of its new store and
its new items by hand.
"""

from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.support.grocery import chain
from tests.support.grocery.chain import FIRST_NIGHT, ITEMS_LAUNCH, STORE_OPENS, WAREHOUSE, Line
from tests.support.grocery.market import UNIT, VENDOR, Market

FIRST_DATE, NIGHTS = date(2024, 11, 10), 150
HUB, NEW_STORE, REMOTE_STORE = "HUB", "S7", "S6"
STORE_SIZES = {"S1": 1.6, "S2": 1.1, "S3": 0.8, "S4": 1.2, "S5": 0.9, REMOTE_STORE: 0.5, NEW_STORE: 1.0}
NORTH = ("S4", "S5", REMOTE_STORE, NEW_STORE)
"""The hub supplies these stores."""
TRANSFER_WEEKDAYS = {HUB: "Mon Wed Fri", REMOTE_STORE: "Tue Thu Sat"}
"""Lorries reach the other locations on every day."""
HUB_LEAD_DAYS = 2
DELISTING_DECIDED, DELISTED = date(2026, 1, 26), date(2026, 3, 1)
DAILY, WORKING_DAYS = "Mon Tue Wed Thu Fri Sat Sun", "Mon Tue Wed Thu Fri"
DIRECT, CROSS_DOCKED, STOCKED = "direct", "cross-docked", "stocked"


class Vendor(NamedTuple):
    lead_time_days: int
    order_weekdays: str
    delivery_weekdays: str
    minimum_order_value: int


VENDORS = {
    "BAKERY": Vendor(1, DAILY, f"{WORKING_DAYS} Sat", 100),
    "BUTCHER": Vendor(1, f"Sun {WORKING_DAYS}", "Mon Wed Fri", 600),
    "DAIRY": Vendor(2, WORKING_DAYS, "Mon Thu", 600),
    "FARM": Vendor(1, DAILY, "Tue Thu Sat", 200),
    "WHOLESALE": Vendor(3, "Mon Thu", WORKING_DAYS, 2000),
    "BREWERY": Vendor(4, WORKING_DAYS, "Tue", 1500),
    "HOMEWARE": Vendor(7, "Wed", "Wed", 600),
}


class Category(NamedTuple):
    vendor_no: str
    route: str
    unit_cost: float
    vendor_pack: int
    transfer_pack: int
    life_days: int = 0
    """From the vendor's delivery, however long the goods then take to reach a shelf."""


CATEGORIES = {
    "FRESH": Category("BAKERY", DIRECT, 1.5, 6, 6, 4),
    "MEAT": Category("BUTCHER", CROSS_DOCKED, 4, 12, 4, 7),
    "DAIRY": Category("DAIRY", STOCKED, 1, 24, 6, 14),
    "PRODUCE": Category("FARM", STOCKED, 2, 10, 1, 10),
    "GROCERY": Category("WHOLESALE", STOCKED, 2, 24, 6),
    "SWEETS": Category("WHOLESALE", STOCKED, 2, 24, 6),
    "BAKING": Category("WHOLESALE", STOCKED, 1, 24, 6),
    "DRINKS": Category("BREWERY", STOCKED, 1.5, 48, 12),
    "HOUSEHOLD": Category("HOMEWARE", STOCKED, 5, 12, 2),
}
LINES = chain.LINES | {
    "meat": Line("MEAT", 4, (2, 10)),
    "dairy": Line("DAIRY", 4, (2, 12)),
    "delisted": Line("GROCERY", 2, (2, 8)),
}


def supply_chain(seed):
    random = np.random.default_rng(seed)
    items = _with_terms(chain.items_of(random, LINES))
    dates = pd.date_range(FIRST_DATE, periods=(FIRST_NIGHT - FIRST_DATE).days + NIGHTS)
    market = chain.market_of(random, items, _skus(items), STORE_SIZES, dates)
    market.demand[market.day_of(DELISTED) + 1 :, market.skus["line"] == "delisted"] = 0
    tables = _tables(items, [*_network_rows(items), *_range_rows(items)])
    return replace(market, tables=market.tables | tables, launches_by_hand=False)


def steady_chain(rows_by_method, history_days, nights):
    """The same locations and calendars, with no minimums, nothing that expires, and the same demand on every day.

    Each method has an item that passes the hub and one that is cross-docked. Its SKUs also have their `method`.
    """
    rows = [(f"{method.upper()}-{code}", code, method) for method in rows_by_method for code in ("GROCERY", "MEAT")]
    items = pd.DataFrame(rows, columns=["item_no", "item_category_code", "method"]).reset_index(names="item")
    items = _with_terms(items).assign(life_days=0, line="")
    skus = _skus(items).assign(listed_on=0)
    daily = (5 * skus["location_code"].map(STORE_SIZES)).fillna(0).to_numpy().astype(np.int64) * UNIT
    methods = [{"item_no": item, "calculation_type": method} | rows_by_method[method] for item, _, method in rows]
    tables = _tables(items, [*_network_rows(items), *methods])
    del tables["vendors"]["minimum_order_value"]
    return Market(FIRST_DATE, history_days, skus, np.tile(daily, (history_days + nights, 1)), tables=tables)


def _with_terms(items):
    return items.join(pd.DataFrame(CATEGORIES.values(), CATEGORIES), on="item_category_code")


def _tables(items, parameters):
    groups = {"NORTH": NORTH, "STORES": STORE_SIZES}
    return {
        "items": items[["item_no", "item_category_code", "vendor_no", "unit_cost"]],
        "vendors": pd.DataFrame(VENDORS.values()).assign(vendor_no=list(VENDORS)),
        "location_groups": pd.DataFrame(
            [(group, code) for group, codes in groups.items() for code in codes],
            columns=["location_group", "location_code"],
        ),
        "parameters": pd.DataFrame(parameters),
    }


def _supplier(route, location):
    """Return the location that sends the goods. It is blank for the vendor, and None if they never come here."""
    if location in STORE_SIZES:
        return {DIRECT: "", CROSS_DOCKED: WAREHOUSE, STOCKED: HUB if location in NORTH else WAREHOUSE}[route]
    return {(CROSS_DOCKED, WAREHOUSE): "", (STOCKED, WAREHOUSE): "", (STOCKED, HUB): WAREHOUSE}.get((route, location))


def _skus(items):
    skus = items.merge(pd.DataFrame({"location_code": [WAREHOUSE, HUB, *STORE_SIZES]}), how="cross")
    skus["supplier"] = list(map(_supplier, skus["route"], skus["location_code"]))
    skus = skus.dropna(subset="supplier").reset_index(drop=True)
    place = {key: row for row, key in enumerate(zip(skus["item"], skus["location_code"], strict=True))}
    location, is_bought = skus["location_code"], skus["supplier"] == ""
    vendor = skus[["vendor_no"]].join(pd.DataFrame(VENDORS.values(), VENDORS), on="vendor_no")
    return skus.assign(
        source=[place.get(key, VENDOR) for key in zip(skus["item"], skus["supplier"], strict=True)],
        lead_days=vendor["lead_time_days"].where(is_bought, np.where(location == HUB, HUB_LEAD_DAYS, 1)),
        ordered_on=vendor["order_weekdays"].where(is_bought, DAILY),
        delivered_on=vendor["delivery_weekdays"].where(is_bought, location.map(TRANSFER_WEEKDAYS).fillna(DAILY)),
        pack=skus["vendor_pack"].where(is_bought, skus["transfer_pack"]) * UNIT,
        is_cross_dock=is_bought & (skus["route"] == CROSS_DOCKED),
        listed_on=chain.listing_days(skus, NEW_STORE, FIRST_DATE),
    )


def _network_rows(items):
    """The rows of `parameters` that say how goods reach the shelves."""
    rows = [
        {"replenish_from": WAREHOUSE, "transfer_lead_time_days": 1},
        {"location_group": "NORTH", "replenish_from": HUB},
        {"location_code": HUB, "transfer_lead_time_days": HUB_LEAD_DAYS},
        *({"location_code": code, "transfer_delivery_weekdays": days} for code, days in TRANSFER_WEEKDAYS.items()),
    ]
    for category in items.drop_duplicates("item_category_code").itertuples():
        rows.append(
            {
                "item_category_code": category.item_category_code,
                "order_multiple": category.vendor_pack,
                "transfer_multiple": category.transfer_pack,
                "shelf_life_days": category.life_days or None,
                "replenish_from": {DIRECT: "VENDOR", CROSS_DOCKED: WAREHOUSE}.get(category.route),
                "cross_dock": category.route == CROSS_DOCKED,
            }
        )
    return rows


def _range_rows(items):
    """The planner knows the size of the new store, but has no idea how well the new items will sell."""
    rows = [{"location_code": NEW_STORE, "like_location": "S2", "like_percent": 90, "range_from": STORE_OPENS}]
    for number, item in enumerate(items["item_no"][items["line"] == "new"]):
        like = {"like_item": f"STAPLE-{number}", "range_from": ITEMS_LAUNCH}
        rows.append({"item_no": item, "location_group": "STORES"} | like)
    for item in items["item_no"][items["line"] == "delisted"]:
        rows.append({"item_no": item, "range_to": DELISTED, "active_from": DELISTING_DECIDED})
    return rows
