"""The log tells an operator what a subjob moved, and why it waited or failed."""

import sqlite3
import threading
from contextlib import closing

import pytest

from replen_actors.replication.tasks import Move
from tests.support import in_process
from tests.support.erp import LEDGER, Erp
from tests.support.servers import free_port


@pytest.fixture
def pull(tmp_path, caplog):
    """Runs a subjob that copies a ledger of one entry, and returns what that run logged."""
    caplog.set_level("INFO", "replen_actors")
    Erp(f"sqlite:///{tmp_path}/erp.db").post(7)

    def run(source="sqlite:///erp.db", to="'item_ledger_entries'", **options):
        (tmp_path / "replen.toml").write_text(f"""
            connections.erp.url = '{source}'
            connections.shop.url = 'sqlite:///shop.db'
            jobs.pull = {{ kind = 'replicate', subjobs = ['one'], max_attempts = 2 }}
            [subjobs.one]
            from = {{ connection = 'erp', table = '{LEDGER}' }}
            to = {to}
            counter = 'Entry No_'""")
        caplog.clear()
        in_process.run(tmp_path, "pull", **options)
        return caplog.text

    return run


def test_it_says_what_was_moved_and_published(pull):
    log = pull()
    assert "Subjob one has finished: read 1, added 1, updated 0, deleted 0, counter 7" in log
    assert "Publication 1 has these rows: {'item_ledger_entries': 1}" in log
    assert "Subjob one starts at counter 7; the source is at 7" in pull()
    assert "Subjob one reconciles, as it was asked to" in pull(reconcile=True)


def test_it_says_that_the_target_was_locked(pull, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", check_same_thread=False)) as other:

        def lock_for_a_while(task):
            if isinstance(task, Move):
                other.execute("BEGIN IMMEDIATE")
                threading.Timer(1.5, other.rollback).start()

        log = pull(to="{ connection = 'shop', table = 'ledger' }", before=lock_for_a_while)
    assert "s to connect to its target and lock it" in log


def test_it_says_why_it_failed_but_not_the_connection_string(pull):
    log = pull(f"postgresql://reader:hunter2@127.0.0.1:{free_port()}/erp")
    assert "Subjob one cannot reach its source" in log
    assert "Subjob one: connection erp cannot be used" in log
    assert "hunter2" not in log and "postgresql://" not in log
