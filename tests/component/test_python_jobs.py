"""What a Python job does again after it was interrupted, and how it takes a damaged store."""

import time

import pytest

from replen_actors.jobs.user_code import CallFunction
from tests.support import in_process
from tests.support.small_store import night, write_input

JOB = 'jobs.mine = { kind = "python", call = "%s", linked_jobs = 1, chunk_rows = 1, max_attempts = 1 }'


@pytest.mark.parametrize(("hours_later", "calls"), [(1, 5), (23, 8), (72, 8)])
def test_an_interrupted_job_carries_on_soon_after_but_does_all_items_on_a_later_night(
    tmp_path, monkeypatch, hours_later, calls
):
    monkeypatch.setattr("replen_actors.engine.runner.REPORT_SEC", 0)  # each finished chunk is recorded at once
    write_input(tmp_path, JOB % "builtins:len")
    called = []

    def count(task, most=8):
        if isinstance(task, CallFunction):
            if len(called) == most:
                raise in_process.MasterDied
            called.extend(task.items)

    assert in_process.run(tmp_path, "mine", before=lambda task: count(task, most=4))["cause"] == "interrupted"
    called.clear()
    run = in_process.run(tmp_path, "mine", before=count, clock=lambda: time.time() + hours_later * 3600)
    assert (run["status"], len(set(called))) == ("finished", calls)


def test_a_function_that_meets_damage_fails_and_is_not_called_again(tmp_path):
    write_input(tmp_path, JOB % "reads_proposals:read")
    (tmp_path / "reads_proposals.py").write_text("import replen_actors\ndef read(_): replen_actors.read('proposals')")
    night(tmp_path)
    (file := next((tmp_path / "store/proposals").glob("*.parquet"))).unlink()
    tasks = []
    assert f"{file} is missing" in in_process.run(tmp_path, "mine", before=tasks.append)["error"]
    assert len(tasks) == 1
