"""From the sums of a SKU's last year to its level, its spread and its response to promotions.

The level starts as the year's average, and is then moved towards ever more recent sales. Each move goes only as far as
those sales stand out from chance, so a slow or steady SKU keeps a long memory and a quick, changing one a short one.
The same item's other locations move it too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from replen_actors.planning.demand import sums as column
from replen_actors.planning.demand.sums import HALF_LIVES

BORROWED_UNITS, BORROWED_DAYS = 0.7, 3
"""A borrowed level weighs as much as this many units sold, and in a SKU's first days as much as this many days more."""
MOVES = ((3, 0.4, 0.6, 0.0), (2, 0.4, 0.2, 0.65), (1, 0.25, 0.6, 0.6), (0, 0.3, 0.2, 0.0))
"""For each move: its place in `HALF_LIVES`, the most of the way that it goes, how much evidence it needs to go half of
that, and the most that it follows the item's other locations."""
ITEM_EVIDENCE = 0.8
USUAL_DISPERSION, DISPERSION_UNITS, ITEM_DISPERSION_UNITS = 1.1, 15, 50
USUAL_DRIFT, DRIFT_UNITS, ITEM_DRIFT_UNITS, LEAST_DRIFT = 0.04, 40, 75, 0.008
"""A SKU's spread leans on its item's, and that on the usual one, each with the weight of so many units sold."""
DOUBT_FROM_DRIFT, DOUBT_FROM_FEW_SALES, DOUBT_FROM_A_FALL, DOUBT_FROM_A_TURN = 0.4, 0.2, 0.06, 0.07
PROMOTED_DRIFT, RESPONSE_UNITS, ITEM_RESPONSE_UNITS = 0.2, 4, 5
PROMOTED_MOVES = ((1, 0.15, 0.3), (0, 0.15, 0.3))
RESPONSE_FOLLOWS_LEVEL = 0.7
_YEAR, _DUE = len(HALF_LIVES) - 1, len(HALF_LIVES)
OfItem = Callable[[np.ndarray], np.ndarray]


class Spread(NamedTuple):
    """By SKU, how sales vary. For a mean of `m` units over any span of days, the variance is `dispersion * m + doubt *
    m²`."""

    dispersion: np.ndarray
    """It is 1 where customers come by chance and take one each, and more where they take several."""
    doubt: np.ndarray
    """The square of the share by which the level may be off."""


class Move(NamedTuple):
    """One move of the level, which is kept for explanations."""

    place: int
    """In `HALF_LIVES`."""
    is_own: bool
    """Whether it follows the SKU's own sales, and not those of the item's other locations."""
    level: np.ndarray


class Levels(NamedTuple):
    """By SKU, in its own unit."""

    level: np.ndarray
    year_level: np.ndarray
    borrowed: np.ndarray
    """What it would be expected to sell if it had no history."""
    borrowed_days: np.ndarray
    """How many days of its own that weighs as much as."""
    moves: list[Move]
    """From `year_level` to `level`."""
    response: np.ndarray
    """How its lift in promotions compares with the usual one."""
    ordinary: Spread
    promoted: Spread


