"""Planned times: the kinds of schedule, their endings, and daylight saving."""

import time
import tomllib
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from replen_actors.errors import InputError
from replen_actors.queue.timetable import next_time
from replen_actors.settings.base import validate
from replen_actors.settings.schedules import Schedule

BERLIN = ZoneInfo("Europe/Berlin")


def read(keys):
    return validate(Schedule, tomllib.loads(f"it = {{ {keys} }}")["it"], "schedule")


def planned(keys, seen, zone=BERLIN):
    """The first three times of a schedule that is first seen at `seen`."""
    anchor = after = datetime.fromisoformat(seen).replace(tzinfo=BERLIN).timestamp()
    found = []
    while len(found) < 3 and (after := next_time(read(keys), zone, anchor, after)):
        found.append(f"{datetime.fromtimestamp(after, BERLIN):%m-%d %H:%M:%S}".removesuffix(":00"))
    return ", ".join(found)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('cron = "0 2 * * *"', "01-05 02:00, 01-06 02:00, 01-07 02:00"),
        ('cron = "0 0 * * *", start = 2027-02-01', "02-01 00:00, 02-02 00:00, 02-03 00:00"),
        ('cron = "0 23 * * *", end_by = 2027-01-05', "01-04 23:00, 01-05 23:00"),
        ('cron = "0 23 * * *", end_by = "2027-01-05"', "01-04 23:00, 01-05 23:00"),
        ('cron = "0 23 * * *", end_by = "2027-01-05T00:00:00"', "01-04 23:00"),
        ('cron = "0 23 * * *", end_by = 2027-01-05T23:00:00', "01-04 23:00, 01-05 23:00"),
        ("every_min = 0.5", "01-04 12:00:30, 01-04 12:01, 01-04 12:01:30"),
        ("every_min = 60, start = 1990-01-01T00:20:00", "01-04 12:20, 01-04 13:20, 01-04 14:20"),
        ('every_min = 90, start = "2027-01-09 08:00"', "01-09 08:00, 01-09 09:30, 01-09 11:00"),
        ("start = 2027-01-09T08:00:00Z", "01-09 09:00"),
        ('formula = "1D", at = "0:00"', "01-05 00:00, 01-06 00:00, 01-07 00:00"),
        ('formula = "1W", at = 13:00:00', "01-04 13:00, 01-11 13:00, 01-18 13:00"),
        ('formula = "1M", at = "02:00", start = 2027-01-31', "01-31 02:00, 02-28 02:00, 03-31 02:00"),
        ('formula = "CM", at = "02:00"', "01-31 02:00, 02-28 02:00, 03-31 02:00"),
        ('formula = "CM-2D", at = "02:00"', "01-29 02:00, 02-26 02:00, 03-29 02:00"),
        ('formula = "-CM", at = "02:00"', "02-01 02:00, 03-01 02:00, 04-01 02:00"),
        ('formula = "WD1", at = "13:00"', "01-04 13:00, 01-11 13:00, 01-18 13:00"),
        ('formula = "7990Y", at = "02:00"', ""),
    ],
)
def test_planned_times(keys, expected):
    assert planned(keys, "2027-01-04T12:00") == expected


@pytest.mark.parametrize("zone", [BERLIN, None])
@pytest.mark.parametrize("keys", ['cron = "30 2 * * *"', 'formula = "1D", at = "02:30"'])
def test_a_skipped_or_repeated_time_comes_once(keys, zone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC" if zone else "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        spring, autumn = planned(keys, "2027-03-27T00:00", zone), planned(keys, "2027-10-30T00:00", zone)
    time.tzset()
    assert spring == "03-27 02:30, 03-28 03:00, 03-29 02:30"
    assert autumn == "10-30 02:30, 10-31 02:30, 11-01 02:30"


def test_cron_follows_the_clock_and_every_min_the_time_that_passes():
    assert planned('cron = "0 * * * *"', "2027-03-28T00:30") == "03-28 01:00, 03-28 03:00, 03-28 04:00"
    assert planned('cron = "0 * * * *"', "2027-10-31T00:30") == "10-31 01:00, 10-31 02:00, 10-31 03:00"
    assert planned("every_min = 60", "2027-10-31T01:00") == "10-31 02:00, 10-31 02:00, 10-31 03:00"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "it needs cron"),
        ('cron = "0 25 * * *"', "cron: Bad hour"),
        ('cron = ""', "cron: Wrong number of fields"),
        ('cron = "0 0 30 2 *"', "cron: Bad day-of-month"),
        ('cron = "0 2 * * *", every_min = 5', "choose one of cron and every_min"),
        ("every_min = 0", "every_min: "),
        ('formula = "1D"', "formula and at go together"),
        ('formula = "-1D", at = "02:00"', "never leads to a later day"),
        ('formula = "", at = "02:00"', "never leads to a later day"),
        ('formula = "1D", at = 2', "at: expected a time of day"),
        ('formula = "1D", at = "02:00Z"', "at: expected a time of day"),
        ('start = "tomorrow"', "start: expected a date"),
        ("start = 02:00:00", "start: expected a date"),
        ("start = 0001-01-01", "start: it must be in the years"),
        ("every_min = 1, end_after = 2, end_by = 2030-01-01", "choose one of end_after and end_by"),
        ("every_min = 1, start = 2030-01-02, end_by = 2030-01-01", "end_by is before start"),
    ],
)
def test_a_bad_schedule_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        read(keys)
