"""Faults that the service survives: linked jobs and masters that die, freeze or hang."""

import json
import signal
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pytest

from replen_actors.state.records import is_over
from tests.support import faults
from tests.support.faults import (
    LAST_NIGHT,
    TONIGHT,
    configure,
    is_at_last_chunk,
    last_chunk_hanging,
    start,
    tables,
    watch,
)
from tests.support.processes import Folder, wait_for

SILENCE_SEC = 2


@dataclass
class Night:
    """A folder that has last night's results, and what tonight's must be."""

    folder: Folder
    last_good: dict
    undisturbed: dict

    def held(self, run_id):
        """The run once only its last chunk is left, and the process that hangs in that."""
        run = watch(self.folder, run_id, lambda run: is_at_last_chunk(run) and busy(run))
        return run, psutil.Process(busy(run)[0]["pid"])

    def finishes(self, run_id):
        run = watch(self.folder, run_id, is_over)
        assert run["status"] == "finished", run
        assert tables(self.folder) == self.undisturbed
        return run

    def recovers(self):
        assert tables(self.folder) == self.last_good
        configure(self.folder)
        return self.finishes(start(self.folder))


def busy(run):
    return [each for each in run["linked_jobs"] if each["status"] == "running"]


def troubles(run):
    return [(each["status"], each["message"]) for each in run["attempt_log"] if each["status"] != "finished"]


def wake(process):
    with suppress(psutil.NoSuchProcess):
        process.resume()


@pytest.fixture
def night(served):
    faults.write_input(served)
    configure(served)
    faults.run_to_end(served, TONIGHT)
    undisturbed = tables(served)
    faults.go_back_to_last_night(served)
    last_good = tables(served)
    assert all(last_good[name] != undisturbed[name] for name in faults.RESULTS)
    return Night(served, last_good, undisturbed)


@pytest.mark.parametrize("launch", ["tier", "session"])
def test_a_killed_linked_job_is_replaced(night, launch):
    configure(night.folder, launch=launch, linked_jobs=1)
    with last_chunk_hanging(night.folder):
        _, process = night.held(run_id := start(night.folder))
    process.kill()
    run = night.finishes(run_id)
    assert troubles(run) == [("error", "its process died, or its node was lost")]
    assert run["linked_jobs"][0]["attempts"] == 2


def test_a_frozen_linked_job_is_replaced_and_ended(night):
    configure(night.folder, heartbeat_timeout_sec=SILENCE_SEC)
    with last_chunk_hanging(night.folder):
        _, process = night.held(run_id := start(night.folder))
        process.suspend()
    assert ("timed_out", "it sent no heartbeat for 2 s") in troubles(night.finishes(run_id))
    wait_for(lambda: not faults.is_alive(process))


def test_a_linked_job_that_wakes_after_it_was_replaced_adds_nothing(night):
    configure(night.folder, heartbeat_timeout_sec=SILENCE_SEC)
    with last_chunk_hanging(night.folder):
        _, process = night.held(run_id := start(night.folder))
        process.suspend()
    watch(night.folder, run_id, troubles)
    wake(process)  # it opens the file anew, and so can finish the chunk that was taken from it
    run = night.finishes(run_id)
    assert sum(each["items_done"] for each in run["linked_jobs"]) == 24
    wait_for(lambda: not faults.is_alive(process))
    assert tables(night.folder) == night.undisturbed


def test_a_linked_job_that_hangs_while_its_heartbeat_goes_on_is_replaced(night):
    configure(night.folder, stall_timeout_min=0.05, heartbeat_timeout_sec=SILENCE_SEC)
    with last_chunk_hanging(night.folder):
        night.held(run_id := start(night.folder))
    assert ("timed_out", "it made no progress for 0.05 min") in troubles(night.finishes(run_id))


