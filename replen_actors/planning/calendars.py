"""On which days each location is open."""

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import is_any, numbers
from replen_actors.base.keys import ids_among


def open_days(closed_days: pa.Table, locations: pa.Array, first_day: int, count: int) -> np.ndarray:
    """For each of the `locations` and each of `count` days from `first_day` on, whether it is open."""
    is_open = np.ones((len(locations), count), bool)
    day, location = numbers(closed_days["date"]) - first_day, ids_among(closed_days["location_code"], locations)
    inside = (day >= 0) & (day < count)
    is_open[:, day[inside & is_any(closed_days["location_code"], "")]] = False
    is_open[location[inside & (location >= 0)], day[inside & (location >= 0)]] = False
    return is_open


def distinct_rows(calendars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct rows, and those. Most locations are open on the same days."""
    firsts: dict[bytes, int] = {}
    alike = [firsts.setdefault(row.tobytes(), place) for place, row in enumerate(calendars)]
    distinct, places = np.unique(alike, return_inverse=True)
    return places, calendars[distinct]
