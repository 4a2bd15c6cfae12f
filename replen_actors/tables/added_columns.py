"""Fills in a column for stored rows that were written before their table had it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, coded, flags, numbers, repeated, whole
from replen_actors.tables.inputs import TABLES, missing
from replen_actors.tables.results import RESULTS


def fill_column(table: str, name: str, rows: pa.Table) -> pa.Array:
    """The values of the new column `name` for `rows`, which must hold all the columns that were stored.

    An input column is filled as if the input file had lacked it. A result column is blank, unless it can be derived.
    """
    if table in TABLES:
        return missing(next(column for column in TABLES[table].columns if column.name == name), len(rows))
    if (table, name) == ("proposals", "reason_code"):
        return reason_codes(rows)
    kind = RESULTS[table].field(name).type
    return repeated("", len(rows)) if kind == CODE else pa.nulls(len(rows), kind)


def reason_codes(proposals: pa.Table) -> pa.Array:
    """Derive `reason_code` for proposals that were stored without it. A row gets the first code that fits."""
    reason, need = whole(proposals["reason"]), numbers(proposals["need"])

    def says(pattern: str) -> np.ndarray:
        return flags(pc.match_substring_regex(reason.dictionary, pattern)).take(numbers(reason))

    fits = {
        "decide_by_hand": says("decide by hand") & (need == 0),
        "warehouse_short": numbers(proposals["quantity"]) < need,
        "below_reorder_point": says("^stock is"),
        "stores_demand": says("^stock will not cover its stores"),
        "below_cover": np.ones(len(proposals), bool),
    }
    return coded(np.argmax(list(fits.values()), axis=0), pa.array(list(fits)))