def test_a_linked_job_past_its_timeout_fails_the_run_once_its_attempts_are_used(night):
    configure(night.folder, linked_jobs=[{"id": "ONLY", "timeout_min": 0.02}], max_attempts=2)
    with last_chunk_hanging(night.folder):
        run = night.folder.json("run", "--work-date", TONIGHT, status=1)
    assert run["status"] == "timed_out"
    assert run["error"] == "Linked job ONLY gave up after 2 attempts: it passed its timeout_min of 0.02"
    night.recovers()


def test_a_run_past_its_timeout_ends(night):
    configure(night.folder, timeout_min=0.02)
    with last_chunk_hanging(night.folder):
        run = night.folder.json("run", "--work-date", TONIGHT, status=1)
    assert (run["status"], run["error"]) == ("timed_out", "The run passed its timeout_min of 0.02.")
    night.recovers()


def test_cancel_ends_the_work_and_the_next_run_carries_on(night):
    with last_chunk_hanging(night.folder):
        run, process = night.held(run_id := start(night.folder))
        assert night.folder.json("cancel", run_id)["status"] == "cancelled"
    wait_for(lambda: not faults.is_alive(process))
    assert night.recovers()["resumed_chunks"] == run["stage"]["chunks_done"]


def test_sigterm_to_the_waiting_command_cancels(night):
    with last_chunk_hanging(night.folder), night.folder.start("run", "--work-date", TONIGHT, "--json") as command:
        next(line for line in command.stderr if "calculating" in line)
        command.send_signal(signal.SIGTERM)
        output, _ = command.communicate()
    assert (command.returncode, json.loads(output)["status"]) == (1, "cancelled")
    night.recovers()


def test_a_killed_master_is_taken_over(night):
    with last_chunk_hanging(night.folder):
        before, hung = night.held(run_id := start(night.folder))
    wait_for(lambda: faults.recorded_chunks(night.folder, run_id))
    psutil.Process(before["master"]["pid"]).kill()
    run = night.finishes(run_id)
    assert run["takeovers"] == ["The master died"]
    assert run["resumed_chunks"] > 0
    wait_for(lambda: not faults.is_alive(hung))


def test_a_master_that_wakes_after_a_takeover_changes_nothing(night):
    configure(night.folder, heartbeat_timeout_sec=SILENCE_SEC)
    with last_chunk_hanging(night.folder):
        before, _ = night.held(run_id := start(night.folder))
        (master := psutil.Process(before["master"]["pid"])).suspend()
    watch(night.folder, run_id, lambda run: run["takeovers"])
    wake(master)
    run = night.finishes(run_id)
    assert run["takeovers"][0] == "The master fell silent"
    assert run["master"]["pid"] != master.pid
    wait_for(lambda: not faults.is_alive(master))
    assert night.finishes(run_id) == run


def test_export_gives_an_earlier_night(night):
    earlier = faults.run_to_end(night.folder, LAST_NIGHT)["run_id"]
    then = night.folder.replen("export", "item_quantities").stdout
    night.finishes(start(night.folder))
    assert night.folder.replen("export", "item_quantities", "--run", earlier).stdout == then
    assert night.folder.replen("export", "item_quantities").stdout != then


def test_clean_up_spares_an_export_and_removes_the_rest(served):
    def stored():
        return set((served.store / "item_quantities").glob("*.parquet"))

    faults.write_input(served, locations=200)
    configure(served, keep_days=0)
    faults.go_back_to_last_night(served)
    whole = served.replen("export", "item_quantities").stdout
    assert len(whole) > 4 * 65_536  # more than a pipe holds, so the export below has files left to open
    with served.start("export", "item_quantities") as export:
        header, before = export.stdout.readline(), stored()
        unread = faults.run_to_end(served)["run_id"]
        superseded = stored() - before
        (stray := served.store / "item_quantities" / f"part-{'0' * 32}.parquet").write_text("half a file")
        faults.run_to_end(served)
        assert superseded
        assert stored().isdisjoint({stray, *superseded})
        assert header + export.stdout.read() == whole
    assert export.returncode == 0
    assert "past keep_days" in served.replen("export", "item_quantities", "--run", unread, status=2).stderr
