"""Markets with weekend peaks but no seasons or mishaps, whose stores buy straight from their vendors."""

from datetime import date

import numpy as np
import pandas as pd

from tests.support.grocery import shoppers
from tests.support.grocery.market import UNIT, VENDOR, Market

FIRST_DATE = date(2025, 1, 6)
STORES = ("S1", "S2", "S3", "S4")


def plain_market(seed, items, rates, history_days, nights, drifts=False):
    """`items` has an `item_no` and `lead_days` for each. Each SKU gets a true daily `rate` from the range `rates`."""
    random, dates = np.random.default_rng(seed), pd.date_range(FIRST_DATE, periods=history_days + nights)
    skus = items.merge(pd.DataFrame({"location_code": STORES}), how="cross")
    skus = skus.assign(source=VENDOR, listed_on=0, rate=np.exp(random.uniform(*np.log(rates), len(skus))))
    mean = np.outer(shoppers.by_weekday(dates), skus["rate"])
    if drifts:
        mean *= shoppers.drift(random, *mean.shape)
    return Market(FIRST_DATE, history_days, skus, shoppers.visits(random, mean) * UNIT)
