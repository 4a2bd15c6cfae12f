"""The service through its commands and its HTTP API."""

import csv
import io
import ipaddress
import json
import signal
import time
from contextlib import closing, suppress
from decimal import Decimal

import httpx
import jwt
import psutil
import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

from serve.addresses import exposure, url_of
from tests.support.processes import Folder, wait_for

DAY = "2026-09-18"


def write_ledger(folder, quantity=5):
    rows = [f"I{item},S{shop},2026-09-17,Purchase,{quantity}" for item in range(4) for shop in range(5)]
    header = "item_no,location_code,posting_date,entry_type,quantity"
    (folder.input / "item_ledger_entries.csv").write_text("\n".join([header, *rows]))


@pytest.fixture
def api(served):
    write_ledger(served)
    with closing(served.sign_in()[1]) as client:
        yield client


def run_over_http(api):
    queued = api.post("/api/v1/jobs/nightly/runs", json={"work_date": DAY, "allow_shrink": True})
    assert queued.status_code == 202
    return api.get(queued.headers["Location"], params={"wait": 30}).json()


def test_a_run_is_the_same_over_http_and_on_the_command_line(served, api):
    run = run_over_http(api)
    assert (run["status"], run["work_date"], run["summary"]["skus"]) == ("finished", DAY, 20)
    assert served.json("status", run["run_id"]) == run
    assert api.get("/api/v1/runs").json()["runs"][0]["run_id"] == run["run_id"]
    history = served.json("history", "nightly")
    assert history["runs"][0]["run_id"] == run["run_id"]
    assert history["statistics"]["nightly"]["slowest_seconds"] >= run["seconds"]


def test_pages_come_from_one_version(served, api):
    run_over_http(api)
    rows, cursor = [], ""
    while cursor is not None:
        answer = api.get("/api/v1/tables/item_quantities", params={"limit": 3, "locations": "<>S2", "cursor": cursor})
        page = json.loads(answer.text, parse_float=Decimal)
        if not rows:
            write_ledger(served, quantity=9)
            run_over_http(api)
        rows, cursor = rows + page["rows"], page["next_cursor"]
    expected = [(f"I{item}", f"S{shop}", 5) for item in range(4) for shop in (0, 1, 3, 4)]
    assert [(row["item_no"], row["location_code"], row["inventory"]) for row in rows] == expected


def test_tables_come_as_csv_and_parquet(api):
    run_over_http(api)
    url = "/api/v1/tables/item_quantities?items=I1"
    as_csv = list(csv.DictReader(io.StringIO(api.get(url, headers={"Accept": "text/csv"}).text)))
    as_parquet = pq.read_table(io.BytesIO(api.get(url, headers={"Accept": "application/vnd.apache.parquet"}).content))
    assert [row["inventory"] for row in as_csv] == ["5"] * 5
    assert as_parquet["inventory"].to_pylist() == [5] * 5


def test_a_user_signs_in_until_it_is_removed(served):
    user, client = served.sign_in()
    forged = jwt.encode(
        {"sub": user["client_id"], "aud": "replen", "exp": time.time() + 99}, jwt.Key.load("k" * 32, "HS256")
    )
    for token in ("", "Bearer", "Bearer nonsense", f"Bearer {forged}"):
        assert client.get("/api/v1/runs", headers={"Authorization": token}).status_code == 401
    assert client.get("/healthz", headers={"Authorization": ""}).json() == {"status": "ok"}

    grant = {"grant_type": "client_credentials"}
    assert client.post("/oauth/token", data=grant, auth=(user["client_id"], "wrong")).status_code == 401
    assert client.post("/oauth/token", data=grant, auth=(user["client_id"], user["client_secret"])).status_code == 200
    assert user["client_secret"].encode() not in b"".join(file.read_bytes() for file in served.store.glob("state.db*"))
    assert client.get("/api/v1/runs").status_code == 200
    served.replen("users", "remove", user["name"])
    assert client.get("/api/v1/runs").status_code == 401


def test_bad_requests_get_a_problem_that_names_the_cause(api):
    start = "/api/v1/jobs/nightly/runs"
    for answer, status, words in [
        (api.post("/api/v1/jobs/nihgtly/runs"), 404, "Did you mean 'nightly'"),
        (api.post(start, json={"work_date": "soon"}), 422, "work_date"),
        (api.post(start, json={"items": "(1"}), 422, "items"),
        (api.post(start, json={"call": "os:system"}), 422, "unknown key 'call'"),
        (api.post(start, json={"items": "1" * 2_000_000}), 413, "at most"),
        (api.get("/api/v1/runs/nope"), 404, "nope"),
        (api.get("/api/v1/tables/nope"), 404, "nope"),
        (api.get("/api/v1/tables/items?cursor=zz"), 400, "cursor"),
        (api.get("/api/v1/tables/items?limit=0"), 422, "limit"),
    ]:
        assert (answer.status_code, answer.headers["Content-Type"]) == (status, "application/problem+json")
        assert words in answer.json()["detail"]


