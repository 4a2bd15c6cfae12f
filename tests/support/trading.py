"""A small chain that has traded for half a year by a plain rule, for back-tests to replay."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

FIRST_DAY, DAYS = date(2026, 3, 1), 150
LAST_DAY = FIRST_DAY + timedelta(DAYS - 1)
CATEGORIES = ("DAIRY", "<b>TEA</b> & CO")


def traded_chain(items=6, days_of_stock=12, warehouse=False):
    """Its input tables, and each entry's true demand. Shelves are filled every eight days, and the last item is new."""
    random, rows, demand = np.random.default_rng(7), [], []
    for item in range(items):
        code, first = f"I{item}", DAYS - 12 if item == items - 1 else 0
        for store, size in (("S1", 1), ("S2", 2), ("S3", 0.5)):
            rate, stock = (1 + item) * size, 0
            for number in range(first, DAYS):
                day = FIRST_DAY + timedelta(number)
                wanted = random.poisson(rate * (1.6 if day.weekday() > 4 else 0.76)) * (number > first)
                sold = min(wanted, stock)
                received = max(int(rate * days_of_stock) - stock + sold, 0) * (
                    number == first or (number - item) % 8 == 0
                )
                stock += received - sold
                demand.append((day, wanted))
                rows += [
                    (code, store, day, "Sale", -sold),
                    (code, store, day, "Transfer" if warehouse else "Purchase", received),
                ]
                rows += [(code, "WH", day, "Transfer", -received), (code, "WH", day, "Purchase", received)] * warehouse
        rows += [(code, "WH", FIRST_DAY + timedelta(first), "Purchase", 50 * (1 + item))] * warehouse
    ledger = pd.DataFrame(rows, columns=["item_no", "location_code", "posting_date", "entry_type", "quantity"])
    master = {"item_no": [f"I{item}" for item in range(items)], "unit_cost": 2, "unit_price": 3}
    tables = {
        "item_ledger_entries": ledger[ledger.quantity != 0].sort_values("posting_date", kind="stable"),
        "items": pd.DataFrame(master | {"item_category_code": [CATEGORIES[item % 2] for item in range(items)]}),
    }
    return tables, pd.DataFrame(demand, columns=["date", "quantity"])


def write_input(folder, tables):
    (folder / "input").mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        rows.to_csv(folder / "input" / f"{name}.csv", index=False)
