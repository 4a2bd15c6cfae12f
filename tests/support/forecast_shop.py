"""Three stores and a warehouse, with an item for each thing that the explanation of a forecast has to say."""

from datetime import date, timedelta

import numpy as np

from tests.support.chains import write_chain

TODAY = date(2026, 12, 11)
STORES = ("S1", "S2", "S3")
_WEEK = (0.7, 0.7, 0.8, 1.0, 1.3, 1.7, 0.8)
_PROMOTED = [(-200, -194), (-60, -54), (-2, 4)]
_TERMS = {
    "SERVICE": {},
    "COVER": {"service_level_percent": 0, "stock_cover_days": 10},
    "BOTH-LONG": {"stock_cover_days": 30, "warehouse_cover_days": 40},
    "BOTH-SHORT": {"stock_cover_days": 1, "transfer_multiple": 6, "order_multiple": 24},
    "PROMOTED": {"transfer_lead_time_days": 3},
    "WEEKLY": {"transfer_order_weekdays": "Mon Tue Thu", "transfer_delivery_weekdays": "Thu Sat"},
    "AVERAGE": {"calculation_type": "average_usage", "stock_cover_days": 7},
    "NEITHER": {"service_level_percent": 0},
    "PHANTOM": {},
    "DORMANT": {},
    "BULK": {},
    "SLOW": {},
    "CLEARANCE": {},
}


def day(offset):
    return TODAY + timedelta(offset)


def _entries(item, store, random, last):
    days = np.arange(-740, last + 1)
    rate = np.array([_WEEK[day(int(each)).weekday()] for each in days]) * (0.02 if item == "SLOW" else 12)
    rate *= [1.8 if day(int(each)).month == 12 and 18 <= day(int(each)).day <= 24 else 1 for each in days]
    for start, end in _PROMOTED * (item == "PROMOTED"):
        rate[(start <= days) & (days <= end)] *= 6
    sold = random.poisson(rate * np.where((days > -20) & (item == "SERVICE"), 1.4, 1))
    if store == "S1":
        sold[days > {"PHANTOM": -15, "DORMANT": -250}.get(item, 0)] = 0
        sold[days == -30] += 900 * (item == "BULK")
    left = {"PHANTOM": 300, "DORMANT": 0, "SLOW": 0}.get(item, 45)
    row = {"item_no": item, "location_code": store}
    yield row | {"posting_date": day(-741), "entry_type": "Purchase", "quantity": int(sold.sum()) + left}
    for offset in np.flatnonzero(sold):
        yield row | {"posting_date": day(int(days[offset])), "entry_type": "Sale", "quantity": -int(sold[offset])}


def write_forecast_shop(path, last_sales=0, **settings):
    """The ledger's last sales are `last_sales` days after the work date."""
    random = np.random.default_rng(5)
    ledger = [row for item in _TERMS for store in STORES for row in _entries(item, store, random, last_sales)]
    received = {"location_code": "W", "posting_date": day(-9), "entry_type": "Purchase", "quantity": 150}
    promotion = {"promotion_code": "<b>HALF", "item_no": "PROMOTED", "discount_percent": 50}
    planned = [
        ("substitute", 4, 30),
        ("additional", 4, 10),
        ("percent", 4, 50),
        ("additional", 0, 7),
        ("percent", 1, -100),
    ]
    tables = {
        "item_ledger_entries": [*ledger, *(received | {"item_no": item} for item in _TERMS)],
        "items": [{"item_no": item, "item_category_code": "FOOD", "vendor_no": "V1"} for item in (*_TERMS, "NEW")],
        "locations": [{"location_code": "W"}, *({"location_code": code, "replenish_from": "W"} for code in STORES)],
        "parameters": [
            *({"item_no": item} | terms for item, terms in _TERMS.items() if terms),
            {"item_no": "NEW", "location_code": "S1", "stock_cover_days": 3},
        ],
        "promotions": [
            *(promotion | {"start_date": day(start), "end_date": day(end)} for start, end in _PROMOTED),
            {"item_no": "PROMOTED", "start_date": day(24), "end_date": day(26), "uplift_percent": 80},
            {"item_no": "CLEARANCE", "start_date": day(1), "end_date": day(3), "uplift_percent": 3000},
        ],
        "planned_demand": [
            {"item_no": item, "location_code": "S2", "date": day(offset), "type": kind, "quantity": quantity}
            for item in ("COVER", "AVERAGE")
            for kind, offset, quantity in planned
        ],
        "events": [{"name": "Christmas", "date": date(year, 12, 25)} for year in (2024, 2025, 2026)],
        "closed_days": [{"location_code": store, "date": day(14)} for store in STORES],
        "unposted_sales": [{"item_no": "COVER", "location_code": "S2", "quantity": 3}],
    }
    defaults = {"calculation_type": "forecast", "service_level_percent": 95}
    write_chain(path, tables, {"defaults": defaults | {"lead_time_days": 4, "transfer_lead_time_days": 2}} | settings)
