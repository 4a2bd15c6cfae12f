"""No request gets past the guard without a token, and none is answered with a 500."""

import http.client
import json
import re
import selectors
import socket
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote, urlsplit

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from replen_actors.state.records import Run, is_over
from serve.security import connections
from serve.security.connections import MAX_BODY_BYTES
from tests.e2e.test_service import run_over_http, sockets_of, write_ledger
from tests.support.processes import wait_for

START = "/api/v1/jobs/nightly/runs"
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def api(served_on_both):
    """A client whose runs and activities are all over afterwards."""
    write_ledger(served_on_both)
    with closing(served_on_both.sign_in()[1]) as client:

        def unfinished_activities():
            counts = client.get("/api/v1/activities/counts").json()
            return counts["waiting"] + counts["ready"] + counts["running"]

        before = unfinished_activities()
        yield client
        wait_for(lambda: unfinished_activities() <= before)

        def is_quiet():
            left = [run for run in client.get("/api/v1/runs?limit=1000").json()["runs"] if not is_over(run)]
            for run in left:
                client.post(f"/api/v1/runs/{run['run_id']}/cancel")
            return not left

        wait_for(is_quiet)


def operations(client):
    paths = client.get("/openapi.json").json()["paths"]
    return [(method, path, operation) for path in paths for method, operation in paths[path].items()]


def test_every_route_but_the_open_ones_asks_for_a_token_first(served):
    with httpx.Client(base_url=served.service["url"], trust_env=False) as client:
        opened = set()
        for method, path, operation in [*operations(client), ("get", "/not/described", {})]:
            answer = client.request(method, re.sub(r"{\w+}", "1", path), content=b"{not json", headers=JSON)
            if answer.status_code != 401:
                opened.add(path)
            elif operation:
                assert {"user": []} in operation["security"]
                assert "application/problem+json" in operation["responses"]["4XX"]["content"]
        assert opened == {"/healthz", "/oauth/token"}
        assert client.get("/docs/assets/%2e%2e/%2e%2e/api/v1/runs").status_code == 404


def test_the_docs_page_needs_nothing_from_elsewhere(served):
    with httpx.Client(base_url=served.service["url"], trust_env=False) as client:
        links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
        assert len(links) == 3
        assert all(link.startswith("/docs/") and client.get(link).is_success for link in links)


