"""Share the items among linked jobs by the filter strings that the user gave them."""

from collections.abc import Sequence

import numpy as np

from replen_actors.base.filters import parse_filter
from replen_actors.errors import InputError
from replen_actors.settings.jobs import LinkedJobSettings
from replen_actors.store.item_ranges import Share, both_filters
from replen_actors.store.manifest import Selection


def by_filters(share: Share, linked_jobs: Sequence[LinkedJobSettings]) -> list[Share]:
    """Split the items by the linked jobs' own filters. An item that is in none, or in two, is refused."""
    items, filters = share.work.items, [linked.filter or "" for linked in linked_jobs]
    masks = np.array([parse_filter(text).mask(items) for text in filters])
    takers = masks.sum(axis=0)

    def examples(mask: np.ndarray) -> str:
        more = f" and {mask.sum() - 5:,} more" if mask.sum() > 5 else ""
        return ", ".join(items.filter(mask)[:5].to_pylist()) + more

    if (takers > 1).any():
        one, other = np.flatnonzero(masks[:, (takers > 1).argmax()])[:2]
        both = f"{linked_jobs[one].id} and {linked_jobs[other].id}"
        raise InputError(f"The filters of linked jobs {both} overlap: both take {examples(masks[one] & masks[other])}.")
    if (takers == 0).any():
        raise InputError(f"The linked jobs' filters leave a gap: none takes {examples(takers == 0)}.")
    return [
        Share(
            Selection(filters=(*share.selection.filters, text)),
            share.work.where(mask),
            both_filters(share.filter, text),
        )
        for text, mask in zip(filters, masks, strict=True)
    ]
