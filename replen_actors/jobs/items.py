"""Which items a job works on, and how much work each of them is."""

from collections.abc import Mapping

from replen_actors.base.storage import Storage
from replen_actors.engine import balancing
from replen_actors.engine.context import Context
from replen_actors.store import item_ranges
from replen_actors.store.index import combine, workload_of
from replen_actors.store.item_ranges import Share
from replen_actors.store.manifest import Manifest
from replen_actors.tables.inputs import TABLES

CHUNKS_PER_LINKED_JOB = 8
"""With this many, a linked job that is done early can take over chunks from another, so all end together."""
_DESCRIBING = ("items", "item_units_of_measure", "sales_adjustments", "closed_days", "locations")
"""Tables that only describe SKUs. An item that is in no other table has nothing to calculate."""


def items_in(store: Storage, tables: Mapping[str, Manifest], items: str, also: str = "") -> Share:
    """The items that match the filter string `items`. `also` is a describing table whose items count all the same."""
    counted = [name for name in tables if name in TABLES and (name not in _DESCRIBING or name == also)]
    runs = [files for name in counted for files in tables[name].sorted_sets]
    return item_ranges.narrow(combine([workload_of(store, run) for run in runs]), items)


def refuse_bad_filters(context: Context, tables: Mapping[str, Manifest], also: str = "") -> None:
    if context.claim.job.disable_balancing:
        items = items_in(context.catalog.store, tables, context.claim.options.items, also)
        balancing.by_filters(items, context.linked_jobs)
