"""Whose turn it is, on both kinds of state database. Time is passed in, and nothing runs."""

from concurrent.futures import Future
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import uuid4

import pytest
import sqlalchemy as sa

from replen_actors import InputError
from replen_actors.actors import dispatcher, starters
from replen_actors.auth.users import BUILT_IN
from replen_actors.queue import entries, leasing, manager, slots
from replen_actors.queue.runs import get_run
from replen_actors.queue.schedules import queue_due
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import notifications, runs
from replen_actors.store.clean_up import forget_old_runs

START = 1_800_000_000


class Service:
    """Queues, claims and ends runs as the service and its masters do."""

    def __init__(self, database, path):
        self.database, self.path, self.owner, self.now, self.claims = database, path, manager.new_owner(), START, {}

    def define(self, preamble="", **jobs):
        def is_plain(keys):
            return "kind" not in keys

        tables = (
            f"[jobs.{n}]\n{keys}\n" + 'kind = "python"\ncall = "m:f"' * is_plain(keys) for n, keys in jobs.items()
        )
        (self.path / "replen.toml").write_text("\n".join([preamble, *tables]))
        self.folder = Folder.open(self.path)

    def queue(self, job, **options):
        self.now += 0.01
        return manager.enqueue(self.database, self.folder, job, RunOptions(**options), self.now)

    def start(self):
        self.now += 0.01
        claims = leasing.claim(self.database, self.path, self.owner, True, self.now)
        self.claims |= {claim.job_name: claim for claim in claims}
        return [claim.job_name for claim in claims]

    def lease(self, job):
        return self.claims[job].lease_in(self.database)

    def end(self, job, *outcome):
        self.lease(job).finish(Outcome(*outcome or ["finished"]), {}, [], self.now)
        return self.start()

    def run(self, run_id):
        return get_run(self.database, run_id, self.now)


@pytest.fixture
def service(database, tmp_path):
    return Service(database, tmp_path)


def test_a_group_runs_as_many_as_its_concurrency(service):
    service.define(
        "[groups.g]\nconcurrency = 2\nnode_labels = { role = 'r' }", a="group = 'g'", b="group = 'g'", c="", d=""
    )
    for job, options in [("a", {}), ("b", {}), ("c", {"group": "g"}), ("d", {})]:
        service.queue(job, **options)
    assert service.start() == ["a", "b", "d"]
    assert [entry["waits_for"] for entry in entries.list_entries(service.database)] == [[], [], [], ["group g"]]
    assert service.end("a") == ["c"]
    assert (service.claims["c"].job.node_labels, service.claims["d"].job.node_labels) == ({"role": "r"}, {})


def test_a_category_runs_one_by_priority_and_then_in_order(service):
    service.define(**dict.fromkeys("abcd", "category = 'X'"), e="category = 'x'\npriority = 'high'")
    ids = {job: service.queue(job, priority="low" if job == "a" else None) for job in "abcde"}
    manager.set_priority(service.database, ids["d"], "high")
    order = service.start()
    while len(order) < 5:
        order += service.end(order[-1])
    assert order == ["d", "e", "b", "c", "a"]


def test_low_priority_is_not_passed_over_for_good(service):
    service.define(low="category = 'X'\npriority = 'low'", high="category = 'X'\npriority = 'high'")
    service.queue("low"), service.queue("high")
    order = service.start()
    while order[-1] == "high":
        assert len(order) < 100
        service.now += 100
        service.queue("high")
        order += service.end("high")
    assert 30 < len(order) < 40


def test_an_entry_that_needs_two_things_gets_both_in_the_end(service):
    service.define(
        "[groups.g]\nconcurrency = 1", a="category = 'X'", b="group = 'g'", both="category = 'X'\ngroup = 'g'"
    )
    service.queue("a"), service.queue("b"), service.queue("both")
    started = service.start()
    for turn in range(20):
        service.now += 100
        service.queue(job := "ab"[turn % 2])
        if "both" in (started := service.end(job)):
            break
    assert started == ["both"]


