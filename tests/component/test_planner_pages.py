import csv
import html
import io
import re
from datetime import date, timedelta

import openpyxl
import pytest

from serve.console import proposals
from tests.support import in_process
from tests.support.console import console

TODAY = date(2026, 9, 18)
NASTY = "=<script>alert(1)</script>"
LOCATIONS = ("A&B|<I>", "S1")


def write_input(path):
    """Item n sells n a day at each location, and sells out two days before the work date."""
    (path / "input").mkdir(parents=True)
    lines = ["item_no,location_code,posting_date,entry_type,quantity"]
    for n in range(1, 31):
        for location in LOCATIONS:
            lines.append(f"I{n:02},{location},{TODAY - timedelta(80)},Purchase,{79 * n}")
            lines += [f"I{n:02},{location},{TODAY - timedelta(back)},Sale,{-n}" for back in range(2, 81)]
    (path / "input/item_ledger_entries.csv").write_text("\n".join(lines))
    (path / "input/items.csv").write_text(f"item_no,description,vendor_no,unit_cost\nI30,{NASTY},V1,2\nI29,Tea,V2,\n")
    (path / "input/closed_days.csv").write_text(f"location_code,date\nS1,{TODAY - timedelta(1)}\n")


def night(path, settings):
    (path / "replen.toml").write_text(settings)
    run = in_process.run(path, work_date=str(TODAY))
    assert run["status"] == "finished", run["error"]
    return run


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    write_input(path := tmp_path_factory.mktemp("pages") / "chain")
    night(path, "[defaults]\ncalculation_type = 'average_usage'\nstock_cover_days = 10")
    with console(path) as served:
        yield served.client


def items(response):
    return re.findall(r'href="/console/item\?item=(\w+)', response.text)


def follow(client, response, label):
    return client.get(html.unescape(re.search(rf'href="([^"]+)">{re.escape(label)}[< ]', response.text)[1]))


def test_empty_pages_say_what_to_do(tmp_path):
    write_input(tmp_path)
    (tmp_path / "replen.toml").write_text("")
    with console(tmp_path) as served:
        for page in ("stock-outs", "proposals", "proposals?download=csv"):
            assert "calculated yet" in served.client.get(f"/console/{page}").text
        night(tmp_path, "[jobs.nightly]\ntables = ['out_of_stock']")
        assert "cannot be estimated" in served.client.get("/console/stock-outs").text
        run = night(tmp_path, "")
        text = served.client.get("/console/proposals").text
        assert "stock_cover_days" in text and run["run_id"] in text and str(TODAY) in text


def test_stock_outs_are_ranked_paged_and_filtered_by_their_links(client):
    page = client.get("/console/stock-outs?first=&last=")
    assert items(page)[:2] == ["I30", "I29"] and len(items(page)) == 50
    assert "<script>alert" not in page.text and "<I>" not in page.text
    assert len(items(follow(client, page, "Next"))) == 10
    assert "No SKU came back in stock" in follow(client, page, "Ended").text
    for location, days in zip(LOCATIONS, (3, 2), strict=True):
        file = follow(client, follow(client, page, html.escape(location)), "Download CSV")
        rows = list(csv.DictReader(io.StringIO(file.text)))
        assert [row["location_code"] for row in rows] == [location] * 30
        shown = [rows[0][name] for name in ("description", "lost_sales", "lost_cost")]
        assert shown == [f"'{NASTY}", str(30 * days), str(60 * days)]


def test_proposals_are_sorted_by_their_links_and_downloaded_as_filtered(client):
    page = follow(client, client.get("/console/proposals?locations=S1&items=I28..&kind=&only="), "Quantity")
    assert items(page) == ["I30", "I29", "I28"] and page.text.count('aria-sort="descending"') == 1
    assert "<script>alert" not in page.text
    assert items(follow(client, page, "Quantity")) == ["I28", "I29", "I30"]
    rows = csv.DictReader(io.StringIO(follow(client, page, "CSV").text))
    assert [row["quantity"] for row in rows] == ["300", "290", "280"]
    orders = openpyxl.load_workbook(io.BytesIO(follow(client, page, "Excel orders").content))
    assert {sheet.title: sheet.max_row for sheet in orders} == {"No vendor": 2, "V1": 2, "V2": 2}
    requisition = openpyxl.load_workbook(io.BytesIO(follow(client, page, "Requisition worksheet").content))
    assert [row[4] for row in requisition.active.values][-3:] == ["I28", "I30", "I29"]  # by vendor


def test_too_many_lines_for_excel_are_refused(client, monkeypatch):
    monkeypatch.setattr(proposals, "EXCEL_ROWS", 59)
    assert "Excel orders" not in client.get("/console/proposals").text
    refusal = client.get("/console/proposals?download=orders")
    assert refusal.status_code == 400 and "replen export proposals" in refusal.text


@pytest.mark.parametrize(
    ("query", "status", "text"),
    [
        ("stock-outs?items=(1", 400, 'value="(1"'),
        ("stock-outs?first=2030-01-01", 400, "after the work date"),
        ("stock-outs?items=NONE", 200, "Nothing matches"),
        ("stock-outs?items=I01A&download=csv", 200, "item_no,description"),
        ("stock-outs?last=0001-01-01", 200, "No stock-outs"),
        (f"stock-outs?first=0001-01-01&page={10**30}", 200, "51 to 60"),
        ("proposals?sources=(V", 400, "Sources: "),
        ("proposals?only=short", 200, "Nothing matches"),
        ("proposals?items=NONE&download=orders", 200, "PK"),
        (f"proposals?page={10**30}", 200, "51 to 60"),
        ("proposals?sort=colour", 422, "sort"),
    ],
)
def test_odd_questions_get_plain_answers(client, query, status, text):
    response = client.get(f"/console/{query}")
    assert response.status_code == status and text in response.text


def test_the_notice_of_missing_covers_outlasts_a_run_of_one_item(tmp_path):
    write_input(tmp_path)
    night(tmp_path, "")
    assert in_process.run(tmp_path, items="NONE")["status"] == "finished"
    with console(tmp_path) as served:
        assert "stock_cover_days" in served.client.get("/console/proposals").text


def test_one_item_cannot_be_run_again_on_tables_of_two_work_dates(tmp_path):
    write_input(tmp_path)
    night(tmp_path, "jobs.some.tables = ['item_quantities']")
    in_process.run(tmp_path, "some", work_date=str(later := TODAY + timedelta(1)))
    assert f"different work dates ({TODAY}, {later})" in in_process.run(tmp_path, items="I30")["error"]
