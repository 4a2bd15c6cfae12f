"""The OData connection, against a server on loopback."""

import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from replen_actors.errors import InputError, ReplenError
from replen_actors.replication.checkpoint import HIGHEST, LOWEST
from replen_actors.replication.connections import connect
from replen_actors.replication.connectors.odata import client
from replen_actors.replication.connectors.odata.parsing import parse_page
from replen_actors.replication.ports import Query
from replen_actors.replication.selecting import exactly, matching
from replen_actors.settings.folder import Folder
from tests.support.chains import to_toml
from tests.support.issuer import SECRET
from tests.support.odata_server import ODataServer

TYPES = {"Entry_No": "Int32", "Item_No": "String", "Note": "String", "Day": "Date", "Qty": "Decimal", "Open": "Boolean"}
ALL = Query("Ledger", ("Entry_No",))


@pytest.fixture
def server():
    with ODataServer(page_rows=10) as made:
        made.publish("Ledger", TYPES, ({"Entry_No": n} for n in range(1, 36)))
        yield made


@pytest.fixture
def opened(server, tmp_path):
    def make(**changes):
        (tmp_path / "replen.toml").write_text(f"connections.erp = {to_toml(server.connection | changes)}")
        service = connect(Folder.open(tmp_path), "erp")
        return pickle.loads(pickle.dumps(replace(service, client=replace(service.client, first_wait_sec=0.001))))

    return make


@pytest.fixture
def service(opened):
    return opened()


def numbers(service, query=ALL):
    return [n for rows in exactly(service.read, query) for n in rows["Entry_No"].to_pylist()]


def test_it_follows_pages_with_one_token_and_one_look_at_the_metadata(server, service):
    assert SECRET not in repr(service)
    assert not server.tokens_given
    assert numbers(service) == numbers(service) == list(range(1, 36))
    assert (server.tokens_given, server.metadata_requests, len(server.requests)) == (1, 1, 8)
    assert {(r.options["$select"], r.headers["Data-Access-Intent"]) for r in server.requests} == {
        ("Entry_No", "ReadOnly")
    }


def test_the_company_may_be_in_the_address(server, opened):
    url = server.connection["url"] + "/Company('Tom''s & Søn %2F #1')/"
    assert len(numbers(opened(url=url, company="Other"))) == 35


def test_values_keep_their_types_and_digits(server, service):
    row = {"Entry_No": 1, "Item_No": "0070", "Note": 'Kø"\n', "Day": date.min, "Open": True}
    row |= {"Qty": Decimal("999999999999999.12345"), "At": datetime(2026, 9, 18, 1, 2, 3, 4000, UTC)}
    server.publish(
        "Ledger", TYPES | {"At": "DateTimeOffset", "Picture": "Stream"}, [row, row | {"Qty": Decimal(2) / 3}]
    )
    server.publish("Empty", TYPES)
    (rows,) = service.read(Query("ledger", tuple(service.schema("Ledger").names)))
    assert rows.to_pylist() == [row, row | {"Qty": Decimal("0.66666666666666666667")}]
    assert service.schema("Empty").names == list(TYPES)
    assert (numbers(service, replace(ALL, table="Empty")), service.highest("Empty", "Entry_No")) == ([], None)


def test_a_full_page_whose_text_looks_like_json(server, service):
    notes = ['"},{"', "\\", '\\"],"value":[', "}],\n{", "\\\\", "x" * 100]
    server.page_rows = 20_000
    server.publish("Ledger", TYPES, ({"Entry_No": n, "Note": notes[n % 6]} for n in range(20_001)))
    full, last = service.read(Query("Ledger", tuple(TYPES)))
    assert full["Note"].to_pylist() == [notes[n % 6] for n in range(20_000)]
    assert last["Entry_No"].to_pylist() == [20_000]


@pytest.mark.parametrize("fault", [429, 500, 502, 503, 408, 504, "drop", "cut", "cut quietly", "expire"])
def test_a_page_that_fails_in_mid_pull_is_asked_for_again(server, service, fault):
    server.faults = [None, fault, None, fault, None]
    assert numbers(service) == list(range(1, 36))
    assert len(server.requests) == 6


def test_a_token_is_renewed_before_it_ends_and_through_an_outage(server, service):
    server.token_sec, server.token_faults = 60, [503, 503]
    assert len(numbers(service)) == 35
    assert server.tokens_given == 1 + len(server.requests) == 5


