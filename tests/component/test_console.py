"""The console's sign-in and operator pages, over HTTP and without Ray."""

import html
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from urllib.parse import urlsplit

import pytest

from cluster.demo import write_demo
from replen_actors.auth import tokens
from replen_actors.auth.users import BUILT_IN, add_user, remove_user
from replen_actors.errors import DoubtfulInput
from replen_actors.jobs.activities.claims import note_trouble
from replen_actors.jobs.activities.schema import results, tallies
from replen_actors.planning.guards.findings import Finding, Verdicts
from replen_actors.queue import manager
from replen_actors.queue.entries import list_entries
from replen_actors.queue.runs import get_run, list_runs, timeline
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.timeline import MAX_SPANS, Timeline
from serve.console import formats, item, operations, proposals, runs, sign_in, stock_outs
from tests.support import in_process
from tests.support.console import console
from tests.support.processes import Folder

PAGES = [f"/console/{name}" for name in ("runs", "queue", "schedules", "activities", "history")]
ROUTES = [
    (method, "/console" + re.sub(r"{\w+}", "1", route.path))
    for page in (item, operations, proposals, runs, sign_in, stock_outs)
    for route in page.router.routes
    for method in route.methods
]
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def site(tmp_path):
    with console(tmp_path) as made:
        yield made


def enqueue(site, user=None):
    return manager.enqueue(site.database, site.service.folder(), "nightly", RunOptions(), time.time(), queued_by=user)


def signed_in(site, name, then=""):
    client = site.stranger()
    return client, client.post("/console/sign-in", data=add_user(site.database, name, "") | {"then": then})


def test_nothing_is_shown_or_done_without_signing_in(site):
    run_id, stranger = enqueue(site), site.stranger()
    for method, path in ROUTES:
        for client in (stranger, site.api):
            answer = client.request(method, path)
            assert answer.status_code == (200 if (method, path) == ("GET", "/console/sign-in") else 401), path
            assert "Client secret" in answer.text and run_id not in answer.text
    assert not [path for path in stranger.get("/openapi.json").json()["paths"] if "console" in path]
    assert stranger.get("/").headers["Location"] == "/console"
    assert stranger.get("/console/static/console.css").is_success


