"""Cuts the items into ranges that each have a given share of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from replen_actors.base.filters import range_filter
from replen_actors.store.files import selected
from replen_actors.store.index import Workload
from replen_actors.store.manifest import Selection


@dataclass(frozen=True)
class Share:
    """Some of the items: the selection that reads them, their workload, and a filter string to show for them."""

    selection: Selection
    work: Workload
    filter: str = ""

    @property
    def rows(self) -> int:
        return int(self.work.rows.sum())


def narrow(work: Workload, items: str) -> Share:
    """The items that the filter string `items` matches, without the blank code that general parameters have."""
    selection = Selection(filters=(items,) if items else ())
    return Share(selection, work.where(selected(Selection("\0", None, selection.filters), work.items)), items)


def split(share: Share, weights: Sequence[float]) -> list[Share]:
    """One range for each weight, with rows as near to its part of the total as whole items allow."""
    work, whole = share.work, share.selection
    before = np.concatenate([[0], np.cumsum(work.rows)])
    targets = np.cumsum(weights)[:-1] / np.sum(weights) * before[-1]
    # An item goes to the side of a cut on which its middle lies.
    cuts = [0, *np.searchsorted((before[:-1] + before[1:]) / 2, targets, "right").tolist(), len(work.rows)]
    parts = []
    for first, end in pairwise(cuts):
        own = Workload(work.items[first:end], work.rows[first:end])
        if first == end:
            parts.append(Share(Selection(stop=""), own, "''"))
            continue
        start = work.items[first].as_py() if first else None
        stop = work.items[end].as_py() if end < len(work.rows) else None
        shown = range_filter(start, stop and work.items[end - 1].as_py())
        selection = Selection(start or whole.start, stop or whole.stop, whole.filters)
        parts.append(Share(selection, own, both_filters(share.filter, shown)))
    return parts


def in_chunks(share: Share, chunk_rows: int, taper: bool = False) -> list[Share]:
    """Ranges of about `chunk_rows` rows. With `taper` the last are smaller, so that linked jobs end together."""
    count = min(-(-share.rows // chunk_rows), share.rows)
    weights = [*[1] * (count - 1), 0.6, 0.4] if taper and count > 2 else [1] * count
    return [part for part in split(share, weights) if part.rows] if count else []


def both_filters(one: str, other: str) -> str:
    return f"({one})&({other})" if one and other else one or other