def test_a_held_or_future_entry_waits_and_holds_nobody_up(service):
    service.define("time_zone = 'Asia/Tokyo'", **dict.fromkeys("abc", "category = 'X'"))
    held = service.queue("a")
    manager.set_hold(service.database, held, True)
    service.queue("b", start_at=datetime.fromtimestamp(START + 9 * 3600 + 60, UTC).replace(tzinfo=None))
    running = service.queue("c")
    assert (service.start(), service.run(held)["status"]) == (["c"], "on_hold")
    with pytest.raises(InputError, match="has started"):
        manager.set_hold(service.database, running, True)
    assert service.end("c") == []
    service.now += 60
    assert service.start() == ["b"]
    entries.release(service.database, held)
    assert service.end("b") == ["a"]


def journal(*jobs, more=""):
    return f"kind = 'journal'\njobs = {list(jobs)}\n{more}"


def test_a_journal_runs_its_jobs_in_order_and_keeps_its_category_throughout(service):
    inner, outer = journal("b", "nightly"), journal("a", "inner", more="category = 'X'")
    service.define(a="args = { n = 1 }", b="category = 'X'", other="category = 'X'", inner=inner, outer=outer)
    run_id = service.queue("outer", items="1..5", args={"n": "2"})
    service.queue("other")
    order = service.start()
    service.owner = manager.new_owner()  # a restarted service finds the journal's place
    for _ in range(3):
        order += service.end(order[-1])
    assert order == ["a", "b", "nightly", "other"]
    options = [(service.claims[job].options.items, service.claims[job].options.args) for job in order[:3]]
    assert options == [("", {"n": "2"}), ("", {}), ("1..5", {})]
    run = service.run(run_id)
    assert (run["status"], [step["job"] for step in run["steps"]]) == ("finished", ["a", "inner"])


@pytest.mark.parametrize("carries_on", [False, True])
def test_a_failed_step_fails_its_journal(service, carries_on):
    service.define(a="", b="", j=journal("a", "b", more=f"continue_on_error = {str(carries_on).lower()}"))
    run_id = service.queue("j")
    service.start()
    assert service.end("a", "error", "no luck", "bad_input") == ["b"] * carries_on
    if carries_on:
        service.end("b")
    run = service.run(run_id)
    assert (run["status"], run["error"], run["cause"]) == ("error", "Step a: no luck", "bad_input")


@pytest.mark.parametrize("status", ["cancelled", "timed_out"])
def test_a_journal_that_is_stopped_stops_its_step(service, status):
    service.define(a="", b="", j=journal("a", "b", more="timeout_min = 1\ncontinue_on_error = true"))
    run_id = service.queue("j")
    service.start()
    if status == "cancelled":
        manager.cancel(service.database, run_id, service.now)
    else:
        service.now += 61
    assert service.start() == []
    assert service.lease("a").renew(service.now + 30, {}), "the step's master hears of it"
    assert service.end("a", "cancelled") == []
    assert service.run(run_id)["status"] == status
    assert entries.list_entries(service.database) == []


def test_journals_that_share_categories_do_not_wait_for_each_other(service):
    one, two = journal("b", more="category = 'A'"), journal("a", more="category = 'B'")
    service.define(a="category = 'A'", b="category = 'B'", one=one, two=two)
    service.queue("one"), service.queue("two")
    assert (service.start(), service.end("b"), service.end("a")) == (["b"], ["a"], [])


def test_slots_go_by_priority_and_a_user_gets_five(service):
    service.define(a="", b="priority = 'high'", c="")
    for job in "abc":
        service.queue(job)
    service.start()

    def take(job, *new):
        return list(slots.take(service.lease(job), new, 2, service.folder.settings, service.now))

    def sessions(*names):
        return [slots.Request(name, 1, "session", None, None) for name in names]

    assert (take("a", *sessions("a1", "a2", "a3")), take("b", *sessions("b1"))) == (["a1", "a2"], [])
    slots.free(service.lease("a"), "a1")
    assert (take("a"), take("b")) == ([], ["b1"])

    assert take("c", *(slots.Request(f"c{n}", 0, "listener", BUILT_IN, None) for n in range(7))) == []
    slots.start(service.database, service.claims["c"].run_id, BUILT_IN)
    assert take("c") == ["c0", "c1", "c2", "c3", "c4"]
    slots.free(service.lease("c"), "c3")
    assert take("c") == ["c5"]