def test_a_huge_body_is_refused_before_it_is_sent(served):
    with closing(served.sign_in()[1]) as client:
        token = {"Authorization": client.headers["Authorization"]}
        for path, headers, status in [(START, token, 413), (START, {}, 401), ("/oauth/token", {}, 413)]:
            with closing(http.client.HTTPConnection(urlsplit(served.service["url"]).netloc, timeout=30)) as raw:
                raw.request("POST", path, b"{", headers | {"Content-Length": str(10**12)})
                assert raw.getresponse().status == status
        unannounced = (b" " * (MAX_BODY_BYTES // 2) for _ in range(3))
        assert client.post(START, content=unannounced, headers=JSON).status_code == 413


@pytest.fixture
def stall(served):
    """A function that opens connections to the service, sends the same bytes on each, and leaves them open."""
    address = urlsplit(served.service["url"])
    with ExitStack() as opened:

        def connect(sent, count=1):
            made = []
            for _ in range(count):
                made.append(opened.enter_context(socket.create_connection((address.hostname, address.port), 30)))
                with suppress(ConnectionError):
                    made[-1].sendall(sent)
            return made

        yield connect


def is_closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(1 << 20):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def begun(path, length, first):
    return f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode() + first


@pytest.mark.parametrize("path", ["/oauth/token", "/healthz", "/console/sign-in"])
def test_slow_bodies_take_no_slot_from_others(served, stall, path):
    slow = stall(begun(path, 2, b"a"), 210)
    with closing(served.sign_in()[1]) as client:
        assert client.get("/api/v1/me").status_code == 200
    for connection in (slow[0], slow[-1]):  # none has had to time out first
        connection.sendall(b"b")
        assert connection.recv(12).split()[1] in (b"400", b"401", b"405")


def test_slow_callers_crowd_out_only_each_other(served, stall):
    silent = stall(b"GET /healthz HT", connections.MAX_SLOW_SENDERS + 10)
    wait_for(lambda: all(map(is_closed, silent[:10])), 20)
    fit = connections.MAX_BYTES_OF_ALL_BODIES // (MAX_BODY_BYTES - 1)
    large = stall(begun("/oauth/token", MAX_BODY_BYTES, bytes(MAX_BODY_BYTES - 1)), fit + 10)
    wait_for(lambda: sum(map(is_closed, large)) >= 10, 20)
    with closing(served.sign_in()[1]) as client:
        assert client.post(START, json={"unknown": "x" * (MAX_BODY_BYTES - 99)}).status_code == 422


def test_callers_who_do_not_read_are_dropped(served, stall):
    asked = b"GET /docs/assets/swagger-ui-bundle.js HTTP/1.1\r\nHost: x\r\n\r\n" * 10
    callers = stall(asked, connections.MAX_SLOW_READERS_OF_ASSETS + 3)
    ports = {each.getsockname()[1] for each in callers}
    with selectors.DefaultSelector() as answered:
        for each in callers:
            answered.register(each, selectors.EVENT_READ)
        wait_for(lambda: len(answered.select(0)) == len(callers))

    def kept():
        return [each for each in sockets_of(served) if each.raddr and each.raddr.port in ports]

    wait_for(lambda: len(kept()) <= connections.MAX_SLOW_READERS_OF_ASSETS)


def test_a_huge_header_is_refused_before_it_ends(served, stall):
    [huge] = stall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nX: " + b"a" * 60_000_000)
    wait_for(lambda: is_closed(huge), 20)
    for size, status in [(connections.MAX_HEADER_BYTES - 1000, 200), (connections.MAX_HEADER_BYTES + 1, 400)]:
        answer = httpx.get(f"{served.service['url']}/healthz", headers={"X": "a" * size}, trust_env=False)
        assert answer.status_code == status


def test_what_cannot_be_stored_is_refused_by_name(api):
    for body, words in [
        (r'{"items": "a\u0000"}', "items: text cannot hold the character U+0000"),
        (r'{"args": {"a": ["\ud800"]}}', "args.a.0: text cannot hold the character U+D800"),
        (r'{"args": {"\u0000": 1}}', "args: text"),
        ('{"args": {"a": NaN}}', "args.a: a number must be finite"),
        ('{"args": {"a": 1e999}}', "args.a: a number must be finite"),
        ("[" * 40 + "]" * 40, "nest at most"),
        ("[" * 100_000, "nest at most"),
        ('{"workers": ' + "9" * 400 + "}", "workers: "),
        ('{"items": ', "body: this is not JSON"),
    ]:
        answer = api.post(START, content=body, headers=JSON)
        assert (answer.status_code, words in answer.json()["detail"]) == (422, True), answer.text
    assert api.get("/api/v1/runs?job=%00").json()["detail"].startswith("job: ")
    assert api.post(START, content="{}", headers={"Content-Type": "text/plain"}).status_code == 415


def test_awkward_values_in_every_place_give_no_500(api):
    run_over_http(api)
    texts = ["\0", "9" * 19, "-1", "9" * 5000, "é" * 300, "(" * 2000, "%", "'", "1e999", "nan", "\n", "1..a|*"]
    faults = []
    for method, path, operation in operations(api):
        usual = re.sub(r"{\w+}", "1", path.replace("{job}", "nightly").replace("{table}", "item_quantities"))
        urls = [re.sub(r"{\w+}", quote(text), path) for text in texts if "{" in path]
        for parameter in operation.get("parameters", []):
            urls += [f"{usual}?{parameter['name']}={quote(text)}" for text in texts if parameter["in"] == "query"]
        answers = [api.request(method, url) for url in urls]
        if "requestBody" in operation:
            for body in [b"\xff\xfe\xfd", b"9" * 5000, b"null", b"[[]]", json.dumps({"items": "(" * 9000})]:
                for kind in ("application/json", "application/x-www-form-urlencoded", "multipart/form-data"):
                    answers.append(api.request(method, usual, content=body, headers={"Content-Type": kind}))
        faults += [f"{method} {each.url!s:.120} {each.text}" for each in answers if each.status_code >= 500]
    assert not faults


def test_generated_requests_give_no_500_and_answers_match_the_description(api):
    real = {"job": "nightly", "table": "item_quantities", "run_id": run_over_http(api)["run_id"]}
    schema = schemathesis.openapi.from_dict(api.get("/openapi.json").json())
    token = {"Authorization": api.headers["Authorization"]}
    checks = [schemathesis.checks.not_a_server_error, schemathesis.checks.response_schema_conformance]

    for method, path, _ in operations(api):
        cases = st.one_of(
            schema[path][method].as_strategy(generation_mode=each) for each in schemathesis.GenerationMode
        )

        @seed(6)
        @settings(
            max_examples=25, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=HealthCheck
        )
        @given(cases, st.booleans())
        def ask(case, about_what_exists):
            if about_what_exists or case.path_parameters.get("run_id") == "latest":  # which may be waited for
                case.path_parameters.update({name: real[name] for name in case.path_parameters if name in real})
            for activity in case.body if about_what_exists and isinstance(case.body, list) else ():
                if isinstance(activity, dict):
                    activity["kind"] = "recalculate"
            if isinstance(case.body, dict) and "://" in str(case.body.get("notify")):
                del case.body["notify"]  # nothing may be sent to a made-up address
            case.call_and_validate(base_url=str(api.base_url), headers=token, checks=checks)

        ask()

    described = TypeAdapter(Run)
    for run in api.get("/api/v1/runs").json()["runs"]:
        assert described.dump_python(described.validate_python(run), mode="json") == run
