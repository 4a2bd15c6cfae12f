"""The outbox on both databases, sent by Apprise to an HTTP server on loopback."""

import logging
import threading

import pytest
import sqlalchemy as sa

from replen_actors.base.channels import refuse_bad_address
from replen_actors.errors import InputError
from replen_actors.exports.formats import WRITERS
from replen_actors.notifications.recipients import address_problems
from replen_actors.notifications.sending import send_due, send_for_run
from replen_actors.queue import manager
from replen_actors.settings.jobs import RunOptions
from replen_actors.settings.notify import FORMATS
from replen_actors.state import outbox
from replen_actors.state.database import query_on
from replen_actors.state.lease import end_run
from replen_actors.state.outcome import Outcome
from replen_actors.state.run_reader import notification_warnings
from replen_actors.state.schema import notifications, runs, users
from tests.support.folders import with_text
from tests.support.mailbox import Mailbox
from tests.support.processes import wait_for

NOW = 1_700_000_000


class Office:
    def __init__(self, database, path, mailbox, caplog):
        self.database, self.path, self.mailbox, self.caplog = database, path, mailbox, caplog
        self.settings("")

    @property
    def log(self):
        return [each.message for each in self.caplog.records if each.name.startswith("replen_actors.notifications")]

    def settings(self, text):
        self.folder = with_text(self.path, text.replace("URL", self.mailbox.url))

    def end(self, status, error=None, own=(), user=None, **columns):
        options = RunOptions(notify=[self.mailbox.url + path for path in own])
        run_id = manager.enqueue(self.database, self.folder, "nightly", options, NOW, queued_by=user)
        with self.database.write() as connection:
            connection.execute(runs.update().where(runs.c.id == run_id), {"started_at": NOW - 2, **columns})
            end_run(connection, run_id, Outcome(status, error), NOW)
        return run_id

    def send(self, seconds=0):
        for thread in send_due(self.database, self.folder, NOW + seconds):
            thread.join()

    def rows(self):
        with self.database.read() as connection:
            return connection.execute(sa.select(notifications)).all()

    def warnings(self, run_id):
        with self.database.read() as connection:
            return notification_warnings(query_on(connection), run_id)


@pytest.fixture
def office(database, tmp_path, caplog):
    with Mailbox() as mailbox:
        yield Office(database, tmp_path, mailbox, caplog)


def test_a_job_tells_of_the_endings_it_names(office):
    office.settings('jobs.nightly.notify = { to = "URL/job" }')
    office.end("finished")
    counts = {"read": 1200, "added": 7, "updated": 0, "deleted": 0, "counter": None}
    run_id = office.end("error", "No <ledger>.", report={"summary": {"subjobs": {"stock": counts}, "dry_run": False}})
    office.send()
    office.send(9999)
    (message,) = office.mailbox.messages
    assert (message["title"], message["type"]) == ("Replen: nightly failed", "failure")
    expected = {
        "Job: nightly",
        "Status: error",
        "Error: No <ledger>.",
        "Duration: 2.0 s",
        "Subjob stock: read 1,200, added 7, updated 0, deleted 0",
        f"Run: {run_id}",
    }
    assert expected <= set(message["message"].splitlines())
    assert office.rows() == []


def test_users_and_a_runs_own_addresses_hear_every_ending_once(office, monkeypatch):
    monkeypatch.setenv("ANNS_ADDRESS", f"{office.mailbox.url}/ann")
    with office.database.write() as connection:
        ann = {"name": "ann", "description": "", "client_id": "1", "secret_sha256": "", "notify": "${ANNS_ADDRESS}"}
        connection.execute(users.insert(), ann)
    office.settings('users.bob.notify = "URL/bob"\njobs.nightly.notify = { on = "finished", to = ["URL/both"] }')
    office.end("finished", user="ann", own=["/both", "/own"])
    office.end("cancelled", user="bob")
    office.send()
    assert office.mailbox.paths() == ["/ann", "/bob", "/both", "/own"]


def test_an_overrun_is_told_whatever_the_endings(office):
    office.settings('jobs.nightly.notify = { on = [], to = ["URL"] }')
    run_id = manager.enqueue(office.database, office.folder, "nightly", RunOptions(), NOW)
    with office.database.write() as connection:
        outbox.add(connection, run_id, "overrun", NOW)
    office.send()
    assert office.mailbox.messages[0]["title"] == "Replen: nightly has not started at its next scheduled time"


