"""Queueing, claiming and ending activities, on both databases and without Ray."""

import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from replen_actors.base.filters import MAX_LENGTH
from replen_actors.errors import InputError, NotFound
from replen_actors.jobs.activities import claims, intake, recalculate, views
from replen_actors.jobs.activities.claims import Ending
from replen_actors.jobs.activities.sql import transaction
from replen_actors.jobs.activities.worker import Worker
from replen_actors.queue import manager
from replen_actors.settings.activities import Activity
from replen_actors.settings.queued import for_run
from replen_actors.state.database import Database
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.schema import runs
from tests.support.folders import with_text

KINDS = {"a": Activity(call="h:a"), "b": Activity(call="h:b", max_queued=3, max_attempts=2), "recalculate": Activity()}
ME, NOW, DAY = manager.new_owner(), 1e9, 86_400


def add(database, *keys, kind="a", payload=None, once=None):
    new = [intake.NewActivity(kind=kind, key=key, payload=payload) for key in keys]
    return intake.add(database, KINDS, new, NOW, once)


def pick(database, kind="a", worker=ME):
    with transaction(database) as sql:
        return claims.pick(sql, kind, worker, NOW, 30)


def end(database, claim, now=NOW, **ending):
    with transaction(database) as sql:
        return claims.end(sql, [claim], Ending(**ending), now)


def counts(database):
    return {status: number for status, number in views.counts(database).items() if number}


def test_a_key_runs_in_order_across_kinds_and_carries_on_after_an_error(database):
    first, _, free = add(database, "k", "k", None)
    (last,) = add(database, "k", kind="b")
    held = pick(database)
    assert (held.id, pick(database).id, pick(database), pick(database, "b")) == (first, free, None, None)
    end(database, held, error="no \0 good \ud800")
    end(database, pick(database), result="[1]")
    assert pick(database, "b").id == last
    assert counts(database) == {"running": 2, "finished": 1, "error": 1}
    assert [(each["id"], each["error"]) for each in views.failed(database, 5)] == [(first, r"no \0 good \ud800")]


def test_callers_and_workers_at_once_keep_each_key_in_order(database):
    seen, busy, all_queued = {key: [] for key in "xyz"}, set(), threading.Event()

    def call(seed):
        dice = random.Random(seed)
        return [each for _ in range(25) for each in add(database, *dice.choices("xyz", k=2))]

    def work():
        while not all_queued.is_set() or counts(database).keys() != {"finished"}:
            if claim := pick(database):
                assert claim.key not in busy
                busy.add(claim.key)
                seen[claim.key].append(claim.id)
                busy.remove(claim.key)
                assert end(database, claim) == 1
            else:
                all_queued.wait(0.002)

    with ThreadPoolExecutor(7) as threads:
        workers = [threads.submit(work) for _ in range(3)]
        ids = [each for part in threads.map(call, range(4)) for each in part]
        all_queued.set()
        [worker.result() for worker in workers]
    assert all(order == sorted(order) for order in seen.values())
    assert sorted(each for order in seen.values() for each in order) == sorted(ids)


def test_only_the_current_claim_counts_and_attempts_run_out(database):
    poison, behind = add(database, "k", "k", kind="b")
    stale, killed = pick(database, "b"), []
    assert claims.renew(database, stale, NOW + 60)
    claims.take_back(database, KINDS, NOW + 59, killed.append)
    assert pick(database, "b") is None
    claims.take_back(database, KINDS, NOW + 61, killed.append)
    assert killed == [ME]
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as gone:
        pass
    assert pick(database, "b", f"{gone.pid}@{ME.partition('@')[2]}").attempt == 2
    assert not claims.renew(database, stale, NOW + 99) and not end(database, stale)
    claims.take_back(database, KINDS, NOW)  # no lease is waited for once the process has gone
    assert views.get_activity(database, poison)["error"] == "Gave up after 2 attempts: its worker died"
    assert pick(database, "b").id == behind


def test_a_claim_that_its_worker_never_heard_of_costs_no_attempt(database):
    add(database, None, None)
    held, _ = pick(database), pick(database)
    with transaction(database) as sql:
        claims.release_unheard(sql, ME, held)
    assert (pick(database).attempt, pick(database)) == (1, None)