def test_it_waits_as_long_as_it_is_told_but_not_for_ever(server, service, monkeypatch):
    monkeypatch.setattr(client.time, "sleep", (waits := []).append)
    server.faults = [(429, {"Retry-After": "7"}), (503, {"Retry-After": "soon"}), 502]
    assert len(numbers(service)) == 35
    assert waits[0] == 7 > waits[2] > waits[1]
    server.faults = [(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})]
    with pytest.raises(ReplenError, match=r"down or busy, on try 1: it answered 429: Not now, Bearer \*\*\*"):
        numbers(service)


def test_the_log_says_why_it_waits_and_shows_no_secret(server, service, caplog):
    server.faults = [(429, {"Retry-After": "1"})]
    with caplog.at_level("INFO", "replen_actors"):
        assert len(numbers(service)) == 35
    assert "on try 1: it answered 429: Not now, Bearer ***. Waiting 1.0 s." in caplog.text
    assert service.client.secret not in caplog.text


def test_it_asks_for_less_after_a_timeout(server, service):
    server.faults = [504, 408, 504, 504, 504, 504]
    assert numbers(service) == list(range(1, 36))
    sizes = [request.headers.get("Prefer", "=").partition("=")[2] for request in server.requests]
    assert sizes == ["", "5000", "1250", "312", "78", "19", *["4"] * 9]


def test_an_outage_is_worth_another_try_later(server, service):
    server.faults = ["drop"] * 8
    with pytest.raises(ReplenError, match=r"connection erp .* on try 8") as caught:
        numbers(service)
    assert not isinstance(caught.value, InputError)


def test_the_token_goes_to_no_other_host(server, service):
    with ODataServer() as other:
        server.link_root = other.root
        with pytest.raises(InputError, match="another host"):
            numbers(service)
        server.faults = [(302, {"Location": other.root})]
        with pytest.raises(InputError, match="Redirects are not followed"):
            numbers(service)
        assert not other.requests


def test_only_five_requests_run_at_once(server, service):
    service.schema("Ledger")
    five = threading.Barrier(5, timeout=60)
    server.on_request = five.wait
    with ThreadPoolExecutor(15) as pool:
        assert set(pool.map(lambda _: service.highest("Ledger", "Entry_No"), range(15))) == {35}
    assert server.most_at_once == 5


@pytest.mark.parametrize("url", ["http://erp.invalid/ODataV4", "https://me:pw@erp.invalid/", "https://", "https://[x"])
def test_an_address_that_would_expose_a_secret_is_refused_unopened(opened, url):
    for setting in ("url", "authority"):
        with pytest.raises(InputError, match=f"connections.erp.{setting} must be an https"):
            opened(**{setting: url})


def test_mistakes_say_what_to_do(server, opened, service):
    server.publish("itemLedgerEntries", {"entryNumber": "Int32", "itemNumber": "String", "entryType": "String"})
    for act, advice in (
        (lambda: opened(client_secret="wrong!").schema("Ledger"), r"secret \*\*\* provided. Check tenant"),
        (lambda: numbers(opened(company="Other")), "404.*environment and company"),
        (lambda: service.schema("ReplenSalesLines"), r"add page 516 \(Sales Lines\) with the service name Replen"),
        (lambda: service.schema("Ledgr"), "Web Services.*Did you mean 'Ledger'"),
        (lambda: service.schema("itemLedgerEntries"), "API v2.0.*Publish page 38"),
        (lambda: service.highest("Ledger", "Item_No"), "must hold whole numbers"),
        (lambda: server.faults.extend([401, 401]) or numbers(service), "Enable the client id"),
        (lambda: server.faults.append(403) or numbers(service), "permission set"),
        (lambda: server.publish("Ledger", TYPES, [{"Entry_No": "x"}]) and numbers(service), "not of its field's type"),
    ):
        with pytest.raises(InputError, match=advice) as caught:
            act()
        assert "\n" not in str(caught.value)


def test_a_field_that_goes_is_noticed_despite_the_cache(server, service):
    service.schema("Ledger")
    server.publish("Ledger", {"Item_No": "String"})
    with pytest.raises(InputError, match="Could not find a property named 'Entry_No'"):
        numbers(service)
    assert service.schema("Ledger").names == ["Item_No"]


FILTERS = {
    "Entry_No": ["5..20", "<>7&<>8", "3|>50", "1.5..", "<99999999999", "''|4", "<>''"],
    "Item_No": ["a*|0070", "'O''NEIL'", "''", "<>AB", "A..B", "*B", "køge", "'A&B #+%'|A?", "A*&<>AB"],
    "Note": ["red", "r*", "<>red"],
    "Day": ["2026-09-03..", "..2026-09-02", "<>2026-09-01", "20260902"],
    "Qty": ["<>0", ">=0.5", "-1|1e0", "<0.0000000001"],
    "Open": ["yes", "<>1", "0"],
}


