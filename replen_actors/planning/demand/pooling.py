"""The forecast's pooling step: from all items' totals to the factors of the chain, its categories and locations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from replen_actors.planning.demand.factors import Cells, Factors, Totals, learn, refine_weekdays
from replen_actors.planning.pooled import Figures, unpack
from replen_actors.planning.rules import Rules

if TYPE_CHECKING:
    from replen_actors.planning.workings import Workings

PARTS = 1000
"""Totals and factors are kept as whole numbers of thousandths."""
RATE_PARTS = 10**6
CHAIN, CATEGORY, LOCATION = "forecast/chain", "forecast/category/", "forecast/location/"
"""The names of the pooled figures, to which a code is added."""
SIZE_UNITS, RATE_DAYS = 20, 7
"""A location is of average size until it has sold some units, and a category's rate needs some days to show."""


@dataclass(frozen=True)
class PoolFactors:
    """A category's totals are sold and expected by cell, and then the four sums that `category_totals` describes."""

    def collect(self, work: "Workings") -> Figures:
        return work.sales.totals_to_pool()

    def pool(self, totals: Figures, rules: Rules) -> Figures:
        cells = Cells(rules.last_sales_day, rules.events)
        categories, by_category = _rows(totals, CATEGORY, 2 * cells.count + 4)
        by_chain = by_category.sum(axis=0, keepdims=True)
        chain = learn(_as_totals(by_chain), Factors.neutral(1, rules.events), cells)
        own = learn(_as_totals(by_category), chain.take(np.zeros(len(categories), int)), cells)
        chain_rate = by_chain[:, -2] / (by_chain[:, -1] + RATE_DAYS)
        rates = (by_category[:, -2] + RATE_DAYS * chain_rate) / (by_category[:, -1] + RATE_DAYS)

        locations, by_location = _rows(totals, LOCATION, 16)
        weekday = refine_weekdays(by_location[:, :7], by_location[:, 7:14], chain.weekday) / chain.weekday
        size = (by_location[:, -2] + SIZE_UNITS) / (by_location[:, -1] + SIZE_UNITS)
        return {
            **_named([CHAIN], np.hstack(chain), chain_rate),
            **_named(categories, np.hstack(own), rates),
            **_named(locations, weekday, size),
        }


def category_totals(sold: np.ndarray, expected: np.ndarray, rate_sums: np.ndarray) -> np.ndarray:
    """For each item, what it adds to its category's totals.

    After the cells come its sales and their square, which show how diverse the category is. Then come the `rate_sums`:
    its quantity sold and its days in stock.
    """
    sales = sold[:, Cells.weekdays].sum(axis=1, keepdims=True) / PARTS**0.5
    return np.hstack([sold, expected, sales, sales**2, rate_sums])


def whole_parts(values: np.ndarray) -> np.ndarray:
    return np.rint(values * PARTS).astype(np.int64)


def category_factors(rules: Rules, categories: list[str]) -> tuple[Factors, np.ndarray]:
    """Each category's factors, and what one of its SKUs sells on a day. One that is not known gets the chain's."""
    pooled, neutral = unpack(rules.pooled), Factors.neutral(1, rules.events)
    chain = pooled.get(CHAIN, np.append(whole_parts(np.hstack(neutral)), 0))
    rows = np.array([pooled.get(CATEGORY + code, chain) for code in categories]).reshape(-1, len(chain))
    edges = np.cumsum([each.shape[1] for each in neutral])
    return Factors(*np.split(rows / PARTS, edges, axis=1)[:-1]), rows[:, -1] / RATE_PARTS


def location_factors(rules: Rules, locations: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """How each location's weekdays differ from the chain's, and how much it sells of an item beside the others."""
    pooled, neutral = unpack(rules.pooled), [PARTS] * 7 + [RATE_PARTS]
    rows = np.array([pooled.get(LOCATION + code, neutral) for code in locations])
    return rows[:, :7] / PARTS, rows[:, 7] / RATE_PARTS


def _rows(totals: Mapping[str, np.ndarray], prefix: str, width: int) -> tuple[list[str], np.ndarray]:
    names = sorted(name for name in totals if name.startswith(prefix))
    return names, np.array([totals[name] for name in names]).reshape(-1, width) / PARTS


def _as_totals(rows: np.ndarray) -> Totals:
    sold, expected = np.split(rows[:, :-4], 2, axis=1)
    return Totals(sold, expected, np.maximum(rows[:, -4] ** 2 / (rows[:, -3] + 1 / PARTS), 1))


def _named(names: list[str], factors: np.ndarray, rates: np.ndarray) -> dict[str, np.ndarray]:
    rows = np.column_stack([np.maximum(whole_parts(factors), 1), np.ceil(rates * RATE_PARTS).astype(np.int64)])
    return dict(zip(names, rows, strict=True))
