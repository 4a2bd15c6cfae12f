"""The check of the whole input that comes before the pipeline, in a run, `calculate()` and `replen check` alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from replen_actors.ingest.checks.ledger_dates import late_locations, refuse_stale, review_trading
from replen_actors.ingest.checks.unknown_codes import unknown_codes
from replen_actors.planning.rules import Rules
from replen_actors.settings.folder import Settings


@dataclass(frozen=True)
class InputOverview:
    """What can be known of the input without reading the ledger's rows again."""

    trading_days: Sequence[pa.Table]
    tables: Mapping[str, pa.Table]
    """At least `closed_days`, and the columns that `unknown_codes` reads."""
    known_codes: Mapping[str, Sequence[pa.Array]]
    """For `items` and `locations`, their codes and the ledger's. One that is left out is not checked against."""


def check_input(
    overview: InputOverview, settings: Settings, work_date: date, date_option: str | None
) -> tuple[Rules, list[str]]:
    """The rules for this calculation, and warnings. Input that would give wrong orders raises `InputError`.

    `date_option` is None if the user chose the work date, and otherwise the name of the option for doing so.
    """
    trading, warnings = review_trading(overview.trading_days, work_date), []
    if date_option:
        refuse_stale(trading, work_date, settings.max_ledger_age_days, date_option)
    elif trading.last_posting_day is None and overview.trading_days:
        warnings.append(f"The ledger has no entry up to {work_date}.")
    warnings += late_locations(trading, work_date, overview.tables["closed_days"])
    warnings += unknown_codes(overview.tables, overview.known_codes, settings.defaults.replenish_from)
    return Rules.resolve(
        settings, work_date, trading.reported_until, None if date_option else trading.latest_day
    ), warnings