def test_a_run_stores_no_secret_and_keeps_its_other_settings(service):
    secrets = f"[users.u]\ntenant = '{uuid4()}'\nclient_id = '{uuid4()}'\nclient_secret = 'sesame'"
    service.define(secrets, a="max_attempts = 7\nnotify = { to = ['json://sesame@127.0.0.1'] }")
    service.queue("a", notify=["json://sesame@127.0.0.1"])
    service.define(secrets, a="max_attempts = 1")
    service.start()
    claim = service.claims["a"]
    assert (claim.job.max_attempts, claim.folder.settings.users["u"].client_secret) == (7, "sesame")
    with service.database.read() as connection:
        assert "sesame" not in str(connection.exec_driver_sql("SELECT * FROM runs").all())


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ("group = 'h'", {}, "jobs.a.group: 'h' is not defined"),
        (journal("nightlx"), {}, "Did you mean 'nightly'"),
        (journal("nightly", "a"), {}, "a journal holds itself: a > a"),
        (journal("nightly", more="launch = 'session'"), {}, "no launch of its own"),
        ("launch = 'listener'\nuser = 'NORTH'", {}, "replen users add NORTH"),
        ("", {"group": "h"}, "group: 'h' is not defined"),
        (journal("nightly"), {"args": {"n": 1}}, "declares no argument 'n'"),
    ],
)
def test_mistakes_are_refused_before_anything_is_queued(service, keys, options, message):
    with pytest.raises(InputError, match=message):
        service.define(a=keys)
        service.queue("a", **options)
    assert entries.list_entries(service.database) == []


def test_only_so_many_runs_have_a_master_at_once(service):
    names = [f"j{number}" for number in range(leasing.MAX_MASTERS + 2)]
    service.define(**dict.fromkeys(names, ""))
    for name in names:
        service.queue(name)
    assert (service.start(), service.start(), service.end("j0")) == (names[:-2], [], [names[-2]])


def test_an_entry_that_waits_for_its_own_job_keeps_nobody_from_the_store(service):
    service.define(slow="linked_jobs = 2")
    service.queue("slow"), service.queue("slow")
    service.start()
    service.lease("slow").let_go(manager.STORE)
    service.now += 3600
    service.queue("nightly")
    assert (service.start(), service.end("slow"), service.end("nightly")) == (["nightly"], [], ["slow"])


def test_a_run_that_lost_its_master_keeps_its_turn(service):
    service.define(a="category = 'X'", b="category = 'X'\npriority = 'high'")
    service.queue("a")
    service.start()
    service.queue("b")
    leasing.revoke(service.database, service.claims["a"], "The master died", service.now)
    assert (service.start(), service.end("a")) == (["a"], ["b"])


def test_a_run_that_reached_no_master_is_granted_again(service):
    service.define(a="", b="", j=journal("b"))
    service.queue("a"), service.queue("j")
    service.start()
    watched = {service.claims["b"].run_id}
    again = leasing.claim(service.database, service.path, service.owner, True, service.now, watched)
    assert [(claim.job_name, claim.lease) for claim in again] == [("a", 2)]


def test_a_run_that_passed_its_timeout_while_the_service_was_down_has_timed_out(service):
    service.define(a="timeout_min = 5")
    run_id = service.queue("a")
    service.start()
    service.now, service.owner = service.now + 3600, manager.new_owner()
    assert (service.start(), service.run(run_id)["status"]) == ([], "timed_out")


