"""Public holidays and the chain's own events, and which of them each day belongs to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import day_from_number, day_number
from replen_actors.base.codes import as_code
from replen_actors.planning.demand.periods import HISTORY_DAYS, MAX_AHEAD_DAYS
from replen_actors.planning.location_groups import members_of, refuse_unknown_groups
from replen_actors.tables.inputs import simplify

DAYS_BEFORE, DAYS_AFTER = 7, 1
EVENT_DAYS = DAYS_BEFORE + 1 + DAYS_AFTER
"""An event has a factor for each of this many days around it."""
NO_EVENT = -1


@dataclass(frozen=True)
class Events:
    """The events that can matter to one night. They are part of its rules, so all chunks number them alike."""

    dates: tuple[tuple[int, str, str], ...] = ()
    """Each event's day, name and location group, in order. A blank group is the whole chain."""
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The locations in each of those groups."""

    @cached_property
    def names(self) -> list[str]:
        return sorted({name for _, name, _ in self.dates})

    @cached_property
    def calendars(self) -> list[tuple[str, ...]]:
        """Each set of groups that some location is in. The first is the empty one."""
        return sorted({(), *(self._groups_of(code) for codes in self.groups.values() for code in codes)})

    def calendar_of(self, locations: Iterable[str]) -> np.ndarray:
        return np.array([self.calendars.index(self._groups_of(code)) for code in locations], np.int64)

    def on_days(self, first_day: int, count: int) -> np.ndarray:
        """By calendar and day, the nearest event: its place in `dates` times `EVENT_DAYS`, plus its day among those.

        Between two that are as near, the coming one wins, and then the one of a group.
        """
        found = np.full((len(self.calendars), count), NO_EVENT)
        for offset in sorted(range(-DAYS_BEFORE, DAYS_AFTER + 1), key=lambda each: (-abs(each), -each)):
            for place, (day, _, group) in sorted(enumerate(self.dates), key=lambda each: bool(each[1][2])):
                if 0 <= (at := day + offset - first_day) < count:
                    applies = [not group or group in calendar for calendar in self.calendars]
                    found[applies, at] = place * EVENT_DAYS + offset + DAYS_BEFORE
        return found

    def factor_places(self, found: np.ndarray) -> np.ndarray:
        """Turns what `on_days` gives into places among the event factors, which go by name and not by date."""
        name_of = np.array([*(self.names.index(name) for _, name, _ in self.dates), 0])
        event, day = np.divmod(found, EVENT_DAYS)
        return np.where(found == NO_EVENT, NO_EVENT, name_of[event] * EVENT_DAYS + day)

    def _groups_of(self, location: str) -> tuple[str, ...]:
        return tuple(group for group, codes in sorted(self.groups.items()) if location in codes)


def events_of(tables: Mapping[str, pa.Table], country: str | None, work_date: date) -> Events:
    """From the tables `events` and `location_groups`. An event of the chain's own replaces a holiday on its date."""
    rows, members = tables["events"], members_of(tables["location_groups"])
    refuse_unknown_groups(rows, members)
    first, last = day_number(work_date) - HISTORY_DAYS, day_number(work_date) + 2 * MAX_AHEAD_DAYS
    dates = {(day_number(row["date"]), row["name"], row["location_group"]) for row in rows.to_pylist()}
    if country:
        import holidays  # it takes a tenth of a second

        code, _, region = country.partition("-")
        years = range(day_from_number(first).year, day_from_number(last).year + 1)
        public = holidays.country_holidays(code, subdiv=region or None, years=years, observed=False, language="en_US")
        taken = {day for day, _, group in dates if not group}
        dates |= {(day_number(day), public.get_list(day)[0], "") for day in public if day_number(day) not in taken}
    spellings = {_plain(name): name for _, name, _ in sorted(dates)}
    near = sorted({(day, spellings[_plain(name)], group) for day, name, group in dates if first <= day <= last})
    return Events(tuple(near), {group: members[group] for _, _, group in near if group})


def _plain(name: str) -> str:
    """An event is the same in every year, whatever its case, spaces and punctuation."""
    return simplify(as_code(name))
