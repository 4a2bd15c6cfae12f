"""One night's planning between its guards. A run, `calculate()` and `replen check` all go through `plan_night`.

The input is checked as a whole first, against itself and against the last good night. The pipeline then counts what
only shows SKU by SKU, and that is judged before the caller gets any result to publish.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Generic

import pyarrow as pa

from replen_actors.base.arrays import day_from_number, day_number, is_any
from replen_actors.base.tasks import Plan
from replen_actors.ingest.checks.circles import refuse_circles_of_likes
from replen_actors.ingest.checks.ledger_dates import (
    TRADING_DAYS,
    late_locations,
    refuse_stale,
    review_trading,
    unposted_days,
)
from replen_actors.ingest.checks.unknown_codes import unknown_codes
from replen_actors.ingest.checks.unused_vendors import unused_vendors
from replen_actors.ingest.sales_history import refuse_both_histories, refuse_sales_without_stock
from replen_actors.planning.demand.events import events_of
from replen_actors.planning.guards import ledger_days
from replen_actors.planning.guards.evidence import judge, judge_stock
from replen_actors.planning.guards.findings import Finding, Verdicts
from replen_actors.planning.guards.stock_lists import stock_list_findings
from replen_actors.planning.guards.table_sizes import shrunk_ledger, shrunk_tables
from replen_actors.planning.guards.work_dates import is_past_night, refuse_wrong_date
from replen_actors.planning.pipeline import Part, Results, Site, plan_calculation, plan_pooling
from replen_actors.planning.rules import ALWAYS, Rules
from replen_actors.planning.stock_list import StockList, at_one_shop, stock_list_of
from replen_actors.settings.folder import Settings
from replen_actors.tables.inputs import SALES_HISTORY, STOCK_ON_HAND, TABLES
from replen_actors.tables.results import RESULTS

ORDERING_TERMS = ("service_level_percent", "stock_cover_days", "warehouse_cover_days")
"""Without one of these, nothing orders by the forecast."""


@dataclass(frozen=True)
class InputOverview:
    """What can be known of the input without reading the ledger's rows again."""

    trading_days: Sequence[pa.Table]
    rows: Mapping[str, int]
    """By table. One that has neither a file nor a subjob is left out."""
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    """At least `closed_days`, and the columns that the checks of codes and of the stock list read."""
    known_codes: Mapping[str, Sequence[pa.Array]] = field(default_factory=dict)
    """For `items` and `locations`, their codes and the ledger's. One that is left out is not checked against."""
    doubts: Sequence[Finding] = ()
    """What was noticed about the files."""
    stored_rows: Mapping[str, int] = field(default_factory=dict)
    """The rows that the store had before this load. They stand in while there is no last good night."""
    stock_list_versions: frozenset[str] = frozenset()
    """The version of each file of `stock_on_hand`."""


@dataclass(frozen=True)
class LastGoodNight:
    """The published night, which tonight's input is compared with."""

    rules: Rules
    input: InputOverview
    accepted: tuple[str, ...] = ()
    """The keys of the lasting findings that a person has accepted."""

    @property
    def last_posting_day(self) -> int | None:
        """The last day with an entry, up to its work date."""
        return review_trading(self.input.trading_days, day_from_number(self.rules.work_day)).last_posting_day


@dataclass(frozen=True)
class Night:
    """What is to be calculated."""

    settings: Settings
    work_date: date
    is_today: bool
    """False if the user chose the work date."""
    accepts_doubts: bool = False
    tables: tuple[str, ...] = tuple(RESULTS)
    is_whole: bool = True
    """False for a run of a few items."""
    last: LastGoodNight | None = None
    option_names: tuple[str, str] = ("--work-date", "--allow-shrink")
    """How this user chooses a date, and accepts doubtful input. Messages name these."""


@dataclass(frozen=True)
class Passed(Generic[Part]):
    """Results that no guard has stopped."""

    results: Results[Part]
    accepted: tuple[str, ...]
    is_current: bool
    """False for a past night, which is kept but replaces nothing."""


