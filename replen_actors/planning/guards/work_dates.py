"""Whether a run's work date can be right, and whether its results become the current ones."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import day_from_number, numbers
from replen_actors.errors import InputError

FAR_DAYS = 21
"""A work date this long after both the ledger and the published night is taken for a typing error."""
DAYS_AHEAD_OF_CLOCK = 7
"""With sales on this many days after today, it is the clock that is wrong, and not a few entries."""


def refuse_wrong_date(
    work_day: int, is_today: bool, trading_days: Sequence[pa.Table], published_day: int | None
) -> None:
    sale_days = [numbers(days["day"])[numbers(days["sales"]) > 0] for days in trading_days]
    ahead = np.unique(np.concatenate([np.arange(0), *(days[days > work_day + 1] for days in sale_days)]))
    went_back = published_day is not None and work_day < published_day
    if is_today and len(ahead) >= (2 if went_back else DAYS_AHEAD_OF_CLOCK):
        raise InputError(
            f"This machine's clock says {day_from_number(work_day)}, but the ledger has sales on {len(ahead):,} later "
            f"days, up to {day_from_number(ahead[-1])}. Correct the clock or time_zone, or choose a work date."
        )
    if published_day is not None and not is_today:
        latest = max([published_day, *(int(days[days <= work_day].max(initial=0)) for days in _days(trading_days))])
        if work_day > latest + FAR_DAYS:
            raise InputError(
                f"The work date {day_from_number(work_day)} is {work_day - latest:,} days after both the ledger's last "
                "posting and the published night, so it would look as if nothing had sold since. Check the date, or "
                "add the newer entries."
            )


def is_past_night(work_day: int, published_day: int, last_posting_day: int) -> bool:
    """Whether a chosen work date must not replace the published night.

    A published night that is far ahead of the ledger was a mistake itself, and one near the ledger's end mends it.
    """
    mends = last_posting_day <= work_day <= last_posting_day + FAR_DAYS < published_day
    return work_day < published_day and not mends


def _days(trading_days: Sequence[pa.Table]) -> list[np.ndarray]:
    return [numbers(days["day"]) for days in trading_days]
