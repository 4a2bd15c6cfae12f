"""Share out a short warehouse: each next pack goes to the store that would run out soonest."""

import heapq
from typing import NamedTuple

import numpy as np

from replen_actors.calc.kernels import compiled, internal

_ONE_BY_ONE = 8
"""With up to this many packs for each store, handing them out singly is quicker than searching for a level."""


class Claimants(NamedTuple):
    """By SKU, what decides its share."""

    need: np.ndarray
    multiple: np.ndarray
    delivery_day: np.ndarray
    position: np.ndarray
    daily_demand: np.ndarray
    """Always above 0."""


@internal
def _runs_out(claimants: Claimants, store: int, given: int) -> float:
    return claimants.delivery_day[store] + (claimants.position[store] + given) / claimants.daily_demand[store]


@internal
def _given_by(claimants: Claimants, store: int, given: int, day: float) -> int:
    """What the store has been given, once it has had every pack that it takes before it would last to `day`."""
    lacking = (day - claimants.delivery_day[store]) * claimants.daily_demand[store] - claimants.position[store]
    packs = int(np.ceil(min(max(lacking, 0.0), float(claimants.need[store])) / claimants.multiple[store]))
    return min(max(packs * claimants.multiple[store], given), claimants.need[store])


@internal
def _fill_to_level(claimants: Claimants, stores: np.ndarray, left: int, enough: int, given: np.ndarray) -> int:
    """Give many packs at once, by finding a late day to which all these stores can be filled.

    The search ends once less than `enough` would be left. Returns what is left.
    """
    early, late = np.inf, -np.inf
    for store in stores:
        early = min(early, _runs_out(claimants, store, given[store]) - 1)
        late = max(late, _runs_out(claimants, store, claimants.need[store]))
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
        waiting = [(_runs_out(claimants, store, given[store]), -claimants.need[store], store) for store in stores]
        heapq.heapify(waiting)
        for _ in range((_ONE_BY_ONE + 1) * count):
            if not waiting or left < smallest:
                break
            _, rank, store = heapq.heappop(waiting)
            if given[store] < claimants.need[store] and claimants.multiple[store] <= left:
                given[store] += claimants.multiple[store]
                left -= claimants.multiple[store]
                heapq.heappush(waiting, (_runs_out(claimants, store, given[store]), rank, store))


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