def test_a_cancelled_run_of_a_lost_command_is_cancelled(service):
    service.define(a="")
    run_id = manager.enqueue(service.database, service.folder, "a", RunOptions(), START, "1@elsewhere/0")
    leasing.claim(service.database, service.path, "1@elsewhere/0", False, START)
    manager.cancel(service.database, run_id, START)
    leasing.end_abandoned(service.database, START + 3600)
    assert service.run(run_id)["status"] == "cancelled"


def test_a_run_inherits_a_chunk_that_two_runs_before_it_finished(service):
    service.define()
    first = service.queue("nightly")
    service.start()
    service.lease("nightly").record_chunks({"same": "1", "one": "1"})
    leasing.revoke(service.database, service.claims["nightly"], "The master died", service.now)
    manager.set_hold(service.database, first, True)
    service.queue("nightly"), service.start()
    service.lease("nightly").record_chunks({"same": "1", "two": "2"})
    manager.cancel(service.database, first, service.now)
    service.queue("nightly")
    service.end("nightly", "error", "no luck")
    for _ in range(2):
        assert service.lease("nightly").finished_chunks("nightly", True) == {"same": "1", "one": "1", "two": "2"}


def test_old_runs_go_with_their_journal_unless_something_needs_them(service):
    service.define(
        a="", b="", c="", d="", inner=journal("nightly"), outer=journal("inner"), done=journal("a"), open=journal("b")
    )
    ids = {job: service.queue(job) for job in ("outer", "done", "open", "c", "d")}
    service.start()
    service.lease("nightly").record_chunks({"resumable": "1"})
    service.end("nightly", "error", "no luck"), service.end("a"), service.end("c"), service.end("d")
    service.lease("b").finish(Outcome("finished"), {}, [], service.now)  # and the service stops
    with service.database.write() as connection:
        connection.execute(notifications.update().where(notifications.c.run_id == ids["c"]), {"source": "job"})
        forget_old_runs(connection, 1, service.now + 2 * 86_400)
        assert set(connection.scalars(sa.select(runs.c.job))) == {"outer", "inner", "nightly", "open", "b", "c"}
    service.start()
    assert service.run(ids["open"])["status"] == "finished"


def test_a_listener_whose_schedule_has_ended_fails_the_entries_that_come_later(service, monkeypatch):
    service.define("[users.replen]\nlisten = { start = 2030-01-01T00:00:00Z }", a="launch = 'listener'")
    service.queue("a"), service.start()
    ticks = iter(range(100))

    def tick(_):
        new = [slots.Request(f"a{number}", 0, "listener", BUILT_IN, None) for number in [next(ticks)] if number < 2]
        service.now = datetime(2030, 1, 1, tzinfo=UTC).timestamp()
        granted.extend(slots.take(service.lease("a"), new, 1, service.folder.settings, service.now))

    granted = []
    monkeypatch.setattr(starters, "time", SimpleNamespace(time=lambda: service.now, sleep=tick))
    assert "has ended" in starters.listen(service.claims["a"], service.database, BUILT_IN)
    assert granted == ["a0"]


def test_a_master_is_ended_if_it_is_silent_or_does_not_heed_a_cancel(service):
    service.define(a="", patient="heartbeat_timeout_sec = 0")
    service.queue("a"), service.queue("patient"), service.start()
    watched = {job: dispatcher._Running(claim, None, Future()) for job, claim in service.claims.items()}

    def trouble(job, after_sec):
        (entry,) = (each for each in manager.entries(service.database) if each.run_id == watched[job].claim.run_id)
        return watched[job].trouble(entry, service.now + after_sec)

    assert (trouble("a", 1), trouble("a", 3600), trouble("patient", 3600)) == (None, "The master fell silent", None)
    manager.cancel(service.database, service.claims["a"].run_id, service.now)
    assert (trouble("a", 1), trouble("a", 20), trouble("a", 100)) == (None, None, "The master did not stop")


PULL = """
connections.old.url = "sqlite:///old.db"
subjobs.s = { from = { connection = "old", table = "Item" }, to = "items" }
"""


