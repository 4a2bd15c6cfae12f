"""Which transfer lines only repeat what another line has in transit.

When Business Central ships a transfer line, it adds a copy that comes from the in-transit location, has the shipped
quantity outstanding, and has nothing in transit. Derived From Line No. marks the copy, but many exports lack it.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import flags, is_any, numbers, ranked, whole
from replen_actors.base.keys import ids_among
from replen_actors.errors import InputError
from replen_actors.planning.inventory.entries import sums


def are_derived(lines: pa.Table, locations: pa.Table) -> np.ndarray:
    derived_from = whole(lines["derived_from_line_no"])
    is_marked = numbers(derived_from.fill_null(0)) != 0
    in_transit = np.where(flags(lines["qty_in_transit_base"].is_valid()), numbers(lines["qty_in_transit_base"]), 0)
    outstanding = numbers(lines["outstanding_qty_base"])
    may_be_copy = flags(derived_from.is_null()) & (in_transit == 0) & (outstanding > 0)
    if not (may_be_copy.any() and in_transit.any()):
        return is_marked

    # A copy has its original's document, item and destination, and another source.
    delivery = _groups(lines, ("document_no", "item_no", "variant_code", "transfer_to_code"))
    route = _groups(lines, ("transfer_from_code",), within=delivery)
    shipped = _totals(delivery, in_transit)
    may_be_copy &= (shipped > 0) & (_totals(route, in_transit) == 0)

    is_from_transit, is_from_stock = (_comes_from(lines, locations, in_transit=each) for each in (True, False))
    looks_like_copy = may_be_copy & ~is_from_transit & ~is_from_stock & (_totals(route, outstanding) == shipped)
    # A document has one source, so a second gives the copy away. Without its number, this may be another order.
    if (is_doubtful := looks_like_copy & is_any(lines["document_no"], "")).any():
        raise _cannot_tell(lines, int(is_doubtful.argmax()))
    return is_marked | (may_be_copy & is_from_transit) | looks_like_copy


def _groups(lines: pa.Table, names: Sequence[str], within: np.ndarray | None = None) -> np.ndarray:
    """For each line, a number that it shares with the lines that agree with it in these columns."""
    groups = np.zeros(len(lines), np.int64) if within is None else within
    for name in names:
        ids = numbers(ranked(lines[name]))
        groups = np.unique(groups * (int(ids.max()) + 1) + ids, return_inverse=True)[1]
    return groups


def _totals(groups: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    """For each line, the sum over its group."""
    return sums(groups, quantities, len(groups))[groups]


def _comes_from(lines: pa.Table, locations: pa.Table, in_transit: bool) -> np.ndarray:
    """Which lines leave a location whose `use_as_in_transit` has this value, and is not blank."""
    chosen = flags(locations["use_as_in_transit"], blank=not in_transit) == in_transit
    codes = whole(locations["location_code"].filter(chosen).cast(pa.string()))
    return ids_among(lines["transfer_from_code"], codes) >= 0


def _cannot_tell(lines: pa.Table, index: int) -> InputError:
    line = lines.slice(index, 1).to_pylist()[0]
    item, source = line["item_no"], line["transfer_from_code"]
    return InputError(
        f"{line['source']}, row {line['source_row']}: the transfer of item {item} from {source} is just what another "
        "line has in transit. It may be the copy that Business Central makes of a shipped line, which would count "
        f"twice. Add the column Derived From Line No. (0 on ordinary lines) or Document No., or give {source} a row "
        "in locations with use_as_in_transit set to yes or no."
    )
