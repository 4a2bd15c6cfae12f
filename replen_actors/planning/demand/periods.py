"""The stretches of time that the forecast looks at."""

import numpy as np

HISTORY_DAYS = 160 * 7
"""Seasons, events and promotions are learned from three years and a few weeks."""
LEVEL_DAYS = 52 * 7
"""A SKU's own level and spread are learned from the last year."""
MAX_AHEAD_DAYS = 730
"""The most days of lead time and cover together that a SKU can order for by forecast."""
MAX_UNPOSTED_DAYS = 14
"""Of the days between a location's last sales and the work date, at most this many are taken to be still to come."""
WEEKS_IN_YEAR = 52


def week_numbers(days: np.ndarray) -> np.ndarray:
    """Numbers that rise by one each week, and by 52 each year.

    Weeks are counted back from 31 December, so that a date is in the same week every year. The first is longer.
    """
    dates = days.astype("datetime64[D]")
    years = dates.astype("datetime64[Y]")
    days_left = ((years + 1).astype("datetime64[D]") - dates).astype(np.int64) - 1
    return (years.astype(np.int64) + 1) * WEEKS_IN_YEAR - 1 - np.minimum(days_left // 7, WEEKS_IN_YEAR - 1)
