"""The `forecasts` table: a row for each SKU that orders by forecast."""

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import QUANTITY, SCALE, from_numbers
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.policy.projection import Demand
from replen_actors.planning.policy.safety import Variation, demand_until, high_demand, span_of
from replen_actors.tables.results import RESULTS

SPANS = (7, 14, 28)
HIGH_PERCENT = 95


def forecasts(
    stock: StockFigures, rows: np.ndarray, level: np.ndarray, demand: Demand, variation: Variation
) -> pa.Table:
    """The spans begin on the day after the work date."""
    week = span_of(demand, variation, rows, 0, SPANS[0])
    high = high_demand(week.mean, week.variance, variation.unit[rows], np.full(len(rows), HIGH_PERCENT * SCALE))
    sums = [demand_until(demand, rows, days) - demand_until(demand, rows, 0) for days in SPANS]
    quantities = [level[rows], *sums, np.maximum(np.rint(high).astype(np.int64), sums[0])]
    columns = [
        *stock.chosen.skus.take(rows).columns,
        from_numbers(np.full(len(rows), stock.rules.work_day), pa.date32()),
        *(from_numbers(each, QUANTITY) for each in quantities),
    ]
    return pa.table(columns, schema=RESULTS["forecasts"])
