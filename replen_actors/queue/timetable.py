"""The planned times of a schedule. They depend on the plan alone, never on when a run happened."""

import math
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from replen_actors.base.date_formulas import Offset, apply_formula, parse_formula
from replen_actors.settings.schedules import Schedule

_DAY = timedelta(days=1)


def next_time(schedule: Schedule, zone: ZoneInfo | None, anchor: float, after: float) -> float | None:
    """The first planned time strictly after `after`. The caller applies `end_after`, as it counts the runs.

    `anchor` is when the schedule was first seen, and stands in for a missing start. No zone means the machine's.
    """
    start = anchor if schedule.start is None else _instant(schedule.start, zone)
    if schedule.cron:
        times = (_instant(wall, zone) for wall in _cron_times(schedule.cron, _wall(max(start - 1, after), zone)))
    elif schedule.every_min:
        step = schedule.every_min * 60
        times = (start + number * step for number in count(max(0, math.floor((after - start) / step))))
    elif schedule.formula and schedule.at is not None:
        days, at = _formula_days(schedule.formula, _wall(start, zone).date()), schedule.at
        times = (_instant(datetime.combine(day, at), zone) for day in days)
    else:
        times = (each for each in [start])
    try:
        found = next((each for each in times if each > after and each >= start), None)
    except (OverflowError, ValueError):  # the plan leads beyond the year 9999
        return None
    return None if found is None or _is_past(schedule.end_by, found, zone) else found


def _is_past(end: datetime | date | None, instant: float, zone: ZoneInfo | None) -> bool:
    if isinstance(end, datetime):
        return instant > _instant(end, zone)
    return end is not None and _wall(instant, zone).date() > end


def _wall(instant: float, zone: ZoneInfo | None) -> datetime:
    return datetime.fromtimestamp(instant, zone).replace(tzinfo=None, fold=0)


def _instant(moment: datetime | date, zone: ZoneInfo | None) -> float:
    """When the clock first shows `moment`, or jumps over it."""
    wall = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    if wall.tzinfo:
        return wall.timestamp()
    while _wall(instant := wall.replace(tzinfo=zone).timestamp(), zone) != wall:
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return instant


def _cron_times(cron: str, after: datetime) -> Iterator[datetime]:
    from cronsim import CronSim

    return CronSim(cron, after)


def _formula_days(formula: str, first: date) -> Iterator[date]:
    terms = parse_formula(formula)
    steps = [term for term in terms if isinstance(term, Offset)]
    if len(steps) == len(terms) and all(step.count > 0 for step in steps):
        # Counted from the first day, so that 1M from the 31st is back on the 31st after February.
        for number in count():
            day = first
            for step in steps:
                day = Offset(step.unit, step.count * number).apply(day)
            yield day
    day = first - _DAY
    while True:
        # CM stays put on a month's last day, so it is tried from the days that follow.
        reached = (apply_formula(formula, day + later * _DAY) for later in count())
        yield (day := next(each for each in reached if each > day))
