"""Which items a job works on, and how much work each of them is."""

from collections.abc import Mapping

from replen_actors.engine import balancing
from replen_actors.engine.context import Context
from replen_actors.store import item_ranges
from replen_actors.store.index import combine, workload_of
from replen_actors.store.item_ranges import Share
from replen_actors.store.manifest import Manifest
from replen_actors.tables.schemas import ORDERS

CHUNKS_PER_LINKED_JOB = 8
"""With this many, a linked job that is done early can take over chunks from another, so all end together."""
_DESCRIBING = ("items", "item_units_of_measure", "sales_adjustments", "promotions", "planned_demand")
"""Tables that only describe SKUs. An item that is in no other table has nothing to calculate."""


def all_items(context: Context, inputs: Mapping[str, Manifest], also: str = "", matching: str = "") -> Share:
    counted = [
        manifest
        for name, manifest in inputs.items()
        if (name not in _DESCRIBING and ORDERS[name][0] == "item_no") or name == also
    ]
    work = combine([workload_of(context.catalog.store, files) for each in counted for files in each.sorted_sets])
    return item_ranges.narrow(work, matching)


def items_in(context: Context, inputs: Mapping[str, Manifest], also: str = "") -> Share:
    """The items that match the run's filter. `also` is a describing table whose items count all the same."""
    items = all_items(context, inputs, also, context.claim.options.items)
    if context.claim.job.disable_balancing:  # filters that overlap or leave a gap are refused before anything is done
        balancing.by_filters(items, context.linked_jobs)
    return items
