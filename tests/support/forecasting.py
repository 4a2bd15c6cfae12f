"""Builders for small tests of the forecast: a ledger from daily sales, and what `calculate` makes of it."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

import replen_actors

TODAY = date(2026, 9, 17)  # This is a Thursday.


def day(ahead):
    return TODAY + timedelta(ahead)


def past_dates(days, until=TODAY):
    return pd.date_range(end=until, periods=days)


def by_chance(mean, days=None, seed=0):
    return np.random.default_rng(seed).poisson(mean, days).astype(float)


def entries(rows, item="A", store="S1"):
    """Each row is a date, an entry type and a signed quantity."""
    frame = pd.DataFrame(list(rows), columns=["posting_date", "entry_type", "quantity"])
    return frame.assign(item_no=item, location_code=store, posting_date=pd.to_datetime(frame["posting_date"]))


def shelf(sales, item="A", store="S1", left=5, until=TODAY):
    """Return the entries of a SKU that sold this on the days up to `until`, from one purchase, and has some `left`."""
    dates = past_dates(len(sales) + 1, until)
    sold = [(when, "Sale", -quantity) for when, quantity in zip(dates[1:], sales, strict=True) if quantity]
    return entries([(dates[0], "Purchase", round(sum(sales) + left, 5)), *sold], item, store)


def rationed(demand, morning_stock, item="A", store="S1"):
    """Return the entries of a SKU that is filled each evening to the next morning's stock, and sells what it can."""
    rows, stock = [], 0
    for when, wanted, target in zip(past_dates(len(demand)), demand, morning_stock, strict=True):
        received = max(target - stock, 0)
        sold = min(wanted, stock + received)
        rows += [(when - timedelta(1), "Purchase", received), (when, "Sale", -sold)]
        stock += received - sold
    return entries([row for row in rows if row[2]], item, store)


class Night:
    """One calculation by the forecast. `defaults` are parameters, and each table may be a list of rows."""

    def __init__(self, *ledgers, defaults=None, today=TODAY, settings=None, **tables):
        tables = {name: pd.DataFrame(rows) for name, rows in tables.items()}
        if ledgers:
            tables["item_ledger_entries"] = pd.concat(ledgers)
        terms = {"calculation_type": "forecast", "lead_time_days": 0} | (defaults or {"service_level_percent": 95})
        self.result = replen_actors.calculate(
            **tables, work_date=today, settings={"defaults": terms} | (settings or {})
        )

    def forecast(self, column="daily_level", item="A", store="S1"):
        return self.result.forecasts.set_index(["item_no", "location_code"]).loc[(item, store), column]

    def week(self, item="A", store="S1"):
        return self.forecast("next_7_days", item, store)

    def proposal(self, item="A", store="S1"):
        """Return the SKU's row, or an empty one."""
        rows = self.result.proposals.to_dict("records")
        return next((row for row in rows if (row["item_no"], row["location_code"]) == (item, store)), {})

    def ordered(self, item="A", store="S1"):
        return self.proposal(item, store).get("quantity", 0)
