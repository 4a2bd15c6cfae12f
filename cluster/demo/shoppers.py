"""What the sample chain's customers want on each day."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from cluster.demo.chain import DIRECT, DISCONTINUED, STORE_CODES, Product

WEEKDAY_TRADE = np.array([0.8, 0.8, 0.9, 1.0, 1.3, 1.5, 0.7])
CHRISTMAS_DAYS = 24
"""Demand rises through this many days, up to Christmas Eve."""
PROMOTED = ("DAIRY", "PANTRY", "DRINKS", "SNACKS", "CLEANING")
PROMOTIONS_A_WEEK, WEEKS_PLANNED_AHEAD = 3, 4


@dataclass(frozen=True)
class Promotion:
    """A week's discount on one product in every store. `product` is its place in the range."""

    product: int
    start: date
    discount_percent: int

    @property
    def end(self) -> date:
        return self.start + timedelta(6)


def plan_promotions(products: list[Product], days: list[date], rng: np.random.Generator) -> list[Promotion]:
    choice = [n for n, each in enumerate(products) if each.category in PROMOTED and each.description != DISCONTINUED]
    first_monday = days[0] + timedelta(7 - days[0].weekday())
    return [
        Promotion(int(product), first_monday + timedelta(weeks=week), int(rng.choice([15, 25, 33])))
        for week in range(len(days) // 7 + WEEKS_PLANNED_AHEAD)
        for product in rng.choice(choice, PROMOTIONS_A_WEEK, replace=False)
    ]


def is_open(store: str, day: date) -> bool:
    return (day.month, day.day) != (12, 25) and (store, day.isoweekday()) != (DIRECT, 7)


def demand(
    products: list[Product], days: list[date], promotions: list[Promotion], rng: np.random.Generator
) -> np.ndarray:
    """By day, product and store, in pieces or grams. Each product's demand also drifts at random."""
    to_christmas = np.array([(date(day.year, 12, 24) - day).days for day in days])
    nearness = np.clip(1 - to_christmas / CHRISTMAS_DAYS, 0, None) * (to_christmas >= 0)
    lift = 1 + np.outer(nearness, [each.terms.christmas_lift - 1 for each in products])
    lift *= WEEKDAY_TRADE[[day.weekday() for day in days], None]
    lift *= np.exp(np.cumsum(rng.normal(0, 0.008, lift.shape), axis=0))
    for each in promotions:
        first = (each.start - days[0]).days
        lift[first : first + 7, each.product] *= (1 - each.discount_percent / 100) ** -rng.uniform(1.5, 3)

    usual = np.outer([each.daily_sales for each in products], rng.uniform(0.6, 1.4, len(STORE_CODES)))
    trading = np.array([[is_open(store, day) for store in STORE_CODES] for day in days])
    shoppers = rng.poisson(lift[:, :, None] * usual * trading[:, None, :])
    is_weighed = np.array([each.size > 1 for each in products])
    shoppers[:, is_weighed] *= rng.integers(700, 1300, shoppers[:, is_weighed].shape)
    return shoppers