def test_the_link_becomes_a_cookie_and_each_token_opens_only_its_own_door(site):
    client, path, link = site.stranger(), site.service.config.path, site.link()
    answer = client.get(link)
    assert (answer.status_code, answer.headers["Location"]) == (303, "/console")
    assert "HttpOnly; Path=/console; SameSite=lax" in answer.headers["Set-Cookie"]
    assert "Secure" not in answer.headers["Set-Cookie"]
    assert "Secure" in site.stranger().get(site.link(), headers={"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]
    [(name, cookie)], token = client.cookies.items(), urlsplit(link).query.removeprefix("token=")
    for headers in ({"Cookie": f"{name}={cookie}"}, *({"Authorization": f"Bearer {t}"} for t in (cookie, token))):
        assert client.get("/api/v1/runs", headers=headers).status_code == 401
    bearer = tokens.sign(path, BUILT_IN, time.time())
    for wrong in (token, bearer):
        assert site.stranger().get("/console", headers={"Cookie": f"{name}={wrong}"}).status_code == 401
    for wrong in (cookie, bearer, tokens.sign(path, "", time.time() - 601, tokens.LINK), "é"):
        assert "has expired" in site.stranger().get("/console/sign-in", params={"token": wrong}).text
    site.post("/console/sign-out", client)
    assert not client.cookies
    assert client.get("/console", headers={"Cookie": f"{name}={cookie}"}).status_code == 401


def test_a_used_link_and_a_signed_out_cookie_stay_refused_after_a_restart(tmp_path, database_url):
    (tmp_path / "replen.toml").write_text(f'database = "{database_url}"')
    with console(tmp_path) as site:
        link = site.link().removeprefix(site.url)
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(lambda _: site.stranger().get(link).status_code, range(4))) == [303, 401, 401, 401]
        (other := site.stranger()).get(site.link())
        signed_out, kept = dict(site.client.cookies), dict(other.cookies)
        site.post("/console/sign-out")
    with console(tmp_path) as site:
        assert "used already" in site.stranger().get(link).text
        for cookies, status in ((signed_out, 401), (kept, 200)):
            (client := site.stranger()).cookies = cookies
            assert client.get("/console").status_code == status


def test_a_run_with_the_clock_a_year_ahead_does_not_stay_the_latest(tmp_path, database_url):
    (tmp_path / "replen.toml").write_text(f'database = "{database_url}"')
    with console(tmp_path) as site:
        made, now = [], time.time()
        for moment in (now + 365 * 86_400, now):
            made.append(manager.enqueue(site.database, site.service.folder(), "nightly", RunOptions(), moment))
            with site.database.write() as connection:
                end_run(connection, made[-1], Outcome("finished"), moment)
        assert site.api.get("/api/v1/runs/latest").json()["run_id"] == made[1]
        assert [run["run_id"] for run in site.api.get("/api/v1/runs").json()["runs"]] == made[::-1]
        last_success = re.search(r"last_success_timestamp_seconds{.*} (.+)", site.api.get("/metrics").text)[1]
        assert float(last_success) == pytest.approx(now, abs=1)
    assert Folder(tmp_path).json("status")["run_id"] == made[1]


def test_only_the_latest_run_that_a_guard_stopped_can_be_accepted_and_once(site, tmp_path):
    def ended(error, cause="doubtful_input", **options):
        run_id = manager.enqueue(site.database, site.service.folder(), "nightly", RunOptions(**options), time.time())
        with site.database.write() as connection:
            end_run(connection, run_id, Outcome("error", error, cause), time.time())
        return f"/console/runs/{run_id}"

    with pytest.raises(DoubtfulInput) as doubt:
        Verdicts([], (), True, "--allow-shrink").settle([Finding("A file is missing.", stops=True)])
    for page in (ended(str(doubt.value)), ended("The date '--allow-shrink' cannot be read.", "bad_input")):
        assert f"{page}/accept" not in site.client.get(page).text
        assert site.post(f"{page}/accept").status_code == 400
    page, (ann, _) = ended(str(doubt.value), work_date="2026-03-01", items="1..5"), signed_in(site, "ann")
    assert f"{page}/accept" in ann.get(page).text
    assert not [path for path in (page, *PAGES) if "--allow" in ann.get(path).text]
    assert len({site.post(f"{page}/accept", ann).headers["Location"] for _ in range(2)}) == 1
    with site.database.read() as connection:
        [entry] = connection.execute(manager.ENTRIES).all()
    assert (entry.queued_by, RunOptions(**entry.options)) == (
        "ann",
        RunOptions(work_date="2026-03-01", items="1..5", allow_shrink=True),
    )


def test_a_user_signs_in_and_is_locked_out_once_removed(site):
    client, answer = signed_in(site, "ann", "/console/history?job=x")
    assert answer.headers["Location"] == "/console/history?job=x"
    assert signed_in(site, "bo", "//example.invalid/")[1].headers["Location"] == "/console"
    assert "Signed in as ann" in client.get("/console").text
    remove_user(site.database, "ann")
    assert client.get("/console").status_code == 401
    wrong = add_user(site.database, "cy", "") | {"client_secret": ""}
    assert site.stranger().post("/console/sign-in", data=wrong).status_code == 401


def test_posts_from_elsewhere_are_refused(site):
    csrf = re.search(r'name="csrf" value="(\w+)"', site.client.get("/console").text)[1]
    form = {"job": "nightly", "key": "k"}
    for path in (path for method, path in ROUTES if method == "POST"):
        for origin in ("same-site", "cross-site"):
            answer = site.client.post(path, data=form | {"csrf": csrf}, headers={"Sec-Fetch-Site": origin})
            assert answer.status_code == 403, path
        for wrong in ({}, {"csrf": "é"}):
            assert site.client.post(path, data=form | wrong).status_code == (401 if "sign-in" in path else 403)
    assert not list_entries(site.database)


def test_a_form_sent_twice_starts_one_run_and_a_wrong_one_keeps_its_values(site):
    form = {"job": "nightly", "key": "k", "work_date": "2026-03-01", "items": "1..5"}
    assert len({site.post("/console/runs", **form).headers["Location"] for _ in range(2)}) == 1
    assert [run["work_date"] for run in list_runs(site.database, None, 9, 0)] == ["2026-03-01"]
    for wrong in ({"work_date": "soon"}, {"job": "none"}):
        answer = site.post("/console/runs", **form | wrong)
        assert answer.status_code == 400 and 'value="1..5"' in answer.text
    assert site.post("/console/runs", **form | {"items": "\0"}).status_code == 422


def test_entries_are_changed_by_their_user_or_the_operator(site):
    (ann, _), run_id = signed_in(site, "ann"), enqueue(site, "bo")
    entry = f"/console/queue/{run_id}"
    for action in ("hold", "release", "priority"):
        assert site.post(f"{entry}/{action}", ann, priority="low").status_code == 403
    site.post(f"{entry}/hold")
    site.post(f"{entry}/priority", priority="high")
    assert [(each["status"], each["priority"]) for each in list_entries(site.database)] == [("on_hold", "high")]
    assert f"{entry}/release" in site.client.get("/console/queue").text
    site.post(f"{entry}/release")
    assert get_run(site.database, run_id, 0)["status"] == "ready"
    site.post(f"{entry}/cancel", ann)
    assert get_run(site.database, run_id, 0)["status"] == "cancelled"
    assert site.post(f"{entry}/hold").status_code == 404


def test_pages_work_when_empty_and_with_broken_settings(site, tmp_path):
    for path in PAGES:
        answer = site.client.get(path)
        assert answer.status_code == 200 and 'class="empty"' in answer.text
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    (tmp_path / "replen.toml").write_text("keep_dayz = 1")
    for path in PAGES:
        answer = site.client.get(path)
        assert answer.status_code == 200 and "keep_dayz" in answer.text
    for path in ("runs/none", "history?status=x", "queue?page=0"):
        answer = site.client.get(f"/console/{path}")
        assert answer.is_client_error and answer.headers["Content-Type"].startswith("text/html")


def test_history_pages_through_every_run(tmp_path, database_url):
    (tmp_path / "replen.toml").write_text(f'database = "{database_url}"')
    with console(tmp_path) as site:
        made = [enqueue(site) for _ in range(operations.ROWS + 2)]
        manager.cancel(site.database, made[0], time.time())
        first = site.client.get("/console/history?job=&status=").text
        second = site.client.get(html.unescape(re.search(r'rel="next" href="([^"]+)"', first)[1])).text
        assert re.findall(r'id="run-([^"]+)"', first + second) == made[::-1]
        assert re.findall(r'id="run-([^"]+)"', site.client.get("/console/history?status=cancelled").text) == made[:1]
        assert made[1] in site.client.get("/console").text


def test_failures_are_shown_as_text_with_their_timeline(tmp_path):
    def fail(task):
        raise RuntimeError(MARKUP)

    write_demo(tmp_path, date(2026, 3, 1), history_days=120)
    (tmp_path / "replen.toml").write_text('[jobs.nightly]\nmax_attempts = 1\nschedule = { cron = "0 2 * * *" }')
    run = in_process.run(tmp_path, before=fail)
    with console(tmp_path) as site:
        row = {"id": 1, "kind": "k", "key": MARKUP, "payload": '"<img>"', "status": "error", "error": MARKUP}
        with site.database.write() as connection:
            connection.execute(results.insert(), row | {"attempts": 1, "queued_at": 0, "ended_at": 1})
            connection.execute(tallies.insert(), {"kind": "k", "status": "error", "shard": 0, "number": 1})
        note_trouble(site.database, "k", MARKUP)
        for path in ("runs", f"runs/{run['run_id']}", "history", f"history?job={MARKUP}", "activities"):
            text = site.client.get(f"/console/{path}").text
            assert "&lt;img src=x" in text and "<img src=x" not in text and "<img>" not in text
        assert " 02:00:00" in site.client.get("/console/schedules").text
        assert "error" in {span.outcome for lane in timeline(site.database, run["run_id"]).values() for span in lane}
    assert "timeline" not in run


def test_a_timeline_stays_small_and_keeps_its_failures_and_its_count():
    line = Timeline(["a", "b"])
    for second in range(1000):
        line.begin("a", "calculating", str(second), second)
        line.end("a", "error" if second == 7 else "finished", second + 1)
    line.begin("b", "calculating", "x", 0)
    saved = line.describe(1000)
    assert len(saved["a"]) == MAX_SPANS // 2 and sum(span.chunks for span in saved["a"]) == 1000
    assert [span.label for span in saved["a"] if span.outcome == "error"] == ["7"]
    (resumed := Timeline(["b"])).resume(saved)
    assert [(span.end, span.outcome) for span in resumed.describe(2000)["b"]] == [(1000, "interrupted")]


def test_formats():
    assert [formats.quantity(each) for each in (1200, 2.5, -0.001, None)] == ["1,200", "2.5", "0", formats.MISSING]
    assert [formats.duration(each) for each in (0.25, 59.99, 3700)] == ["0.25 s", "1 min 0 s", "1 h 1 min"]
