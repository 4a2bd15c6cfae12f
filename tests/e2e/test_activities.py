"""Activities through the service, its workers and the jobs that drain them."""

import json
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from replen_actors.jobs.activities import intake, views
from replen_actors.settings.folder import Folder as Settings
from replen_actors.state.database import Database
from tests.support import faults
from tests.support.processes import Folder, wait_for

URL = "/api/v1/activities"
HANDLERS = """
import os, pathlib, time

def act(payload, activity_id):
    with open("began.log", "a") as log:
        log.write(f"{activity_id}\\n")
    if payload == "die":
        os._exit(1)
    if payload == "raise":
        raise ValueError("no such price")
    if payload == "set":
        return {1}
    if isinstance(payload, float):
        time.sleep(payload)
    if isinstance(payload, dict):
        pathlib.Path(payload["touch"]).touch()
        while not all(map(os.path.exists, payload["await"])):
            time.sleep(0.01)
    return "first"
"""


def define(folder, settings="", then=""):
    """A kind of its own, as the shared services have the history of other tests."""
    kind = f"k{uuid.uuid4().hex[:8]}"
    (folder.path / f"{kind}.py").write_text(HANDLERS)
    (folder.path / "began.log").write_text("")
    folder.settings(f'[activities.{kind}]\ncall = "{kind}:act"\n{settings}\n{then.replace("KIND", kind)}')
    return kind


def began(folder):
    return list(map(int, (folder.path / "began.log").read_text().split()))


def post(api, kind, *payloads, key=None):
    answer = api.post(URL, json=[{"kind": kind, "key": key, "payload": payload} for payload in payloads])
    assert answer.status_code == 202, answer.text
    return answer.json()["ids"]


def ended(api, activity_id):
    return wait_for(lambda: (found := api.get(f"{URL}/{activity_id}").json())["ended_at"] and found)


@pytest.fixture
def api(served_on_both):
    with closing(served_on_both.sign_in()[1]) as client:
        yield client


def test_a_key_carries_on_past_every_kind_of_failure(served_on_both, api):
    kind = define(served_on_both, "workers = 2\nmax_attempts = 2\nlease_sec = 3")
    ids = post(api, kind, "raise", "die", "set", 3.5, key=kind)
    raised, died, not_json, slow = (ended(api, each) for each in ids)
    assert (raised["status"], raised["error"], raised["attempts"]) == ("error", "ValueError: no such price", 1)
    assert died["error"] == "Gave up after 2 attempts: its worker died"
    assert "not JSON" in not_json["error"]
    assert (slow["status"], slow["result"], slow["attempts"]) == ("finished", "first", 1)
    assert began(served_on_both) == sorted([*ids, ids[1]])
    numbers = {"waiting": 0, "ready": 0, "running": 0, "finished": 1, "error": 3}
    assert api.get(f"{URL}/counts", params={"kind": kind}).json() == numbers
    assert served_on_both.json("activities")["kinds"][kind] == numbers
    assert "no such price" in served_on_both.replen("activities").stdout


def test_workers_follow_edits_and_a_broken_handler_loses_nothing(served):
    kind = define(served)
    code = served.path / f"{kind}.py"
    with closing(served.sign_in()[1]) as api:
        assert ended(api, *post(api, kind, None))["result"] == "first"
        code.write_text("def act(")
        (held,) = post(api, kind, None)
        assert "SyntaxError" in wait_for(lambda: api.get(f"{URL}/{held}").json()["error"])
        code.write_text(HANDLERS.replace("first", "later"))
        assert (ended(api, held)["result"], ended(api, held)["attempts"]) == ("later", 1)
        served.settings(f'[activities.{kind}]\ncall = "{kind}:act"\ntimeout_min = 0.005\nmax_attempts = 1')
        wait_for(lambda: "passed its timeout_min" in (ended(api, *post(api, kind, 2.0))["error"] or ""))


def test_a_bad_request_names_its_field_and_queues_nothing(served_on_both, api):
    kind = define(served_on_both, 'drain = "job"\nmax_queued = 2')
    good = json.dumps({"kind": kind})
    for entry, field in {
        '{"kind": "nothing"}': "1.kind",
        '{"kind": "\\ud800"}': "1.kind",
        '{"kind": "KIND", "\\ud800": 1}': "1",
        '{"kind": "KIND", "key": "a\\u0000"}': "1.key",
        '{"kind": "KIND", "key": "\\ud800"}': "1.key",
        '{"kind": "KIND", "payload": [NaN]}': "1.payload",
        '{"kind": "KIND", "payload": 1e999}': "1.payload",
        '{"kind": "KIND", "payload": {"\\udc00": 1}}': "1.payload",
        f'{{"kind": "KIND", "payload": {"[" * 400}{"]" * 400}}}': "1.payload",
        '{"kind": "recalculate"}': "1.payload.items",
        '{"kind": "recalculate", "payload": {"items": "(1.."}}': "1.payload.items",
    }.items():
        body = f"[{good}, {entry.replace('KIND', kind)}]"
        answer = api.post(URL, content=body, headers={"Content-Type": "application/json"})
        assert answer.status_code in (400, 422) and field in answer.json()["detail"], (entry, answer.text)
    assert [api.get(f"{URL}/{each}").status_code for each in (2**63 - 1, 2**63, "x")] == [404, 422, 422]
    odd = {"it's %s :x": [10**30, "\U0001f600"]}
    assert api.get(f"{URL}/{post(api, kind, odd, 1)[0]}").json()["payload"] == odd
    full = api.post(URL, json=[{"kind": kind}])
    assert (full.status_code, full.headers["Retry-After"]) == (429, "5")