def test_a_request_is_taken_whole_and_once(database):
    ids = add(database, "p", None, kind="b", once="one")
    with pytest.raises(intake.QueueFull):
        add(database, None, None, kind="b")
    assert add(database, "p", None, kind="b", once="one") == ids
    with pytest.raises(InputError, match="different request"):
        add(database, "q", kind="b", once="one")
    with ThreadPoolExecutor(4) as threads:
        assert len({tuple(each) for each in threads.map(lambda _: add(database, None, once="two"), range(4))}) == 1
    assert counts(database) == {"ready": 3}


def test_ids_follow_the_order_of_a_long_list(database):
    new = [intake.NewActivity(kind="a", key=f"k{n % 7}" if n % 3 else None, payload=n) for n in range(2500)]
    ids = intake.add(database, KINDS, new, NOW)
    assert all(views.get_activity(database, ids[n])["payload"] == n for n in range(0, 2500, 97))


def test_ended_activities_go_after_keep_days_and_their_ids_are_not_used_again(database):
    recent, old = add(database, None, None)
    end(database, pick(database), NOW + DAY)
    end(database, pick(database), NOW, error="old")
    assert not claims.forget_old(database, 2, NOW + 2.5 * DAY)
    assert counts(database) == {"finished": 1} and views.get_activity(database, recent)
    with pytest.raises(NotFound):
        views.get_activity(database, old)
    assert add(database, None)[0] > old


def test_recalculations_merge_within_the_filter_limit(database, tmp_path):
    folder = with_text(tmp_path, "[jobs.nightly]\nlinked_jobs = 3\nschedule = { every_min = 5 }")

    def ask(items, key=None):
        return add(database, key, kind="recalculate", payload={"items": items})[0]

    def serve(outcome):
        run_id = recalculate.start(database, folder, NOW)
        assert not recalculate.is_settled(database, 2, NOW) and recalculate.start(database, folder, NOW) is None
        with database.write() as connection:
            run = connection.execute(sa.select(runs).where(runs.c.id == run_id)).one()
            end_run(connection, run_id, outcome, NOW)
        job = for_run(tmp_path, run.settings, run.job).settings.job(run.job)
        assert recalculate.is_settled(database, 2, NOW) and (job.linked_jobs, job.schedule) == (3, None)
        return run

    add(database, "other")
    ask("BEHIND", "other")
    hot = [ask("1..5&<>3", "hot"), ask("9", "hot"), ask("9", "hot")]
    long = ask("X" * MAX_LENGTH)
    assert serve(Outcome("error", "ended", "interrupted")).options["items"] == "1..5&<>3|9"
    run = serve(Outcome("finished"))
    assert {json.dumps(views.get_activity(database, each)["result"]) for each in hot} == {f'{{"run_id": "{run.id}"}}'}
    assert len(serve(Outcome("error", "no ledger", "bad_input")).options["items"]) == MAX_LENGTH
    assert "no ledger" in views.get_activity(database, long)["error"]
    assert counts(database) == {"ready": 1, "waiting": 1, "finished": 3, "error": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[activities.a]\nworkers = 2", "a needs call"),
        ("[activities.recalculate]\nworkers = 2", "no workers"),
        ("[activities.a]\ncall = 'h:f'\ndrain = 'never'", "activities.a.drain"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, expected):
    with pytest.raises(InputError, match=expected):
        with_text(tmp_path, text)


def test_a_result_outlasts_a_lost_connection(new_postgresql_url, tmp_path):
    url = new_postgresql_url()
    (tmp_path / "cutting.py").write_text(
        "import psycopg\n"
        "def cut(url):\n"
        "    with psycopg.connect(url) as own:\n"
        "        others = 'FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()'\n"
        "        return len(own.execute(f'SELECT pg_terminate_backend(pid, 5000) {others}').fetchall()) > 0\n"
    )
    with closing(Database(url)) as database:
        (only,) = add(database, "k", payload=url.replace("+psycopg", ""))
        Worker(database, str(tmp_path), "a").work(Activity(call="cutting:cut", lease_sec=600), 600)
        found = views.get_activity(database, only)
    assert (found["status"], found["result"], found["attempts"]) == ("finished", True, 1)
