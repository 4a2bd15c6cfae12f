"""Schedules on both databases, with an injected clock."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from replen_actors.errors import InputError
from replen_actors.queue import manager
from replen_actors.queue.schedules import queue_due, upcoming
from replen_actors.state import schema
from replen_actors.state.database import Database, DatabaseDown
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import notifications, runs
from tests.support.folders import with_text

BERLIN = ZoneInfo("Europe/Berlin")
NIGHTLY = 'cron = "0 2 * * *"'


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=BERLIN).timestamp()


class Service:
    def __init__(self, database, path):
        self.database, self.path = database, path

    def plan(self, keys, more=""):
        text = f'time_zone = "Europe/Berlin"\njobs.nightly.schedule = {{ {keys} }}\n{more}'
        self.folder = with_text(self.path, text)

    def step(self, moment):
        return queue_due(self.database, self.folder, at(moment))

    def live(self, first, last, minutes=60, ending="finished"):
        """Step through the time between, with runs that end at once."""
        for now in range(int(at(first)), int(at(last)) + 1, minutes * 60):
            if queue_due(self.database, self.folder, now):
                self.end_all(now, ending)

    def end_all(self, now, ending="finished"):
        with self.database.write() as connection:
            for run_id in connection.scalars(sa.select(schema.queue.c.run_id)).all():
                end_run(connection, run_id, Outcome(ending), now)

    def rows(self, query):
        with self.database.read() as connection:
            return connection.execute(query).all()

    def runs(self):
        return self.rows(sa.select(runs).order_by(runs.c.queued_at, runs.c.job))

    def queued(self):
        return [f"{datetime.fromtimestamp(run.queued_at, BERLIN):%m-%d %H:%M}" for run in self.runs()]

    def next(self, moment):
        return upcoming(self.database, self.folder, at(moment))[0]


@pytest.fixture
def service(database, tmp_path):
    return Service(database, tmp_path)


@pytest.mark.parametrize("keys", ['cron = "30 2 * * *"', 'formula = "1D", at = "02:30"'])
@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("03-27 00:00", "03-29 12:00", ["03-27 02:30", "03-28 03:00", "03-29 02:30"]),
        ("10-30 00:00", "11-01 12:00", ["10-30 02:30", "10-31 02:30", "11-01 02:30"]),
    ],
)
def test_each_night_runs_once_across_daylight_saving(service, keys, first, last, expected):
    service.plan(keys)
    service.live(first, last, minutes=30)
    assert service.queued() == expected


@pytest.mark.parametrize(
    "keys", [NIGHTLY, 'formula = "1D", at = 02:00:00', "every_min = 1440, start = 2027-01-01T02:00:00"]
)
def test_three_days_down_make_one_run_and_shift_nothing(service, keys):
    service.plan(keys)
    service.live("01-04 00:00", "01-04 12:00")
    missed = service.next("01-07 15:00")
    assert (missed["overdue"], missed["next"][:2]) == (True, ["2027-01-05T02:00:00+01:00", "2027-01-08T02:00:00+01:00"])
    service.live("01-07 15:00", "01-08 12:00")
    assert service.queued() == ["01-04 02:00", "01-07 15:00", "01-08 02:00"]


@pytest.mark.parametrize(
    ("ending", "count", "left"), [("", 5, None), (", end_after = 4", 4, 4), (", end_by = 2027-01-05", 2, 2)]
)
def test_endings_and_failed_nights(service, ending, count, left):
    service.plan(NIGHTLY + ending)
    assert service.next("01-04 00:00")["runs_left"] == left
    service.live("01-04 00:00", "01-08 12:00", minutes=120, ending="error")
    assert service.queued() == [f"01-0{day} 02:00" for day in range(4, 4 + count)]
    assert bool(service.next("01-08 12:00")["next"]) == (not ending)


@pytest.mark.parametrize(("start", "expected"), [("04T03", ["01-04 03:00"]), ("03T23", ["01-04 00:00"]), ("01T03", [])])
def test_a_start_alone_runs_once(service, start, expected):
    service.plan(f"start = 2027-01-{start}:00:00")
    service.live("01-04 00:00", "01-05 12:00")
    assert service.queued() == expected


def test_an_edit_looks_only_ahead(service):
    service.plan(f"{NIGHTLY}, end_after = 1")
    service.live("01-04 00:00", "01-06 12:00", minutes=120)
    service.plan(f"{NIGHTLY}, end_after = 2")
    service.live("01-06 12:00", "01-08 12:00", minutes=120)
    service.plan('cron = "0 4 * * *", end_after = 1, start = 2027-01-01')
    service.live("01-08 12:00", "01-10 12:00", minutes=120)
    assert service.queued() == ["01-04 02:00", "01-07 02:00", "01-09 04:00"]


def test_a_long_run_is_reported_once_and_has_one_run_behind_it(service):
    service.plan("every_min = 60")
    service.step("01-04 00:00")
    service.step("01-04 01:00")
    with service.database.write() as connection:
        connection.execute(runs.update(), {"status": "running", "started_at": at("01-04 01:00")})
    assert [service.step(f"01-04 0{hour}:00") for hour in (2, 3, 4)] == [True, False, False]
    assert service.rows(sa.select(notifications.c["run_id", "event"])) == [(service.runs()[0].id, "overrun")]
    service.end_all(at("01-04 04:30"))
    service.live("01-04 04:30", "01-04 05:00", minutes=30)
    assert service.queued() == ["01-04 01:00", "01-04 02:00", "01-04 05:00"]


def test_several_services_queue_one_run(service, database_url):
    service.plan(NIGHTLY)
    service.step("01-04 00:00")
    others = [Database(database_url) for _ in range(4)]
    for day in (4, 5, 6):
        now = at(f"01-0{day} 02:00")
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(queue_due, others, [service.folder] * 4, [now] * 4)) == 1
        service.end_all(now)
    for other in others:
        other.close()
    assert len(service.runs()) == 3


def failing_after_the_insert(monkeypatch, job, error):
    add = manager.add

    def failing(connection, folder, name, *rest):
        run_id = add(connection, folder, name, *rest)
        if name == job:
            raise error
        return run_id

    monkeypatch.setattr(manager, "add", failing)


def test_a_crash_while_queueing_neither_loses_nor_doubles_the_run(service, monkeypatch):
    service.plan(NIGHTLY)
    service.step("01-04 00:00")
    with monkeypatch.context() as patch, pytest.raises(DatabaseDown):
        failing_after_the_insert(patch, "nightly", DatabaseDown())
        service.step("01-04 02:00")
    service.live("01-04 02:01", "01-04 02:05", minutes=1)
    assert service.queued() == ["01-04 02:01"]


def test_a_job_that_cannot_be_queued_fails_alone(service, monkeypatch):
    service.plan(NIGHTLY, f"jobs.other.schedule = {{ {NIGHTLY} }}")
    failing_after_the_insert(monkeypatch, "nightly", InputError("No such user."))
    for moment in ("01-04 00:00", "01-04 02:00", "01-04 02:01"):
        service.step(moment)
    failed, other = service.runs()
    assert (failed.status, other.status) == ("error", "ready") and "No such user." in failed.error
    assert service.rows(sa.select(notifications.c["run_id", "event"])) == [(failed.id, "error")]


def test_an_idle_step_takes_no_write_lock(service):
    service.plan(NIGHTLY)
    service.step("01-04 00:00")
    service.database.write = None
    assert not service.step("01-04 01:59")


@pytest.mark.parametrize("keys", ["start = 2027-03-01T02:00:00", f"{NIGHTLY}, end_after = 1"])
def test_a_file_that_is_empty_for_a_moment_repeats_no_run(service, keys):
    service.plan(keys)
    service.live("03-01T01:00", "03-01T03:00")
    service.folder = with_text(service.path, "")
    service.step("03-01T03:01")
    service.plan(keys)
    service.live("03-01T04:00", "03-03T03:00")
    assert service.queued() == ["03-01 02:00"]


@pytest.mark.parametrize(("back", "queued"), [("03-01T02:00:30", ["03-01 02:00"]), ("03-01T09:00", [])])
def test_a_schedule_that_comes_back_catches_up_only_after_a_moment(service, back, queued):
    service.plan(NIGHTLY)
    service.step("03-01T01:00")
    service.folder = with_text(service.path, "")
    service.step(back)
    service.plan(NIGHTLY)
    service.step(back)
    assert service.queued() == queued


@pytest.mark.parametrize("first_seen", ["01-01T00:00", "12-01T00:00"])
def test_a_schedule_goes_on_after_the_clock_was_far_ahead(database, tmp_path, first_seen):
    service = Service(database, tmp_path)
    service.plan(NIGHTLY)
    service.step(first_seen)
    assert service.step("12-01T03:00")
    service.end_all(at("12-01T03:00"))
    assert [service.step(moment) for moment in ("01-01T12:00", "01-02T02:00")] == [False, True]
    service.end_all(at("01-02T02:00"))
    assert not any(
        service.step(moment) for moment in ("01-02T01:50", "01-02T02:00")
    )  # a small step back repeats nothing
