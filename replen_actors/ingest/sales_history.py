"""Lets `sales_history`, as from a till's export, stand in for the ledger."""

from collections.abc import Mapping

import pyarrow as pa

from replen_actors.base.arrays import QUANTITY, coded, from_numbers, numbers
from replen_actors.errors import InputError
from replen_actors.tables.inputs import LEDGER, SALES_HISTORY, STOCK_ON_HAND, missing


def as_ledger_entries(table: str, rows: pa.Table) -> pa.Table:
    """Clean rows of the ledger or of `sales_history`, as entries of the ledger.

    A row that says that nothing was sold gets the blank entry type, so that it is not counted as a sale.
    """
    if table == LEDGER.name:
        return rows
    sold = numbers(rows["quantity"])
    columns = {
        column.name: missing(column, len(rows)) for column in LEDGER.columns if column.name not in rows.schema.names
    }
    columns |= {name: rows[name] for name in rows.schema.names}
    columns |= {
        "posting_date": rows["date"],
        "entry_type": coded(sold != 0, pa.array(["", "Sale"])),
        "quantity": from_numbers(-sold, QUANTITY),
    }
    return pa.table([columns[name] for name in LEDGER.schema.names], schema=LEDGER.schema)


def refuse_both_histories(rows: Mapping[str, int]) -> None:
    """`rows` says how many rows each input table has."""
    if rows.get(SALES_HISTORY.name) and rows.get(LEDGER.name):
        raise InputError(
            f"The input has both {LEDGER.name} and {SALES_HISTORY.name}, so sales could count twice. Keep one of them."
        )


def refuse_sales_without_stock(rows: Mapping[str, int]) -> None:
    if rows.get(SALES_HISTORY.name) and not rows.get(STOCK_ON_HAND.name):
        raise InputError(
            f"{SALES_HISTORY.name} does not say what is in stock. Add {STOCK_ON_HAND.name}, with a row for each SKU."
        )
