"""What a vendor's minimum did to one SKU's line.

That depends on the vendor's other items, which an explanation does not calculate. So it is read from the published row.
"""

import pyarrow as pa

from replen_actors.base.arrays import SCALE
from replen_actors.explanations.published import of_sku
from replen_actors.explanations.records import ExplainedVendorMinimum, TableRow
from replen_actors.explanations.values import units
from replen_actors.planning.vendor_minimums import NOTES, Outcome, finish
from replen_actors.planning.workings import Workings


def vendor_minimum(work: Workings, sku: int, row: TableRow | None) -> ExplainedVendorMinimum | None:
    """None unless the SKU is bought from a vendor that has a minimum."""
    if not (value := work.terms.minimum_order_value[sku]):
        return None
    outcome, pulled_forward = _decision(row)
    return {"value": units(value), "outcome": outcome.name.lower(), "pulled_forward": units(pulled_forward)}


def proposals_with_decision(work: Workings, key: tuple[str, str], row: TableRow | None) -> pa.Table:
    """The item's proposals, in which the SKU with this variant and location fares as its published `row` did."""
    if not (work.terms.minimum_order_value * work.terms.policy.can_order).any():
        return work.proposals()
    draft, (outcome, pulled_forward) = work.draft(), _decision(row)
    own = of_sku(draft, *key)
    return finish(
        draft, pa.table({"row": own, "outcome": own * 0 + outcome, "pulled_forward": own * 0 + pulled_forward})
    )


def _decision(row: TableRow | None) -> tuple[Outcome, int]:
    if not row:
        return Outcome.UNCHANGED, 0
    outcome = next((each for each, note in NOTES.items() if note in row["reason"]), Outcome.UNCHANGED)
    return outcome, round((row["pulled_forward"] or 0) * SCALE)
