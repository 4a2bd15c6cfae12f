"""The tiers of a supply network: shelves, the warehouses that supply them, and the warehouses behind those."""

from collections.abc import Iterator

import numpy as np


def tiers_of(warehouse: np.ndarray) -> np.ndarray:
    """By SKU, 0 for one that supplies nobody, and else one more than the highest that it supplies.

    `warehouse` is each SKU's supplier or -1. A SKU in a circle of suppliers gets -1.
    """
    supplied = np.bincount(warehouse[warehouse >= 0], minlength=len(warehouse))
    tier = np.where(supplied == 0, 0, -1)
    ready, number = np.flatnonzero((tier == 0) & (warehouse >= 0)), 0
    while len(ready):
        number += 1
        supplied -= np.bincount(warehouse[ready], minlength=len(warehouse))
        is_next = (supplied == 0) & (tier < 0)
        tier[is_next] = number
        ready = np.flatnonzero(is_next & (warehouse >= 0))
    return tier


def upwards(warehouse: np.ndarray, tier: np.ndarray) -> Iterator[np.ndarray]:
    """The SKUs that have a supplier, tier by tier from the shelves up."""
    for number in range(tier.max(initial=0)):
        yield np.flatnonzero((tier == number) & (warehouse >= 0))


def gathered(how: np.ufunc, values: np.ndarray, warehouse: np.ndarray, tier: np.ndarray) -> np.ndarray:
    """Each SKU's value, combined with those of all that it supplies, directly or not."""
    values = values.copy()
    for skus in upwards(warehouse, tier):
        how.at(values, warehouse[skus], values[skus])
    return values
