"""Schedules and notifications through the service."""

import io

import openpyxl

from tests.support.chains import random_chain, write_chain
from tests.support.mailbox import Mailbox
from tests.support.processes import wait_for


def test_a_scheduled_job_runs_its_count_and_notifies(served):
    (served.path / "ticks.py").write_text("def tick():\n    raise OSError('no paper')\n")
    with Mailbox() as mailbox:
        mailbox.answer = lambda *_: 503 if mailbox.tries == 1 else 200
        served.settings(f"""
            [jobs.tick]
            kind = "python"
            call = "ticks:tick"
            max_attempts = 1
            schedule = {{ every_min = 0.02, end_after = 2 }}
            notify = {{ to = ["{mailbox.url}/s3cret"] }}
        """)
        wait_for(lambda: sum("no paper" in message["message"] for message in mailbox.messages) == 2)
    listed = served.json("schedules")
    assert listed["service_up"]
    assert [(each["job"], each["next"], each["runs_left"]) for each in listed["schedules"]] == [("tick", [], 0)]
    log = served.path / ".replen" / "service.log"
    wait_for(lambda: "answered with status 503" in log.read_text())
    assert "s3cret" not in log.read_text()


def test_results_are_attached_unless_the_address_refuses_them(served):
    tables, settings, today = random_chain(1)
    write_chain(served.path, tables, settings)
    with Mailbox() as mailbox:
        mailbox.answer = lambda path, message: 413 if path == "/small" and message["attachments"] else 200
        notify = (
            f'to = ["{mailbox.url}/large", "{mailbox.url}/small"], attach = ["item_quantities", "out_of_stock.xlsx"]'
        )
        served.settings(f"{(served.path / 'replen.toml').read_text()}jobs.nightly.notify = {{ {notify} }}")
        served.replen("run", "--allow-shrink", "--work-date", today)
        large, small = wait_for(lambda: len(mailbox.messages) == 2 and mailbox.messages)
    assert large["files"]["item_quantities.csv"].decode().splitlines() == (
        served.replen("export", "item_quantities").stdout.splitlines()
    )
    sheet = openpyxl.load_workbook(io.BytesIO(large["files"]["out_of_stock.xlsx"])).active
    assert sheet.max_row == len(served.replen("export", "out_of_stock").stdout.splitlines())
    assert not small["files"] and "did not take the attachments" in small["message"]


def test_schedules_are_listed_before_anything_has_run(folder):
    folder.settings('time_zone = "UTC"\njobs.nightly.schedule = { cron = "0 2 * * *", start = 2190-01-01 }')
    shown = folder.replen("schedules").stdout
    assert "2190-01-01 02:00, 2190-01-02 02:00" in shown and "The service is down" in shown
    assert not folder.store.exists()