def test_a_failure_waits_and_goes_to_the_corrected_address(office):
    office.settings('jobs.nightly.notify.to = ["URL/wrong", "URL/good"]')
    office.mailbox.answer = lambda path, _: 404 if path == "/wrong" else 200
    run_id = office.end("error")
    office.send()
    office.send()
    assert office.mailbox.tries == 2
    said = "The notification to address 1 of job nightly failed: json:// answered with status 404."
    assert office.warnings(run_id) == [f"{said} It will be tried again."]
    assert office.log == [f"Run {run_id}, attempt 1 of 11: {said}"]
    office.settings('jobs.nightly.notify.to = ["URL/right", "URL/good"]')
    office.send(600)
    assert (office.mailbox.paths(), office.warnings(run_id)) == (["/good", "/right"], [])


def test_it_gives_up_and_no_secret_shows(office, caplog, capfd, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    caplog.set_level(logging.DEBUG)
    office.settings('jobs.nightly.notify.to = ["URL/s3cret", "URL?method=s3cret"]')
    office.mailbox.answer = lambda *_: 500
    run_id = office.end("error", own=["/s3cret?own"])
    for day in range(13):
        office.send(day * 86_400)
    warnings = office.warnings(run_id)
    assert office.mailbox.tries == 22
    assert [warning.endswith("Given up after 11 attempts.") for warning in warnings] == [True] * 3
    assert "s3cret" not in f"{warnings} {office.log} {office.rows()} {capfd.readouterr()}".lower()


def test_a_slow_address_holds_up_no_other(office):
    office.settings('jobs.nightly.notify.to = ["URL/slow?rto=60", "URL/quick"]')
    go_on = threading.Event()
    office.mailbox.answer = lambda path, _: 200 if path == "/quick" or go_on.wait(60) else 500

    def send_until(condition):
        wait_for(lambda: [send_due(office.database, office.folder, NOW)] and condition())

    office.end("error")
    send_until(lambda: office.mailbox.paths() == ["/quick"])
    office.end("error")
    send_until(lambda: office.mailbox.paths() == ["/quick", "/quick"])
    go_on.set()
    send_until(lambda: not office.rows())
    assert office.mailbox.paths() == ["/quick", "/quick", "/slow", "/slow"]


def test_one_sender_takes_an_attempt_and_a_dead_ones_is_taken_again(office):
    office.mailbox.answer = lambda *_: 200 if office.mailbox.tries > 1 else 503
    office.end("finished", own=["/own"])
    office.send()
    (row,) = office.rows()
    with office.database.write() as connection:
        assert [outbox.claim(connection, row, NOW + 900) for _ in range(2)] == [True, False]
    office.send(899)
    assert office.mailbox.paths() == []
    office.send(900)
    assert office.mailbox.paths() == ["/own"]


def test_a_command_retries_and_warns_for_its_steps_too(office, monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_SEC", (0, 0, 60))
    office.mailbox.answer = lambda path, _: 200 if path == "/journal" else 503
    journal = office.end("finished", own=["/journal"])
    office.end("finished", own=["/step"], journal_id=journal)
    (warning,) = send_for_run(office.database, office.folder, journal)
    assert "status 503" in warning
    assert (office.mailbox.tries, office.mailbox.paths()) == (4, ["/journal"])


def test_a_table_that_cannot_be_attached_does_not_stop_the_message(office):
    office.settings('jobs.nightly.notify = { to = "URL", attach = "out_of_stock" }')
    office.end("finished")
    office.send()
    assert "out_of_stock.csv is not attached: " in office.mailbox.messages[0]["message"]


@pytest.mark.parametrize(
    ("notify", "message"),
    [
        ('"json://s3cret"', "notify: expected a table"),
        ('{ to = "s3cret@example.com" }', "notify.to.0: expected an Apprise URL"),
        ('{ on = ["failed"] }', "notify.on.0: Input should be 'finished'"),
        ('{ attach = "item_quantity" }', "Did you mean 'item_quantities'"),
        ('{ attach = "out_of_stock.xls" }', "Did you mean 'xlsx'"),
    ],
)
def test_bad_settings_are_refused(tmp_path, notify, message):
    with pytest.raises(InputError, match=message) as refused:
        with_text(tmp_path, f"jobs.nightly.notify = {notify}")
    assert "s3cret" not in str(refused.value)


def test_addresses_are_checked_without_sending(tmp_path):
    folder = with_text(tmp_path, 'jobs.nightly.notify.to = ["json://127.0.0.1:9", "nosuch://s3cret"]')
    (problem,) = address_problems(folder.settings)
    assert problem.startswith("jobs.nightly.notify.to.1: Apprise cannot use this nosuch:// address")
    refuse_bad_address("${READ_LATER}")
    for url in ("", "s3cret", "json://", "json://["):
        with pytest.raises(InputError, match=r"^--notify: (expected|Apprise)"):
            refuse_bad_address(url)


def test_every_export_format_can_be_attached():
    assert {f".{ending}" for ending in FORMATS} == set(WRITERS)
