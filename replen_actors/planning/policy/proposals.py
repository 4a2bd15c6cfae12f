"""The `proposals` table: a row for each SKU that has a need, or that a person should look at."""

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import QUANTITY, SCALE, coded, flags, from_numbers, numbers, product, rank, whole
from replen_actors.planning.assortment import Assortment
from replen_actors.planning.inventory.entries import refuse_too_large
from replen_actors.planning.inventory.stock_figures import StockFigures
from replen_actors.planning.policy.ordering import Orders
from replen_actors.planning.policy.projection import Policy
from replen_actors.tables.results import RESULTS

_KINDS = ("purchase", "transfer")


def proposals(
    stock: StockFigures, policy: Policy, orders: Orders, rows: np.ndarray, reason: pa.Array, reason_code: pa.Array
) -> pa.Table:
    """`rows` are the SKUs that get a row, and the reasons are theirs."""
    chosen, items, rules = stock.chosen, stock.tables["items"], stock.rules
    skus, quantity = chosen.skus.take(rows), orders.quantity[rows]
    refuse_too_large(skus, orders.need[rows])
    columns = [
        *skus.columns,
        coded(chosen.warehouse_key[rows] >= 0, pa.array(_KINDS)),
        _sources(chosen, rows),
        from_numbers(quantity, QUANTITY),
        from_numbers(orders.need[rows], QUANTITY),
        _costs(skus, quantity, items["unit_cost"], chosen.item_row[rows]),
        from_numbers(orders.steps.delivery_day[rows] + rules.work_day, pa.date32()),
        reason,
        reason_code,
        from_numbers(
            (np.maximum(orders.steps.safety, 0) * (policy.service_level > 0) + policy.safety_stock)[rows], QUANTITY
        ),
        from_numbers(quantity * 0, QUANTITY),
    ]
    return pa.table(columns, schema=RESULTS["proposals"])


def _sources(chosen: Assortment, rows: np.ndarray) -> pa.DictionaryArray:
    location = whole(chosen.skus["location_code"])
    names, (places, vendors) = rank([location.dictionary, chosen.vendor.dictionary])
    vendor, warehouse = vendors[numbers(chosen.vendor)[rows]], chosen.warehouse[rows]
    return coded(np.where(warehouse >= 0, places[numbers(location)[warehouse]], vendor), names)


def _costs(skus: pa.Table, quantity: np.ndarray, unit_costs: pa.ChunkedArray, item_row: np.ndarray) -> pa.Array:
    if unit_costs.null_count == len(unit_costs):
        return pa.nulls(len(quantity), QUANTITY)
    is_known = np.append(flags(unit_costs.is_valid()), False)[item_row]
    unit_cost = np.append(numbers(unit_costs), 0)[item_row] * is_known
    refuse_too_large(skus, quantity.astype(float) * unit_cost / SCALE)
    cost, rest = product(quantity, np.abs(unit_cost), SCALE)
    return from_numbers((cost + (2 * rest >= SCALE)) * np.sign(unit_cost), QUANTITY, is_known)