def plan_night(
    site: Site[Part],
    overview: InputOverview,
    night: Night,
    warnings: list[str],
    whole_site: Callable[[], Site[Part]] | None = None,
) -> Plan[Passed[Part]]:
    """Adds to `warnings`, and raises `InputError` for input or a date that would give wrong orders.

    If `site` has only some of the items, `whole_site` gives one with all. The forecast's factors are pooled from that,
    unless the last good night has them.
    """
    refuse_both_histories(overview.rows)
    refuse_sales_without_stock(overview.rows)
    rules = rules_of(overview, night, warnings)
    is_current = not _is_past(overview, night)
    if night.last and not is_current:
        warnings.append(
            f"The published results are for {day_from_number(night.last.rules.work_day)}, and stay as they are. Read "
            f"this run's with --run. They come from the entries up to {night.work_date}, but from today's open lines, "
            "unposted sales, items and settings."
        )
    # A past night replaces nothing, so it is compared with no other night, and its doubts are only warnings.
    last = night.last if is_current else None
    verdicts = Verdicts(
        warnings,
        accepted=night.last.accepted if night.last else (),
        may_stop=is_current and not night.accepts_doubts,
        how_to_accept=night.option_names[1],
    )

    lost = ledger_days.lost_entries(last.input.trading_days if last else (), overview.trading_days)
    rows_before = last.input.rows if last else overview.stored_rows
    shrunk = list(shrunk_ledger(rows_before, overview.rows))
    findings = [*_input_findings(overview, last, lost, rules), *shrunk_tables(rows_before, overview.rows)]
    # A rolling export shrinks the ledger too. It passes if each SKU's stock then turns out to be what it was.
    may_be_rolling = lost.at_start > 0 and not lost.finding and lost.has_recent_history and night.is_whole
    verdicts.settle(findings if may_be_rolling else shrunk + findings)

    # Lines that a changed [calculation.documents] leaves out would look lost, so SKUs are then not compared.
    since = last.last_posting_day if last and _limits(last.rules) == _limits(rules) else None
    if not _uses_forecast(overview, night):
        rules = replace(rules, pooled="", skips_forecast=True)
    elif not rules.pooled:
        rules = yield from plan_pooling(whole_site() if whole_site else site, rules)
    results = yield from plan_calculation(site, rules, night.tables, since)

    evidence, absent = results.evidence, frozenset(TABLES.keys() - overview.rows.keys())
    findings = list(judge(evidence, absent, night.is_whole, has_stock_list=rules.stock_list is not None))
    if lost.at_start:
        findings += judge_stock(evidence)
    has_kept_its_stock = evidence["stock moved"].out_of > 0 and evidence["stock moved"].count == 0
    shrink_is_unexplained = may_be_rolling and not has_kept_its_stock
    verdicts.settle(shrunk + findings if shrink_is_unexplained else findings)
    return Passed(results, tuple(sorted(verdicts.lasting)), is_current)


