"""What a master records, on both kinds of state database."""

import json
import time

import pytest

from replen_actors import InputError
from replen_actors.queue import manager
from replen_actors.queue.runs import list_runs
from replen_actors.state.database import DatabaseDown
from tests.support import in_process


@pytest.fixture
def folder(database, tmp_path):
    job = "[jobs.a]\nkind = 'python'\ncall = 'os:getcwd'\nmax_attempts = 1\nheartbeat_timeout_sec = 0"
    (tmp_path / "replen.toml").write_text(f"database = '{database.url}'\n{job}")
    return tmp_path


@pytest.mark.parametrize("kind", [ValueError, InputError])
def test_any_text_in_an_error_is_recorded(folder, kind):
    def fail(task):
        raise kind("a\0b\udcff")

    run = in_process.run(folder, "a", before=fail)
    assert run["status"] == "error" and run["error"].endswith(r"a\0b\udcff")
    assert json.dumps(run, ensure_ascii=False).encode()


def test_a_job_that_writes_no_store_tidies_the_history(folder, database):
    in_process.run(folder, "a"), in_process.run(folder, "a")
    assert len(list_runs(database, "a", 9, time.time())) == 2
    in_process.run(folder, "a", clock=lambda: time.time() + 15 * 86_400)
    assert len(list_runs(database, "a", 9, time.time())) == 1


def test_a_lease_ends_for_others_even_without_a_heartbeat_timeout(folder, database):
    def look(task):
        while not list_runs(database, "a", 1, time.time())[0]["stage"]:  # the first renewal
            time.sleep(0.01)
        assert manager.is_abandoned(manager.entries(database)[0], time.time() + 3600)

    assert in_process.run(folder, "a", before=look)["status"] == "finished"


def test_running_out_of_connections_is_an_outage(database, monkeypatch):
    monkeypatch.setattr(database._engine.pool, "_timeout", 0.01)

    def nest():
        with database.read():
            nest()

    with pytest.raises(DatabaseDown, match="connections are busy"):
        nest()


def test_the_log_tells_why_a_run_was_retried_resumed_and_failed(folder, caplog):
    settings = folder / "replen.toml"
    settings.write_text(settings.read_text().replace("max_attempts = 1", "max_attempts = 2"))
    errors = [in_process.MasterDied(), OSError("disk"), OSError("network")]

    def fail(task):
        raise errors.pop(0)

    with caplog.at_level("INFO", "replen_actors"):
        in_process.run(folder, "a", before=fail)
    assert {
        "Stage running: 0 of 1 chunks are already done",
        "Linked job a-1 started as process 0 on node here",
        "Linked job a-1, attempt 1: error: OSError: disk",
    } <= set(caplog.messages)
    assert "Its master died" in caplog.text and "gave up after 2 attempts: OSError: network" in caplog.text
