"""The history that one SKU borrows by `like_item` or `like_location`."""

import numpy as np

from replen_actors.explanations.records import ExplainedLike
from replen_actors.explanations.values import plain_rows, rounded_units, units
from replen_actors.planning.demand.likes import FADING_DAYS
from replen_actors.planning.inventory.ledger_walk import OPENED
from replen_actors.planning.methods import all_methods
from replen_actors.planning.workings import Workings


def like_of(work: Workings, sku: int) -> ExplainedLike | None:
    """None if the SKU borrows nothing, or its method has no use for a history."""
    method, likes = all_methods()[work.terms.method[sku]], work.likes
    if not (likes and method.relies_on_history and sku in likes.borrowers):
        return None
    place = int(np.searchsorted(likes.borrowers, sku))
    forecast = work.forecast if method.follows_forecast else None
    borrowed = forecast.like_level[sku] if forecast else likes.borrowed(likes.lenders.figures["daily_sales"])[place]
    if np.isnan(borrowed):
        return None
    named, share = plain_rows(likes.named.slice(place, 1))[0], float(likes.share[place])
    days = int(np.clip(work.rules.work_day - work.walked.by_sku[OPENED, sku], 0, FADING_DAYS))
    return {
        "item_no": named["item_no"],
        "location_code": named["location_code"] if likes.lender[place] >= 0 else None,
        "its_daily_sales": rounded_units(borrowed / share) if share else None,
        "percent": round(share * 100, 5),
        "borrowed": rounded_units(borrowed),
        "blend": None
        if forecast
        else {
            "own_daily_sales": units(work.figures["daily_sales"][sku]),
            "own_days": days,
            "borrowed_days": FADING_DAYS - days,
            "daily_sales": units(work.daily_sales[sku]),
        },
    }