def test_filters_that_are_pushed_down_lose_no_row(server, service):
    dice, codes = random.Random(1), ["", "0070", "A", "AB", "B", "O'NEIL", "KØGE", "A&B #+%"]
    choices = {"Item_No": codes, "Note": ["red", " Red ", "blue"], "Qty": [0, 1, -1, 0.5], "Open": [True, False]}
    choices["Day"] = [date.min, *(date(2026, 9, n) for n in (1, 2, 3))]
    rows = [{"Entry_No": n} | {name: dice.choice(each) for name, each in choices.items()} for n in range(60)]
    server.publish("Ledger", TYPES, rows)
    server.page_rows = 100
    (everything,) = service.read(Query("Ledger", tuple(TYPES)))
    singles = [{name: text} for name, texts in FILTERS.items() for text in texts]
    for filters in singles + [dice.choice(singles) | dice.choice(singles) for _ in range(40)]:
        query, before = replace(ALL, filters=filters), len(server.requests)
        assert numbers(service, query) == matching(everything, query)["Entry_No"].to_pylist(), filters
        assert len(server.requests) == before + 1, filters
    numbers(service, replace(ALL, filters={"Item_No": "s*|w3", "Note": "x", "Day": "2026-09-03..", "Qty": "<>0"}))
    pushed = "(Item_No eq 'W3' or startswith(Item_No,'S')) and Day ge 2026-09-03 and Qty ne 0"
    assert server.requests[-1].options["$filter"] == pushed


@pytest.mark.parametrize(("written", "wanted"), [("''", [1]), ("<>''", [2, 3]), ("''|2026-09-02", [1, 3])])
def test_the_blank_date_is_blank_to_a_filter(server, service, written, wanted):
    days = [date.min, date(2026, 9, 1), date(2026, 9, 2)]
    server.publish("Ledger", TYPES, [{"Entry_No": n, "Day": day} for n, day in enumerate(days, 1)])
    assert numbers(service, replace(ALL, filters={"Day": written})) == wanted


def test_a_field_that_the_service_cannot_filter_is_filtered_here(server, service):
    server.pages["Ledger"][1][4]["Qty"], server.computed = 2, {"Qty"}
    assert numbers(service, replace(ALL, filters={"Qty": ">1"}, counter="Entry_No", spans=((3, HIGHEST),))) == [5]


def test_many_spans_take_few_short_requests_and_give_no_row_twice(server, service):
    spans = tuple((n, n + 1) for n in sorted(random.Random(2).sample(range(10**9, 2 * 10**9, 5), 10_000)))
    late = [last for _, last in spans[::100]]
    server.publish("Ledger", TYPES, ({"Entry_No": n + step} for n in late for step in (0, 1)))
    server.page_rows = 1000
    assert numbers(service, replace(ALL, counter="Entry_No", spans=spans)) == late
    assert len(server.requests) == 10
    assert max(request.length for request in server.requests) < 2048


def test_keys_narrow_the_pull(server, service):
    server.publish("Ledger", TYPES, ({"Entry_No": n, "Item_No": f"I'{n}"} for n in range(100)))
    for keys in ({"Entry_No": range(0, 100, 4)}, {"Item_No": [f"I'{n}" for n in range(0, 100, 4)], "Note": [""] * 25}):
        assert sum(map(len, service.read(query := replace(ALL, keys=pa.table(keys))))) == 25
        assert numbers(service, query) == list(range(0, 100, 4))


def test_blocks_jump_over_gaps(server, service):
    server.publish("Ledger", TYPES, ({"Entry_No": n} for n in (2_000_000_003, *range(1, 16), 10**6, 2 * 10**9)))
    span = (LOWEST, service.highest("Ledger", "Entry_No"))
    assert service.block_ends("Ledger", "Entry_No", span, 10, 64) == [10, 20, 10**6 + 9, 2_000_000_003]
    assert service.block_ends("Ledger", "Entry_No", span, 10, 2) == [10, 20]
    assert service.block_ends("Ledger", "Entry_No", (100, 900), 10, 2) == [900]


def test_a_time_with_seven_places_is_cut_to_six():
    schema = pa.schema({"At": pa.timestamp("us", "UTC")})
    rows, _ = parse_page("T", schema, b'{"value": [{"At": "2026-01-02T01:00:00.1234567+01:00"}, {"At": null}]}')
    assert rows["At"].to_pylist() == [datetime(2026, 1, 2, 0, 0, 0, 123456, UTC), None]
