"""The ERP's books as the Arrow tables that `calculate` takes."""

from dataclasses import asdict

import pyarrow as pa

from tests.support.simulator.chain import DAY, FIRST_NIGHT, STORES, WAREHOUSE, ZERO

TEXT, DATE, QUANTITY = pa.string(), pa.date32(), pa.decimal128(18, 5)
SKU = {"item_no": TEXT, "location_code": TEXT}
LEDGER = {**SKU, "posting_date": DATE, "entry_type": TEXT, "quantity": QUANTITY}
PURCHASES = {**SKU, "outstanding_qty_base": QUANTITY, "expected_receipt_date": DATE}
SALES = {**SKU, "outstanding_qty_base": QUANTITY, "shipment_date": DATE}
TRANSFERS = {
    "item_no": TEXT,
    "transfer_from_code": TEXT,
    "transfer_to_code": TEXT,
    "outstanding_qty_base": QUANTITY,
    "qty_in_transit_base": QUANTITY,
    "shipment_date": DATE,
    "receipt_date": DATE,
}


class Export:
    def __init__(self, erp):
        self._erp = erp
        self._ledger = _table(LEDGER, [])
        self._master_data = {"parameters": _parameters(erp.chain), "closed_days": _closed_days(erp.chain)}

    def tables(self, day):
        """Return the books as they stand. Only new ledger entries are converted, which keeps a night quick."""
        erp = self._erp
        entries = [(sku.item, sku.location, *rest) for sku, *rest in erp.ledger[len(self._ledger) :]]
        self._ledger = pa.concat_tables([self._ledger, _table(LEDGER, entries)]).combine_chunks()
        return {
            **self._master_data,
            "item_ledger_entries": self._ledger,
            "purchase_lines": _table(PURCHASES, [_line(order) for order in erp.orders if not order.source]),
            "sales_lines": _table(SALES, [_line(order) for order in erp.sales_orders]),
            "transfer_lines": _table(TRANSFERS, [_transfer(order, day) for order in erp.orders if order.source]),
        }


def _line(order):
    return order.sku.item, order.sku.location, order.quantity, order.due


def _transfer(order, day):
    quantities = (ZERO, order.quantity) if order.shipped else (order.quantity, ZERO)
    shipment_date = None if order.shipped else min(day + DAY, order.due)
    return order.sku.item, order.source.location, order.sku.location, *quantities, shipment_date, order.due


def _parameters(chain):
    """Write a row for each item, and one for each SKU with the values in which it differs from its item."""
    rows = [{"item_no": item, "location_code": None, **asdict(policy)} for item, policy in chain.item_policies.items()]
    for sku in chain.skus.values():
        inherited = asdict(chain.item_policies[sku.item])
        own = {name: value for name, value in asdict(sku.policy).items() if value != inherited[name]}
        if own:
            rows.append({"item_no": sku.item, "location_code": sku.location, **own})
    return pa.Table.from_pylist(rows)


def _closed_days(chain):
    days = [FIRST_NIGHT + offset * DAY for offset in range(-100, 500)]
    closed = [(location, day) for location in (WAREHOUSE, *STORES) for day in days if not chain.is_open(location, day)]
    return _table({"location_code": TEXT, "date": DATE}, closed)


def _table(columns, rows):
    arrays = [pa.array([row[index] for row in rows], kind) for index, kind in enumerate(columns.values())]
    return pa.table(arrays, names=list(columns))