def test_a_repeated_request_queues_one_run(api):
    def post(day):
        body = {"work_date": day, "allow_shrink": True}
        return api.post("/api/v1/jobs/nightly/runs", json=body, headers={"Idempotency-Key": "tonight"})

    run_id = post(DAY).json()["run_id"]
    assert post(DAY).json()["run_id"] == run_id
    assert post("2026-09-19").status_code == 400
    assert api.get(f"/api/v1/runs/{run_id}?wait=30").json()["status"] == "finished"


def test_a_detached_run_can_be_watched_and_settings_are_read_afresh(served):
    write_ledger(served)
    served.settings('[jobs.nightly]\nlinked_jobs = [{ id = "north" }, { id = "south" }]')
    queued = served.json("run", "--detach", "--work-date", DAY, "--allow-shrink")
    watched = served.json("status", queued["run_id"], "--watch")
    assert (watched["status"], [each["id"] for each in watched["linked_jobs"]]) == ("finished", ["north", "south"])
    served.settings("keep_dais = 3")
    assert "keep_days" in served.replen("run", status=2).stderr


def test_metrics_follow_the_runs(served_on_both):
    write_ledger(served_on_both)
    with closing(served_on_both.sign_in()[1]) as api:

        def scrape():
            families = text_string_to_metric_families(api.get("/metrics").text)
            return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

        before, run, after = scrape(), run_over_http(api), scrape()
    finished = ("replen_runs", "nightly", "finished")
    assert after[finished] == before.get(finished, 0) + 1
    assert after["replen_queue_depth",] == 0
    assert after["replen_last_success_duration_seconds", "nightly"] == pytest.approx(run["seconds"], abs=0.001)
    assert run["queued_at"] < after["replen_last_success_timestamp_seconds", "nightly"] < time.time()


def test_metrics_count_activities(api):
    run_over_http(api)
    ids = api.post("/api/v1/activities", json=[{"kind": "recalculate", "payload": {"items": "I1"}}]).json()["ids"]
    wait_for(lambda: api.get(f"/api/v1/activities/{ids[0]}").json()["status"] == "finished")
    counted = api.get("/api/v1/activities/counts?kind=recalculate").json()["finished"]
    assert f'replen_activities{{kind="recalculate",status="finished"}} {counted}.0' in api.get("/metrics").text


def test_an_address_beyond_loopback_brings_a_warning():
    assert [bool(exposure(host)) for host in ("127.0.0.2", "::1", "0.0.0.0", "::")] == [False, False, True, True]
    assert [url_of(host, 80) for host in ("0.0.0.0", "::")] == ["http://127.0.0.1:80", "http://[::1]:80"]


def sockets_of(folder):
    found = []
    for process in folder.processes():
        with suppress(psutil.NoSuchProcess):
            found += process.net_connections("inet")
    return found


def test_the_service_listens_on_loopback_only(served):
    addresses = {each.laddr.ip for each in sockets_of(served)}
    assert addresses
    assert all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in addresses)


def test_a_second_folder_has_a_service_of_its_own(served, tmp_path):
    with Folder(tmp_path / "other") as other:
        assert "replen up" in other.replen("run", "--detach", status=2).stderr
        taken = served.service["url"].rpartition(":")[2]
        assert "--port" in other.replen("up", "--port", taken, status=2).stderr

        assert "--host" in other.replen("up", "--host", "", status=2).stderr

        foreground = other.start("up", "--foreground", "--json", "--host", "127.0.0.2")
        other.service = json.loads(foreground.stdout.readline())
        listening = [each.laddr for each in sockets_of(other) if each.status == psutil.CONN_LISTEN]
        assert [url_of(*each) for each in listening if "127.0.0.1" not in each.ip] == [other.service["url"]]
        assert other.json("up") | {"console_url": ""} == other.service | {"console_url": ""}
        assert httpx.get(other.service["dashboard_url"], trust_env=False).status_code == 200
        write_ledger(other)
        assert other.json("run", "--work-date", DAY)["summary"]["skus"] == 20

        foreground.send_signal(signal.SIGTERM)
        assert foreground.wait(60) == 0
        wait_for(lambda: not other.processes(), 10)
        assert "not up" in other.replen("down").stdout
    assert httpx.get(f"{served.service['url']}/healthz", trust_env=False).status_code == 200


def test_a_shell_without_the_services_variables_gets_a_link_and_exports(served):
    write_ledger(served)
    served.replen("run", "--work-date", DAY, "--allow-shrink")
    served.settings('connections.erp.url = "${UNSET_ERP}"')
    assert served.json("up")["console_url"].startswith(served.service["url"])
    assert len(served.replen("export", "item_quantities").stdout.splitlines()) == 21