def test_a_job_drains_side_by_side_what_waited_at_its_start(served_on_both, api):
    folder = served_on_both
    kind = define(folder, 'drain = "job"\nworkers = 3', '[jobs.drain]\nkind = "activities"\nactivity = "KIND"')
    names = [f"{kind}-{number}" for number in range(4)]
    ids = post(api, kind, *({"touch": name, "await": names} for name in names[:3]))
    run_id = folder.json("run", "drain", "--detach")["run_id"]
    wait_for(lambda: len(began(folder)) == 3)
    (later,) = post(api, kind, None)
    (folder.path / names[3]).touch()
    run = folder.json("status", run_id, "--watch")
    assert (run["status"], run["summary"]["activities"]) == ("finished", {"finished": 3, "error": 0})
    assert sorted(began(folder)) == ids and api.get(f"{URL}/{later}").json()["status"] == "ready"


def test_a_job_drains_without_the_service_and_outlives_a_poison_activity(folder):
    kind = define(folder, 'drain = "job"', '[jobs.drain]\nkind = "activities"\nactivity = "KIND"')
    opened = Settings.open(folder.path)
    new = [intake.NewActivity(kind=kind, payload=payload) for payload in ("die", None)]
    poison, sound = intake.add(Database(opened.database_url), opened.settings.activities, new, time.time())
    assert folder.json("run", "drain")["summary"]["activities"] == {"finished": 1, "error": 1}
    assert sorted(began(folder)) == [poison] * 3 + [sound]


def test_the_nightly_run_goes_through_a_storm_of_recalculations(served_on_both, api):
    folder, ids = served_on_both, []
    faults.write_input(folder)
    faults.run_to_end(folder, faults.TONIGHT)
    undisturbed = faults.tables(folder)

    def storm(until):
        while not until():
            ids.extend(post(api, "recalculate", *[{"items": f"I000{len(ids) % 3}"}] * 2, key="hot"))
            time.sleep(0.1)

    storm(lambda: len(ids) >= 10)
    nightly = faults.start(folder)
    storm(lambda: api.get(f"/api/v1/runs/{nightly}").json()["status"] not in ("ready", "waiting", "running"))
    assert api.get(f"/api/v1/runs/{nightly}").json()["status"] == "finished"
    done = [ended(api, each) for each in ids]
    assert {each["status"] for each in done} == {"finished"}
    assert len({each["result"]["run_id"] for each in done}) <= len(ids) / 2
    assert faults.tables(folder) == undisturbed


@pytest.mark.slow
def test_nothing_acknowledged_is_lost_when_the_service_is_killed_under_load(tmp_path, database_url):
    with Folder(tmp_path / "chain", database=database_url) as folder, closing(Database(database_url)) as database:
        job = '[jobs.ping]\nkind = "python"\ncall = "os:getpid"\nmax_attempts = 9'
        kind = define(folder, "workers = 2\nmax_attempts = 9\nlease_sec = 3600", job)
        keys, run_ids, dice = {}, [], random.Random(1)

        def load(api):
            with closing(api), suppress(httpx.TransportError):
                run_ids.append(api.post("/api/v1/jobs/ping/runs").json()["run_id"])
                while True:
                    chosen = dice.choices("abc", k=3)
                    answer = api.post(URL, json=[{"kind": kind, "key": key, "payload": 0.01} for key in chosen])
                    if answer.status_code == 202:
                        keys.update(zip(answer.json()["ids"], chosen, strict=True))
                    time.sleep(0.02)

        for _ in range(2):
            folder.up()
            with ThreadPoolExecutor(1) as threads:
                enough, caller = len(began(folder)) + 20, threads.submit(load, folder.sign_in()[1])
                try:
                    wait_for(lambda: len(began(folder)) > enough)  # noqa: B023
                finally:
                    faults.kill_everything(folder)
                caller.result()
        folder.up()
        wait_for(lambda: (numbers := views.counts(database))["finished"] == sum(numbers.values()))
        assert {views.get_activity(database, each)["status"] for each in keys} == {"finished"}
        log = began(folder)
        assert views.counts(database)["finished"] == len(set(log)) >= len(log) - 4
        for key in "abc":
            order = [each for each in log if keys.get(each) == key]
            assert order == sorted(order) and set(order) == {each for each in keys if keys[each] == key}
        assert [folder.json("status", each, "--watch")["status"] for each in run_ids] == ["finished"] * len(run_ids)
