"""Share out a short warehouse: each next pack goes to the store that would run out soonest."""

import heapq
from typing import NamedTuple

import numpy as np

from replen_actors.planning.compiling import bare, compiled, internal

_ONE_BY_ONE = 8
"""With up to this many packs for each store, handing them out singly is quicker than searching for a level."""


class Claimants(NamedTuple):
    """By SKU, what decides its share."""

    need: np.ndarray
    multiple: np.ndarray
    projected: np.ndarray
    daily_demand: np.ndarray
    """The average over its cover, and always above 0."""
    delivery_day: np.ndarray
    last_line_day: np.ndarray
    first_line: np.ndarray
    line_day: np.ndarray
    line_quantity: np.ndarray
    """These three are the `Lines` of the projection."""


@bare
def days_of_supply(claimants: Claimants, store: int, given: int) -> float:
    """How long after its delivery day a store runs out. A later line matters only if the stock lasts until then."""
    stock, daily = claimants.projected[store] + given, claimants.daily_demand[store]
    for line in range(claimants.first_line[store], claimants.first_line[store + 1]):
        days = claimants.line_day[line] - claimants.delivery_day[store]
        if days > 0:
            if claimants.line_day[line] > claimants.last_line_day[store] or stock < daily * days:
                break
            stock += claimants.line_quantity[line]
            if stock < daily * days:
                return float(days)
    return stock / daily


@internal
def _given_by(claimants: Claimants, store: int, given: int, supply_days: float) -> int:
    """What a store has been given, once it has had every pack that it takes before it has that many days of supply."""
    stock, daily, lacking = claimants.projected[store], claimants.daily_demand[store], 0.0
    for line in range(claimants.first_line[store], claimants.first_line[store + 1]):
        days = claimants.line_day[line] - claimants.delivery_day[store]
        if 0 < days < supply_days and claimants.line_day[line] <= claimants.last_line_day[store]:
            lacking = max(lacking, daily * days - stock)
            stock += claimants.line_quantity[line]
    lacking = min(max(lacking, daily * supply_days - stock), float(claimants.need[store]))
    packs = int(np.ceil(lacking / claimants.multiple[store]))
    return min(max(packs * claimants.multiple[store], given), claimants.need[store])


@internal
def _fill_to_level(claimants: Claimants, stores: np.ndarray, left: int, enough: int, given: np.ndarray) -> int:
    """Give many packs at once, by finding a number of days of supply to which all these stores can be filled.

    The search ends once less than `enough` would be left. Returns what is left.
    """
    early, late = np.inf, -np.inf
    for store in stores:
        early = min(early, days_of_supply(claimants, store, given[store]) - 1)
        late = max(late, days_of_supply(claimants, store, claimants.need[store]))
    found = -np.inf
    while True:
        day, taken = (early + late) / 2, 0
        if day <= early or day >= late:
            break
        for store in stores:
            taken += _given_by(claimants, store, given[store], day) - given[store]
        if taken > left:
            late = day
            continue
        early = found = day
        if left - taken < enough:
            break
    for store in stores:
        more = _given_by(claimants, store, given[store], found) - given[store]
        given[store] += more
        left -= more
    return left


@compiled
def _share_one(claimants: Claimants, stores: np.ndarray, left: int, given: np.ndarray) -> None:
    """`stores` are in order of their codes, and are overwritten."""
    while True:
        count, smallest = 0, left
        for store in stores:  # those that still need a pack, and for which one is left
            if given[store] < claimants.need[store] and claimants.multiple[store] <= left:
                stores[count], count, smallest = store, count + 1, min(smallest, claimants.multiple[store])
        if not count:
            return
        stores = stores[:count]
        if left // smallest > _ONE_BY_ONE * count:
            left = _fill_to_level(claimants, stores, left, smallest * count, given)
        waiting = [(days_of_supply(claimants, store, given[store]), -claimants.need[store], store) for store in stores]
        heapq.heapify(waiting)
        for _ in range((_ONE_BY_ONE + 1) * count):
            if not waiting or left < smallest:
                break
            days, rank, store = heapq.heappop(waiting)
            multiple = claimants.multiple[store]
            if given[store] < claimants.need[store] and multiple <= left:
                more = multiple
                if days_of_supply(claimants, store, given[store] + more) == days:  # a large issue takes many packs
                    more = max(_given_by(claimants, store, given[store], days + 1e-9) - given[store], more)
                    more = min(more, left // multiple * multiple)
                given[store] += more
                left -= more
                heapq.heappush(waiting, (days_of_supply(claimants, store, given[store]), rank, store))


@compiled
def share_out(
    claimants: Claimants, stores: np.ndarray, warehouse: np.ndarray, can_give: np.ndarray, given: np.ndarray
) -> None:
    """Write each store's share to `given`. The `stores` of one warehouse are neighbours, in order of their codes."""
    first = 0
    while first < len(stores):
        end = first
        while end < len(stores) and warehouse[stores[end]] == warehouse[stores[first]]:
            given[stores[end]], end = 0, end + 1
        _share_one(claimants, stores[first:end].copy(), can_give[warehouse[stores[first]]], given)
        first = end