def levels_of(sums: np.ndarray, item: np.ndarray, unit: np.ndarray, size: np.ndarray, usual: np.ndarray) -> Levels:
    """`sums` are by block, column and SKU. `size` is that of each SKU's location, and `usual` its category's level."""

    def of_item(values: np.ndarray) -> np.ndarray:
        return np.bincount(item, values)[item]

    own = sums[column.ORDINARY]
    dispersion, drift = _spread(own, of_item, USUAL_DISPERSION, USUAL_DRIFT)
    sold, due = own[_YEAR], own[_DUE + _YEAR]
    lent = _borrowed_days(usual, of_item(due))
    borrowed = (of_item(sold * unit) / unit + lent * usual) / (of_item(due * size) + lent) * size
    lent = _borrowed_days(borrowed, due)
    level = year_level = (sold + lent * borrowed) / (due + lent)

    earlier, moves = [], []
    for place, most, evidence, following in MOVES:
        earlier.append(level)
        sold, due = own[place] / dispersion, own[_DUE + place] / dispersion
        if following:
            others_sold, others_due = of_item(sold) - sold, of_item(level * due) - level * due
            level = level * (1 + following * (others_sold - others_due) / (others_due + ITEM_EVIDENCE / drift))
            moves.append(Move(place, False, level))
        level = _moved(level, sold, due, most, evidence / drift)
        moves.append(Move(place, True, level))
    doubt = (
        DOUBT_FROM_DRIFT * drift
        + DOUBT_FROM_FEW_SALES * dispersion / (own[_YEAR] + BORROWED_UNITS)
        + DOUBT_FROM_A_FALL * np.log(np.maximum(year_level / level, 1)) ** 2
        + DOUBT_FROM_A_TURN * np.log(level / earlier[2]) ** 2
    )
    ordinary = Spread(dispersion, doubt)
    if len(sums) == 1:
        return Levels(level, year_level, borrowed, lent, moves, np.ones(len(level)), ordinary, ordinary)
    response, promoted = _response(sums[column.PROMOTED], of_item, year_level, level, ordinary)
    return Levels(level, year_level, borrowed, lent, moves, response, ordinary, promoted)


def _borrowed_days(borrowed: np.ndarray, own_days: np.ndarray) -> np.ndarray:
    return BORROWED_UNITS / borrowed + BORROWED_DAYS * np.exp(-own_days / BORROWED_DAYS)


def _moved(level: np.ndarray, sold: np.ndarray, due: np.ndarray, most: float, evidence: np.ndarray) -> np.ndarray:
    return level * (1 + most * (sold - level * due) / (level * due + evidence))


def _spread(
    sums: np.ndarray, of_item: OfItem, usual_dispersion: float | np.ndarray, usual_drift: float
) -> tuple[np.ndarray, np.ndarray]:
    """The dispersion, and the drift: the square of the share by which a week differs from those before, beyond
    chance."""

    def leaning(part: np.ndarray, whole: np.ndarray, usual: float | np.ndarray, units: int, more: int) -> np.ndarray:
        of_its_item = np.maximum((of_item(part) + more * usual) / (of_item(whole) + more), 0)
        return (part + units * of_its_item) / (whole + units)

    scatter = sums[column.SCATTER], sums[column.SCATTER_SALES]
    dispersion = np.maximum(leaning(*scatter, usual_dispersion, DISPERSION_UNITS, ITEM_DISPERSION_UNITS), 1)
    misses = sums[column.MISSES] / dispersion - sums[column.MISSES_BY_CHANCE], sums[column.MISSES_SCALE] / dispersion
    return dispersion, np.maximum(leaning(*misses, usual_drift, DRIFT_UNITS, ITEM_DRIFT_UNITS), 0) + LEAST_DRIFT


def _response(
    sums: np.ndarray, of_item: OfItem, year_level: np.ndarray, level: np.ndarray, ordinary: Spread
) -> tuple[np.ndarray, Spread]:
    dispersion, drift = _spread(sums, of_item, 2 * ordinary.dispersion, PROMOTED_DRIFT)
    sold, due = sums[_YEAR] / dispersion, year_level * sums[_DUE + _YEAR] / dispersion
    response = (of_item(sold) - sold + ITEM_RESPONSE_UNITS) / (of_item(due) - due + ITEM_RESPONSE_UNITS)
    response *= (sold + RESPONSE_UNITS) / (response * due + RESPONSE_UNITS)
    promoted = response * year_level * (level / year_level) ** RESPONSE_FOLLOWS_LEVEL
    for place, most, evidence in PROMOTED_MOVES:
        promoted = _moved(promoted, sums[place] / dispersion, sums[_DUE + place] / dispersion, most, evidence / drift)
    return promoted / level, Spread(dispersion, drift)
