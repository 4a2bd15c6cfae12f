"""From the sums of a SKU's last year to its level, its spread and its response to promotions.

The level starts as the year's average, and is then moved towards ever more recent sales. Each move goes only as far as
those sales stand out from chance, so a slow or steady SKU keeps a long memory and a quick, changing one a short one.
The same item's other locations move it too. docs/forecast.md says how the constants were chosen.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from replen_actors.planning.demand import sums as column
from replen_actors.planning.demand.sums import HALF_LIVES

OfItem = Callable[[np.ndarray], np.ndarray]
"""Gives each SKU the sum of some values over all the SKUs of its item."""


class Move(NamedTuple):
    """One step of a level towards recent sales."""

    half_life: int
    share: float
    """How much of the way it goes, if there are plenty of sales."""
    evidence: float
    """With this many sales, divided by the SKU's drift, it goes half as far."""
    following: float = 0
    """How much of the change in the item's other locations it takes over first."""
    clear_change: float = 3
    """A change whose square is this many times the usual variance goes half of the rest of the way too."""


class Prior(NamedTuple):
    """A SKU's figure leans on its item's, and that on the usual one, each with the weight of so many units sold."""

    usual: float
    item_units: float
    sku_units: float


LASTING_MOVES = (Move(60, 0.4, 0.6), Move(21, 0.3, 0.12, following=0.6))
PASSING_MOVES = (Move(7, 0.45, 0.55, following=0.8), Move(2, 0.6, 0.25))
LATELY_DAYS = 5
"""The lasting moves make the level. What the passing ones add is halved after this many days."""
PROMOTED_MOVES = (Move(7, 0.15, 0.3, clear_change=100), Move(2, 0.15, 0.3, clear_change=100))
ITEM_EVIDENCE = 0.8
BORROWED_UNITS, BORROWED_DAYS = 0.7, 3
"""A borrowed level weighs as much as this many units sold, and in a SKU's first days as much as this many days more."""
LIKE_DAYS = 14
"""A like's level weighs as much as this many days more at first, and that fades within a few times as many."""
DISPERSION = Prior(1.1, 50, 15)
DRIFT, PROMOTED_DRIFT = Prior(0.04, 75, 40), Prior(0.2, 75, 40)
RESPONSE = Prior(1, 5, 4)
LEAST_DRIFT, LEAST_DOUBT = 0.008, 0.002
DOUBT_FROM_DRIFT, DOUBT_FROM_FEW_SALES, DOUBT_FROM_A_FALL, DOUBT_FROM_A_TURN = 0.8, 0.2, 0.06, 0.07
RESPONSE_FOLLOWS_LEVEL = 0.7
"""If a SKU's ordinary sales have changed, its promoted sales are taken to change by this power of that."""


class Spread(NamedTuple):
    """By SKU, how sales vary. Over any days with a mean of `m` units, the variance is `dispersion * m + doubt * m²`."""

    dispersion: np.ndarray
    """It is 1 where customers come by chance and take one each, and more where they take several."""
    doubt: np.ndarray
    """The square of the share by which the level may be off."""


class Moved(NamedTuple):
    """The level after one step, which is kept for explanations."""

    place: int
    """In `HALF_LIVES`."""
    is_own: bool
    """Whether it followed the SKU's own sales, and not those of the item's other locations."""
    level: np.ndarray


class Levels(NamedTuple):
    """By SKU, in its own unit."""

    level: np.ndarray
    lately: np.ndarray
    """How its last few days compare with that level."""
    year_level: np.ndarray
    borrowed: np.ndarray
    """What it would be expected to sell if it had no history."""
    borrowed_days: np.ndarray
    """How many days of its own that weighs as much as."""
    moves: list[Moved]
    """From `year_level` to `level`."""
    response: np.ndarray
    """How its lift in promotions compares with the usual one."""
    ordinary: Spread
    promoted: Spread


