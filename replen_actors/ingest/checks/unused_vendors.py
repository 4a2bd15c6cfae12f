"""Warns of a vendor's terms that apply to nothing, as after a slip in its number."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import flags, is_any
from replen_actors.tables.inputs import VENDOR_TERMS

NAMING_VENDORS = ("items", "parameters")
"""The tables whose `vendor_no` says where to buy."""


def with_terms(vendors: pa.Table) -> pa.Table:
    """The rows that set a term. An ERP's list also has vendors that deliver no goods, such as the landlord."""
    given = (
        ~is_any(vendors[term.name], "") if term.kind == "weekdays" else flags(vendors[term.name].is_valid())
        for term in VENDOR_TERMS
    )
    return vendors.filter(sum(given) > 0) if vendors else vendors


def unused_vendors(tables: Mapping[str, pa.Table], default_vendor: str | None) -> Iterator[str]:
    if not (vendors := with_terms(tables["vendors"])):
        return
    columns = (tables[name]["vendor_no"].cast(pa.string()) for name in NAMING_VENDORS if tables[name])
    used = {default_vendor or "", *(code for column in columns for code in pc.unique(column).to_pylist())}
    if unused := vendors.filter(~is_any(vendors["vendor_no"], *used)):
        row, more = unused[:1].to_pylist()[0], len(unused) - 1
        near = get_close_matches(row["vendor_no"], used - set(vendors["vendor_no"].to_pylist()), n=1)
        yield (
            f"{row['source']}, row {row['source_row']}: no item is bought from vendor '{row['vendor_no']}', so its "
            "terms have no effect. Correct it, or name it as vendor_no in items."
            + (f" Did you mean '{near[0]}'?" if near else "")
            + (f" Rows like it: {more:,} more." if more else "")
        )
