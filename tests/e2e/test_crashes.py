"""Faults that need a folder of their own: the whole service killed, a full disk, and two commands at once."""

import json

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.support import faults
from tests.support.faults import RESULTS, TONIGHT, configure, hanging, kill_everything, tables, watch
from tests.support.processes import wait_for

pytestmark = pytest.mark.slow


def last_writer(folder, table):
    (latest,) = DeltaTable(folder.store / table).history(1)
    return latest["run_id"]


def test_the_service_killed_while_loading_calculating_and_committing(folder):
    faults.write_input(folder)
    configure(folder)
    folder.up()
    faults.run_to_end(folder, TONIGHT)
    everything = (*RESULTS, "item_ledger_entries")
    undisturbed = tables(folder, everything)
    faults.go_back_to_last_night(folder)
    last_good = tables(folder, everything)

    with hanging(folder.input / faults.LEDGER):
        run_id = faults.start(folder)
        watch(folder, run_id, lambda run: run["stage"] and run["stage"]["name"] == "loading")
        kill_everything(folder)
    assert tables(folder, everything) == last_good

    with faults.last_chunk_hanging(folder):
        folder.up()
        watch(folder, run_id, faults.is_at_last_chunk)
        wait_for(lambda: faults.recorded_chunks(folder, run_id))
        kill_everything(folder)
    assert tables(folder, everything) == last_good

    first, second = RESULTS
    log = folder.store / first / "_delta_log"
    next_commit = log / f"{DeltaTable(folder.store / first).version() + 1:020}.json"
    with hanging(folder.store / second / "_delta_log" / "_last_checkpoint"):
        folder.up()
        wait_for(next_commit.exists)
        watch(folder, run_id, lambda run: len(run["takeovers"]) == 2 and run["resumed_chunks"])
        kill_everything(folder)
    assert last_writer(folder, first) == run_id != last_writer(folder, second)
    assert tables(folder, everything) == last_good

    folder.replen("run", "--work-date", TONIGHT)
    assert tables(folder, everything) == tables(folder, everything, run_id) == undisturbed
    assert folder.json("status", run_id)["cause"] == "interrupted"
    for name in RESULTS:
        assert len(pq.read_table(DeltaTable(folder.store / name).file_uris())) == len(undisturbed[name])


def test_two_commands_at_once_take_turns(folder):
    faults.write_input(folder)
    configure(folder, linked_jobs=1)
    commands = [folder.start("run", "--work-date", TONIGHT, "--json") for _ in range(2)]
    outputs = [command.communicate() for command in commands]
    assert [command.returncode for command in commands] == [0, 0], outputs
    runs = [json.loads(output) for output, _ in outputs]
    assert sorted(len(run["summary"]["files_read"]) for run in runs) == [0, 2]
    one, other = (tables(folder, run_id=run["run_id"]) for run in runs)
    assert one == other == tables(folder)
    assert len(one["item_quantities"]) == 24 * 8