@pytest.mark.parametrize(
    ("edited", "started"),
    [
        ("", "a"),
        (PULL + "oops =", "a"),
        (PULL + "connections.new.url = '${UNSET_NEW}'", "a b"),
        (PULL + "keep_dayz = 1\nsubjobs.t = 1", "a b"),
    ],
)
def test_an_edit_stops_only_the_queued_runs_that_lose_their_connection(service, edited, started):
    service.define(PULL, a="", b="kind = 'replicate'\nsubjobs = ['s']")
    run_ids = [service.queue(job) for job in "ab"]
    (service.path / "replen.toml").write_text(edited)
    assert service.start() == started.split()
    assert service.run(run_ids[1])["status"] == ("running" if "b" in started else "error")


def test_a_command_ends_the_journals_of_a_step_that_the_service_left(service):
    service.define(a="", b="", inner=journal("a"), outer=journal("inner", "b") + "\ncontinue_on_error = true")
    run_id = service.queue("outer")
    assert service.start() == ["a"]
    service.now += 3600
    assert leasing.claim(service.database, service.path, manager.new_owner(), False, service.now) == []
    assert (service.run(run_id)["cause"], service.start()) == ("interrupted", [])


def logged(caplog, run_id):
    return [record.message for record in caplog.records if getattr(record, "run_id", None) == run_id]


def test_the_log_says_once_what_a_run_waits_for_and_who_holds_it(service, caplog):
    caplog.set_level("INFO", "replen_actors")
    service.define(a="category = 'x'", b="category = 'x'", c="category = 'x'")
    first, second, third = (service.queue(job) for job in "abc")
    assert [service.start(), service.start(), service.end("a"), service.start()] == [["a"], [], ["b"], []]
    manager.set_hold(service.database, third, True)
    service.start()
    manager.cancel(service.database, third, service.now)
    assert logged(caplog, third) == [
        "Job c was queued.",
        f"The run waits for category X, held by run {first}.",
        f"The run waits for category X, held by run {second}.",
        "The run waits for its release from hold.",
        "The run is asked to stop.",
        "The run ended as cancelled.",
    ]


def test_the_log_says_why_a_run_was_taken_over_and_failed(service, caplog):
    caplog.set_level("INFO", "replen_actors")
    service.define(a="max_attempts = 2")
    run_id = service.queue("a", notify=["json://127.0.0.1:9/s3cret"])
    for _ in range(2):
        service.start()
        leasing.revoke(service.database, service.claims["a"], "The master died", service.now)
    assert logged(caplog, run_id)[1:] == [
        "Lease 1 is granted, 0.0 s after the run was due.",
        "The master died, so a new master takes the run over.",
        "Lease 2 is granted, 0.0 s after the run was due.",
        "The run ended as error: The master died. The next run carries on from the finished chunks.",
    ]
    assert "s3cret" not in caplog.text


def test_the_log_says_what_a_linked_job_waits_for(service, caplog):
    caplog.set_level("INFO", "replen_actors")
    service.define(a="", b="")
    first, second = service.queue("a"), service.queue("b")
    service.start()
    one = [slots.Request("j1", 1, "tier", None, None)]
    for job, new in (("a", one), ("b", one), ("b", [])):
        slots.take(service.lease(job), new, 1, service.folder.settings, service.now)
    assert logged(caplog, second)[2:] == [f"Linked job j1 waits for a CPU; run {first} has slots."]


def test_the_log_says_when_a_schedule_drops_a_run(service, caplog):
    caplog.set_level("INFO", "replen_actors")
    service.define(a="schedule = { every_min = 1 }")
    for seconds in (0, 61, 62, 121):
        queue_due(service.database, service.folder, START + seconds)
    (entry,) = entries.list_entries(service.database)
    assert logged(caplog, entry["run_id"]) == [
        "Job a was queued.",
        "The run comes from its schedule.",
        "The run has not started, so its schedule drops the next one.",
    ]
