"""The stages of a back-test. Like the pipeline, it is a plan that runs on any site, and it does not import Numba."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import pyarrow as pa

from replen_actors.base.arrays import day_from_number, day_number, numbers
from replen_actors.base.tasks import Plan, Progress
from replen_actors.errors import InputError
from replen_actors.ingest.checks.ledger_dates import TRADING_DAYS, unposted_days
from replen_actors.ingest.sales_history import refuse_both_histories, refuse_sales_without_stock
from replen_actors.planning import pooled
from replen_actors.planning.backtest.report import Report, report_of
from replen_actors.planning.backtest.trial import POOLING_DAYS, USUAL_DAYS, Trial
from replen_actors.planning.demand.events import Events
from replen_actors.planning.guards.ledger_days import last_plausible_day
from replen_actors.planning.night import InputOverview, Night, rules_of
from replen_actors.planning.pipeline import Calculated, ItemRange, Site, plan_pooling
from replen_actors.planning.rules import Rules
from replen_actors.settings.backtest import BacktestOptions
from replen_actors.settings.folder import Settings

MAX_DAYS = 731
USUAL_HISTORY_DAYS = 28
"""Unless a first day is chosen, the methods get this many days to learn from, or half of a shorter ledger."""


@dataclass(frozen=True)
class Replay:
    """Replay every night for a range of items."""

    items: ItemRange
    trial: Trial

    def run(self, progress: Progress) -> Calculated:
        from replen_actors.planning.backtest.replay import replay

        return Calculated(totals=pooled.pack(replay(self.items.read(progress), self.trial, progress)))


def plan_trial(
    site: Site, overview: InputOverview, settings: Settings, options: BacktestOptions, today: date
) -> Plan[Trial]:
    """Choose the nights and pool their factors. `site` has all items, so that a filter changes no item's result."""
    refuse_both_histories(overview.rows)
    refuse_sales_without_stock(overview.rows)
    first, last = _period(pa.concat_tables([TRADING_DAYS.empty_table(), *overview.trading_days]), options, today)
    overview = replace(overview, known_codes={})
    nights = [
        rules_of(overview, Night(settings, day_from_number(day), is_today=False), [])
        for day in range(first - 1, last + 1)
    ]
    with_factors: list[Rules] = []
    for rules in nights[:-1:POOLING_DAYS]:
        with_factors.append((yield from plan_pooling(site, rules)))
    return Trial(tuple(replace(rules, events=Events()) for rules in nights), tuple(with_factors), options.locations)


def plan_replay(site: Site, trial: Trial) -> Plan[Report]:
    replayed = yield site.stage_by_items("replaying", lambda items: Replay(items, trial))
    return report_of(pooled.add_up(each.totals for each in replayed), trial)


def backtest_in_memory(
    tables: Mapping[str, Any], settings: Settings, options: BacktestOptions, today: date | None = None
) -> Report:
    """The whole back-test in this process, from frames, Arrow tables or paths."""
    from replen_actors.planning.local_runner import InMemory, run_plan
    from replen_actors.planning.memory_input import read_input

    given = read_input(tables, settings.reading)
    site, settings = InMemory(given), options.applied_to(settings)
    trial = run_plan(plan_trial(site, given.overview(), settings, options, today or date.today()))
    return run_plan(plan_replay(site, trial))


def _period(days: pa.Table, options: BacktestOptions, today: date) -> tuple[int, int]:
    """The first and the last day whose sales are replayed. `days` are the ledger's trading days."""
    selling_days = numbers(days["day"])[numbers(days["sales"]) > 0]
    latest = last_plausible_day(days, day_number(today))
    if not len(selling_days := selling_days[selling_days <= latest]):
        raise InputError("The ledger has no sales to replay.")
    start, end = int(selling_days.min()), int(selling_days.max())
    last = day_number(options.last) if options.last else end - unposted_days(days, end)
    usual = max(last + 1 - USUAL_DAYS, start + max(min(USUAL_HISTORY_DAYS, (last + 1 - start) // 2), 1))
    first = day_number(options.first) if options.first else usual
    if not start < first <= last <= end:
        raise InputError(
            f"The ledger's sales are from {day_from_number(start)} to {day_from_number(end)}. A back-test must begin "
            "after the first of these days and end by the last. Choose other days with --from and --to."
        )
    if last + 1 - first > MAX_DAYS:
        raise InputError(
            f"A back-test replays at most {MAX_DAYS} days, not {last + 1 - first:,}. Choose a later --from."
        )
    return first, last