def levels_of(
    sums: np.ndarray, item: np.ndarray, unit: np.ndarray, size: np.ndarray, usual: np.ndarray, like: np.ndarray
) -> Levels:
    """`sums` are by block, column and SKU. `size` is that of each SKU's location, and `usual` its category's level.

    `like` is the level that it borrows by `like_item` or `like_location`, or NaN.
    """

    def of_item(values: np.ndarray) -> np.ndarray:
        return np.bincount(item, values)[item]

    own = sums[column.ORDINARY]
    dispersion, drift = _spread(own, of_item, DISPERSION.usual, DRIFT)
    sold, expected = _sold_and_expected(own, max(HALF_LIVES))
    shown = 1 - np.exp(-expected / BORROWED_DAYS)  # a SKU's first day or two say little about its item
    lent = _borrowed_days(usual, of_item(expected * shown))
    borrowed = (of_item(sold * shown * unit) / unit + lent * usual) / (of_item(expected * shown * size) + lent) * size
    borrowed = np.where(has_like := like > 0, like, borrowed)
    lent_by_like = has_like * LIKE_DAYS * np.exp(-own[column.DAYS_IN_STOCK] / (2 * LIKE_DAYS))
    lent = _borrowed_days(borrowed, expected) + lent_by_like
    year_level = (sold + lent * borrowed) / (expected + lent)
    moves = _move(year_level, LASTING_MOVES, own, of_item, dispersion, drift)
    level = moves[-1].level
    now = _move(level, PASSING_MOVES, own, of_item, dispersion, drift)[-1].level
    doubt = (
        LEAST_DOUBT
        + DOUBT_FROM_DRIFT * (drift - LEAST_DRIFT)
        + DOUBT_FROM_FEW_SALES * dispersion / (sold + BORROWED_UNITS + has_like)
        + DOUBT_FROM_A_FALL * np.log(np.maximum(year_level / now, 1)) ** 2
        + DOUBT_FROM_A_TURN * np.log(now / level) ** 2
    )
    ordinary = Spread(dispersion, doubt)
    response, promoted = np.ones(len(level)), ordinary
    if len(sums) > column.PROMOTED:
        response, promoted = _response(sums[column.PROMOTED], of_item, year_level, now, ordinary)
    return Levels(level, now / level, year_level, borrowed, lent, moves, response, ordinary, promoted)


def _sold_and_expected(sums: np.ndarray, half_life: int) -> tuple[np.ndarray, np.ndarray]:
    place = HALF_LIVES.index(half_life)
    return sums[place], sums[len(HALF_LIVES) + place]


def _borrowed_days(borrowed: np.ndarray, own_days: np.ndarray) -> np.ndarray:
    return BORROWED_UNITS / borrowed + BORROWED_DAYS * np.exp(-own_days / BORROWED_DAYS)


def _move(
    level: np.ndarray,
    moves: tuple[Move, ...],
    sums: np.ndarray,
    of_item: OfItem,
    dispersion: np.ndarray,
    drift: np.ndarray,
) -> list[Moved]:
    steps = []
    for move in moves:
        sold, days = (each / dispersion for each in _sold_and_expected(sums, move.half_life))
        if move.following:
            others_sold, others_expected = of_item(sold) - sold, of_item(level * days) - level * days
            level = level * (
                1 + move.following * (others_sold - others_expected) / (others_expected + ITEM_EVIDENCE / drift)
            )
            steps.append(Moved(HALF_LIVES.index(move.half_life), False, level))
        expected = level * days
        surprise = (sold - expected) ** 2 / (expected + drift * expected**2 + 1)
        share = move.share + (1 - move.share) * surprise / (surprise + move.clear_change)
        level = level * (1 + share * (sold - expected) / (expected + move.evidence / drift))
        steps.append(Moved(HALF_LIVES.index(move.half_life), True, level))
    return steps


def _spread(
    sums: np.ndarray, of_item: OfItem, usual_dispersion: float | np.ndarray, drift: Prior
) -> tuple[np.ndarray, np.ndarray]:
    """The dispersion, and the drift: the square of the share by which weeks differ, beyond chance."""

    def leaning(part: np.ndarray, whole: np.ndarray, usual: float | np.ndarray, prior: Prior) -> np.ndarray:
        of_its_item = np.maximum((of_item(part) + prior.item_units * usual) / (of_item(whole) + prior.item_units), 0)
        return (part + prior.sku_units * of_its_item) / (whole + prior.sku_units)

    dispersion = np.maximum(leaning(sums[column.SCATTER], sums[column.SCATTER_SALES], usual_dispersion, DISPERSION), 1)
    misses = sums[column.MISSES] / dispersion - sums[column.MISSES_BY_CHANCE]
    return dispersion, leaning(misses, sums[column.MISSES_SCALE] / dispersion, drift.usual, drift).clip(0) + LEAST_DRIFT


def _response(
    sums: np.ndarray, of_item: OfItem, year_level: np.ndarray, level: np.ndarray, ordinary: Spread
) -> tuple[np.ndarray, Spread]:
    """The same steps for promoted days, starting from what the usual lifts would make of the ordinary level."""
    dispersion, drift = _spread(sums, of_item, 2 * ordinary.dispersion, PROMOTED_DRIFT)
    sold, days = (each / dispersion for each in _sold_and_expected(sums, max(HALF_LIVES)))
    expected = year_level * days
    response = (of_item(sold) - sold + RESPONSE.item_units) / (of_item(expected) - expected + RESPONSE.item_units)
    response *= (sold + RESPONSE.sku_units) / (response * expected + RESPONSE.sku_units)
    promoted = response * year_level * (level / year_level) ** RESPONSE_FOLLOWS_LEVEL
    promoted = _move(promoted, PROMOTED_MOVES, sums, of_item, dispersion, drift)[-1].level
    return promoted / level, Spread(dispersion, drift)