def rules_of(overview: InputOverview, night: Night, warnings: list[str]) -> Rules:
    """Check the work date against the ledger, and work out the rules for it."""
    settings, work_date, last = night.settings, night.work_date, night.last
    stock_list = None
    if overview.rows.get(STOCK_ON_HAND.name):
        has_only_sales = bool(overview.rows.get(SALES_HISTORY.name))
        stock_list = stock_list_of(
            _trading_days(overview, None), overview.tables, has_only_sales, day_number(work_date)
        )
    dates = review_trading([_trading_days(overview, stock_list)], work_date)
    published_day = last.rules.work_day if last else None
    refuse_wrong_date(day_number(work_date), night.is_today, overview.trading_days, published_day)
    if night.is_today:
        refuse_stale(dates, work_date, settings.max_ledger_age_days, night.option_names[0])
    elif dates.last_posting_day is None and overview.trading_days:
        warnings.append(f"The ledger has no entry up to {work_date}.")
    warnings += late_locations(dates, work_date, overview.tables["closed_days"])
    known_codes = dict(overview.known_codes)
    if stock_list and stock_list.one_shop:  # whichever location the input names is that shop
        known_codes.pop("locations", None)
    refuse_circles_of_likes(overview.tables["parameters"])
    warnings += unknown_codes(overview.tables, known_codes, settings.defaults.replenish_from)
    if "items" in known_codes:
        warnings += unused_vendors(overview.tables, settings.defaults.vendor_no)
    rules = Rules.resolve(settings, work_date, dates.reported_until, None if night.is_today else dates.latest_day)
    unposted = unposted_days(_trading_days(overview, stock_list), rules.work_day)
    rules = replace(rules, stock_list=stock_list, unposted_days=unposted)
    if last and not night.is_whole:  # a few items are calculated as the others were
        rules = replace(rules, ignored_until=last.rules.ignored_until)
        if last.rules.pooled:
            return replace(rules, pooled=last.rules.pooled, events=last.rules.events)
    return replace(rules, events=events_of(overview.tables, settings.country, work_date))


def _uses_forecast(overview: InputOverview, night: Night) -> bool:
    """The forecast takes most of a night, so it is made only if something orders by it, or if it is all that is
    wanted."""
    rows, defaults = overview.tables["parameters"], night.settings.defaults
    is_named = defaults.calculation_type == "forecast" or bool(
        rows and is_any(rows["calculation_type"], "forecast").any()
    )
    if "proposals" not in night.tables:
        return is_named and "forecasts" in night.tables
    return is_named and any(
        getattr(defaults, name) is not None or (rows and rows[name].null_count < len(rows)) for name in ORDERING_TERMS
    )


def _limits(rules: Rules) -> dict[str, bool]:
    """For each kind of open line that a setting filters: True if it is limited to some dates, False if excluded."""
    return {kind: window is not None for kind, window in rules.windows.items() if window != ALWAYS}


def _trading_days(overview: InputOverview, stock_list: StockList | None) -> pa.Table:
    days = pa.concat_tables([TRADING_DAYS.empty_table(), *overview.trading_days])
    return at_one_shop(days, stock_list.one_shop) if stock_list else days


def _is_past(overview: InputOverview, night: Night) -> bool:
    if night.is_today or not night.is_whole or not night.last:
        return False
    published_day = night.last.rules.work_day
    ledger_end = review_trading(overview.trading_days, day_from_number(published_day)).last_posting_day or 0
    # A person who accepts a ledger that ends earlier than it did has gone back on purpose, as to a backup of the ERP.
    if night.accepts_doubts and ledger_end < (night.last.last_posting_day or 0):
        return False
    return is_past_night(day_number(night.work_date), published_day, ledger_end)


def _input_findings(
    overview: InputOverview, last: LastGoodNight | None, lost: ledger_days.LostEntries, rules: Rules
) -> Iterator[Finding]:
    """What shows in the files, the trading days and the stock list, before anything is calculated."""
    yield from overview.doubts
    if lost.finding:
        yield lost.finding
    days = _trading_days(overview, rules.stock_list)
    yield from ledger_days.ledger_findings(days, overview.tables["closed_days"], rules.work_day)
    if rules.stock_list:
        rows = overview.tables[STOCK_ON_HAND.name]
        yield from stock_list_findings(rows, days, rules.stock_list, _has_old_stock_list(overview, last, rules))


def _has_old_stock_list(overview: InputOverview, last: LastGoodNight | None, rules: Rules) -> bool:
    """Whether the files of `stock_on_hand` are those of an earlier night, although the ledger has moved on."""
    if not last or not overview.stock_list_versions or overview.stock_list_versions != last.input.stock_list_versions:
        return False
    ledger_end = review_trading(overview.trading_days, day_from_number(rules.work_day)).last_posting_day or 0
    return rules.work_day > last.rules.work_day and ledger_end > (last.last_posting_day or 0)
