"""The console in Chromium, on the real service."""

import shutil
from datetime import date
from urllib.parse import urlsplit

from playwright.sync_api import expect

from cluster.client import ServiceFiles
from cluster.demo import write_demo
from tests.support.console import browser

ITEM = "10000"


def test_sign_in_start_a_run_watch_it_finish_and_open_an_item(served, tmp_path):
    write_demo(tmp_path, date(2026, 3, 1), history_days=120)
    shutil.copytree(tmp_path / "input", served.input, dirs_exist_ok=True)
    served.replen("run", "--allow-shrink", "--work-date", "2026-03-01")  # earlier tests may have left a larger ledger
    link = served.json("up")["console_url"]
    assert link != served.service["console_url"]
    assert "token=" not in ServiceFiles(served.path).log.read_text()
    errors, hosts = [], set()
    with browser() as page:
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith("data:") or hosts.add(urlsplit(request.url).netloc))
        page.goto(link)
        assert page.url == f"{served.service['url']}/console"
        page.get_by_label("Work date").fill("2026-03-01")
        page.get_by_role("button", name="Start run").press("Enter")
        dashboard = page.get_by_role("link", name="Ray dashboard")
        expect(page.get_by_role("status")).to_be_visible(timeout=60_000)
        dashboard.focus()
        expect(page.get_by_role("status")).to_have_text("Finished", timeout=120_000)
        expect(dashboard).to_be_focused()
        expect(dashboard).to_have_attribute("href", served.service["dashboard_url"])
        assert page.locator("#timeline rect").count() > 1
        page.get_by_label("Item number").fill(ITEM)
        page.get_by_role("button", name="Find").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(ITEM, timeout=60_000)
    assert (errors, hosts) == ([], {urlsplit(link).netloc})


def test_a_run_that_a_guard_stopped_is_accepted_in_the_browser(served, tmp_path):
    write_demo(tmp_path, date(2026, 3, 1), history_days=120)
    shutil.copytree(tmp_path / "input", served.input, dirs_exist_ok=True)
    served.replen("run", "--allow-shrink", "--work-date", "2026-03-01")
    (served.input / "purchase_lines.csv").unlink()
    stopped = served.json("run", "--work-date", "2026-03-01", status=2)
    with browser() as page:
        page.goto(served.json("up")["console_url"])
        page.goto(f"{served.service['url']}/console/runs/{stopped['run_id']}")
        expect(page.locator(".notice.bad")).to_contain_text("purchase_lines")
        assert "--allow-shrink" not in page.content()
        page.get_by_role("button", name="Accept and run again").click()
        expect(page.get_by_role("status")).to_have_text("Finished", timeout=120_000)
    assert served.json("status")["work_date"] == "2026-03-01"
