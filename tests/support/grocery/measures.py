"""What a record shows. `days` and `skus` are masks, and only the days after Replen has settled in count."""

from itertools import pairwise

import numpy as np

SETTLING_DAYS = 14
"""By then the first orders have passed the warehouse, and what the plain average ordered has mostly been sold."""


def judged_days(market):
    return np.arange(market.days) >= market.first_night + SETTLING_DAYS


def between(market, first, last):
    """Return a mask of the days from one date to another."""
    return np.isin(np.arange(market.days), range(market.day_of(first), market.day_of(last) + 1))


def promoted(market):
    """Return by day and SKU whether a promotion for its item is on."""
    found = np.zeros(market.demand.shape, bool)
    for row in market.tables["promotions"].itertuples():
        found[np.ix_(between(market, row.start_date, row.end_date), market.skus["item_no"] == row.item_no)] = True
    return found


def fill_percent(record, days=True, skus=True, cells=True):
    """Return the share of what shoppers wanted that they got. `cells` is a mask by day and SKU."""
    counts = (judged_days(record.market) & days)[:, None] & np.asarray(skus) & cells
    return 100 * (record.sold * counts).sum() / (record.market.demand * counts).sum()


def days_of_stock(record):
    """Return the average stock, with that of the warehouses, in days of demand."""
    days = judged_days(record.market)
    return record.stock[days].sum() / record.market.demand[days].sum()


def waste_percent(record, skus=True):
    """Return the share of the perishable goods that was thrown away, in any tier, of all that were sold or wasted."""
    counts = np.ix_(judged_days(record.market), (record.market.life_days > 0) & np.asarray(skus))
    return 100 * record.wasted[counts].sum() / (record.wasted + record.sold)[counts].sum()


def weeks_of_stock(record, when, skus):
    """Return a day's stock in weeks of what shoppers want in the four weeks after it."""
    day, skus = record.market.day_of(when), np.asarray(skus)
    return 4 * record.stock[day, skus].sum() / record.market.demand[day + 1 : day + 29, skus].sum()


def weeks_left(record, when, skus):
    """Return a day's stock in weeks of what shoppers wanted in the four weeks up to it."""
    day, skus = record.market.day_of(when), np.asarray(skus)
    return 4 * record.stock[day, skus].sum() / record.market.demand[day - 27 : day + 1, skus].sum()


def cycles_served_percent(record, skus, order_weekdays=range(7)):
    """Return the share of the spans from one delivery to the next in which no sale was lost."""
    market, skus = record.market, np.flatnonzero(skus)
    nights = np.flatnonzero(judged_days(market) & market.dates.day_of_week[: market.days].isin(order_weekdays))
    lost = np.cumsum(market.demand - record.sold, axis=0)
    deliveries = [days for night in nights if (days := market.delivery_days(night)[skus]).max() < market.days]
    return 100 * np.mean([lost[first, skus] == lost[following, skus] for first, following in pairwise(deliveries)])


def longest_wait(record):
    """Return by SKU the most days with shoppers that passed between two of its sales, or since the last."""
    longest, current = np.zeros((2, len(record.market.skus)), np.int64)
    for day in np.flatnonzero(judged_days(record.market)):
        current = (current + (record.market.demand[day] > 0)) * (record.sold[day] == 0)
        longest = np.maximum(longest, current)
    return longest
