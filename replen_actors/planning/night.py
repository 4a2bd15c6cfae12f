"""One night's planning between its guards. A run, `calculate()` and `replen check` all go through `plan_night`.

The input is checked as a whole first, against itself and against the last good night. The pipeline then counts what
only shows SKU by SKU, and that is judged before the caller gets any result to publish.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Generic

import pyarrow as pa

from replen_actors.base.arrays import day_from_number, day_number
from replen_actors.base.tasks import Plan
from replen_actors.ingest.checks.ledger_dates import late_locations, refuse_stale, review_trading
from replen_actors.ingest.checks.unknown_codes import unknown_codes
from replen_actors.planning.guards import ledger_days
from replen_actors.planning.guards.evidence import judge, judge_stock
from replen_actors.planning.guards.findings import Finding, refuse_unless_accepted
from replen_actors.planning.guards.table_sizes import shrunk_ledger, shrunk_tables
from replen_actors.planning.guards.work_dates import is_past_night, refuse_wrong_date
from replen_actors.planning.pipeline import Part, Results, Site, plan_calculation
from replen_actors.planning.rules import Rules
from replen_actors.settings.folder import Settings
from replen_actors.tables.inputs import TABLES
from replen_actors.tables.results import RESULTS


@dataclass(frozen=True)
class InputOverview:
    """What can be known of the input without reading the ledger's rows again."""

    trading_days: Sequence[pa.Table]
    rows: Mapping[str, int]
    """By table. One that has neither a file nor a subjob is left out."""
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    """At least `closed_days`, and the columns that `unknown_codes` reads."""
    known_codes: Mapping[str, Sequence[pa.Array]] = field(default_factory=dict)
    """For `items` and `locations`, their codes and the ledger's. One that is left out is not checked against."""
    doubts: Sequence[Finding] = ()
    """What was noticed about the files."""
    stored_rows: Mapping[str, int] = field(default_factory=dict)
    """The rows that the store had before this load. They stand in while there is no last good night."""


@dataclass(frozen=True)
class LastGoodNight:
    """The published night, which tonight's input is compared with."""

    rules: Rules
    input: InputOverview
    accepted: tuple[str, ...] = ()
    """The keys of the lasting findings that a person has accepted."""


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


def plan_night(site: Site[Part], overview: InputOverview, night: Night, warnings: list[str]) -> Plan[Passed[Part]]:
    """Adds to `warnings`, and raises `InputError` for input or a date that would give wrong orders."""
    rules = _rules(overview, night, warnings)
    is_current = not _is_past(overview, night)
    last = night.last if is_current else None
    if night.last and not is_current:
        warnings.append(
            f"The published results are for {day_from_number(night.last.rules.work_day)}, and stay as they are. Read "
            f"this run's with --run. They come from the entries up to {night.work_date}, but from today's open lines, "
            "unposted sales, items and settings."
        )
    lost = ledger_days.lost_entries(last.input.trading_days if last else (), overview.trading_days)
    accepted, lasting = set(night.last.accepted if night.last else ()), set[str]()

    def settle(findings: Sequence[Finding]) -> None:
        if is_current and not night.accepts_doubts:
            warnings.extend(each.message for each in findings if not each.stops)
            refuse_unless_accepted(findings, accepted, night.option_names[1])
        else:
            warnings.extend(each.message for each in findings if each.key not in accepted)
        lasting.update(each.key for each in findings if each.stops and each.key)

    shrunk = list(shrunk_ledger(last.input.rows if last else overview.stored_rows, overview.rows))
    # A rolling export shrinks the ledger too. It passes if each SKU's stock then turns out to be what it was.
    may_be_rolling = bool(lost.at_start and not lost.finding and lost.has_recent_history and night.is_whole)
    settle([*shrunk * (not may_be_rolling), *_findings(overview, last, lost, rules.work_day)])

    since = (
        review_trading(last.input.trading_days, day_from_number(last.rules.work_day)).last_posting_day if last else None
    )
    results = yield from plan_calculation(site, rules, night.tables, since)

    absent = frozenset(TABLES.keys() - overview.rows.keys())
    findings = [*judge(results.evidence, absent, night.is_whole), *judge_stock(results.evidence) * bool(lost.at_start)]
    moved = results.evidence["stock moved"]
    settle([*shrunk * (may_be_rolling and (moved.count > 0 or not moved.out_of)), *findings])
    return Passed(results, tuple(sorted(lasting)), is_current)


def _rules(overview: InputOverview, night: Night, warnings: list[str]) -> Rules:
    settings, work_date, last = night.settings, night.work_date, night.last
    dates = review_trading(overview.trading_days, work_date)
    refuse_wrong_date(
        day_number(work_date), night.is_today, overview.trading_days, last.rules.work_day if last else None
    )
    if night.is_today:
        refuse_stale(dates, work_date, settings.max_ledger_age_days, night.option_names[0])
    elif dates.last_posting_day is None and overview.trading_days:
        warnings.append(f"The ledger has no entry up to {work_date}.")
    warnings += late_locations(dates, work_date, overview.tables["closed_days"])
    warnings += unknown_codes(overview.tables, overview.known_codes, settings.defaults.replenish_from)
    rules = Rules.resolve(settings, work_date, dates.reported_until, None if night.is_today else dates.latest_day)
    if last and not night.is_whole:  # a few items are calculated as the others were
        return replace(rules, ignored_until=last.rules.ignored_until, pooled=last.rules.pooled)
    return rules


def _is_past(overview: InputOverview, night: Night) -> bool:
    if night.is_today or not night.is_whole or not night.last:
        return False
    published = day_from_number(night.last.rules.work_day)
    ends, ended = (
        review_trading(each.trading_days, published).last_posting_day or 0 for each in (overview, night.last.input)
    )
    was_rolled_back = night.accepts_doubts and ends < ended
    return is_past_night(day_number(night.work_date), night.last.rules.work_day, ends) and not was_rolled_back


def _findings(
    overview: InputOverview, last: LastGoodNight | None, lost: ledger_days.LostEntries, work_day: int
) -> Iterator[Finding]:
    yield from overview.doubts
    yield from filter(None, [lost.finding])
    yield from ledger_days.ledger_findings(overview.trading_days, overview.tables["closed_days"], work_day)
    yield from shrunk_tables(last.input.rows if last else overview.stored_rows, overview.rows)
