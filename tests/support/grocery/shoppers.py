"""How shoppers behave: over the week, around Christmas and Easter, and by chance."""

import numpy as np
from dateutil.easter import easter

WEEK = np.array([0.75, 0.7, 0.75, 0.9, 1.2, 1.45, 1.25])


def by_weekday(dates):
    return WEEK[dates.day_of_week]


def days_to_christmas(dates):
    return (25 - dates.day + (12 - dates.month) * 30.5).to_numpy().round()


def christmas_rush(dates):
    """Every shelf sells more on each of the last days before Christmas, and less until the new year."""
    left = days_to_christmas(dates)
    return np.select([left < 0, left <= 7], [0.8, 1.9 - 0.1 * left], 1)


def christmas_season(dates):
    """A seasonal line climbs for six weeks to six times its usual sales, and falls back overnight."""
    left = days_to_christmas(dates)
    return np.where((left >= 0) & (left < 42), 6 - 5 * left / 42, 1)


def easter_rush(dates):
    left = np.array([(easter(day.year) - day).days for day in dates.date])
    return np.where((left >= 0) & (left <= 6), 3 - 0.25 * left, 1)


def drift(random, days, count):
    """Return by day `count` factors that wander by about a tenth, and take months to turn."""
    walk, steps = np.zeros((days, count)), random.normal(0, 0.015, (days, count))
    for day in range(1, days):
        walk[day] = 0.99 * walk[day - 1] + steps[day]
    return np.exp(walk)


def visits(random, mean):
    """Shoppers come by chance, and the weather makes a day a sixth better or worse."""
    return random.poisson(mean * random.gamma(36, 1 / 36, mean.shape))
