"""Keeps drop shipments out of demand. They move the ledger's stock, but their goods never came from the shelf."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import coded, flags, numbers, whole

_ENTRY_TYPE = "Drop Shipment"


def has_drop_shipments(ledger: pa.Table) -> bool:
    return "drop_shipment" in ledger.column_names and bool(pc.any(ledger["drop_shipment"]).as_py())


def set_drop_shipments_apart(ledger: pa.Table) -> pa.Table:
    """The same rows, where drop shipments have an entry type of their own, which nothing counts as demand."""
    if not has_drop_shipments(ledger):
        return ledger
    types = whole(ledger["entry_type"])
    ids = np.where(flags(ledger["drop_shipment"]), len(types.dictionary), numbers(types))
    own = coded(ids, pa.concat_arrays([types.dictionary, pa.array([_ENTRY_TYPE])]))
    return ledger.set_column(ledger.schema.get_field_index("entry_type"), ledger.field("entry_type"), own)
