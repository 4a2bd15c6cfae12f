"""What a release stored opens, whole, in this one, and the nights go on."""

import json
import shutil
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import replen_actors
from replen_actors.auth import users
from replen_actors.exports.published import open_table
from replen_actors.jobs.activities.views import get_activity
from replen_actors.queue import entries, schedules
from replen_actors.queue.runs import get_run
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from tests.support import in_process
from tests.support.erp import LEDGER, Erp


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_release_s_folder_opens_and_runs_on(release, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "support/stored" / f"{release}.zip", tmp_path)
    facts, folder = json.loads((tmp_path / "facts.json").read_text()), Folder.open(tmp_path)
    database, user = Database(folder.database_url), facts["user"]
    for name, rows in facts["tables"].items():
        found = json.loads(json.dumps(open_table(folder, name, "", "", None).read_all().to_pylist(), default=str))
        assert rows and [{column: row[column] for column in rows[0]} for row in found] == rows
    assert [step["status"] for step in get_run(database, facts["run_id"], time.time())["steps"]] == ["finished"] * 3
    assert users.find_user(database, user["client_id"], user["client_secret"]) == "planner"
    assert [entry["run_id"] for entry in entries.list_entries(database)] == [facts["queued"]]
    assert get_activity(database, facts["activities"][0])["status"] == "ready"
    assert schedules.upcoming(database, folder, time.time())[0]["next"][0].startswith("2199-01-01")
    assert replen_actors.explain("0070", "S1", dir=tmp_path)

    erp = Erp(f"sqlite:///{tmp_path}/erp.db")
    erp.add_field(LEDGER, "Drop Shipment")
    erp.post(3, 6)  # one in a gap, and one past the counter
    run = in_process.run(tmp_path, "night", work_date="2026-09-19")
    assert (run["status"], run["summary"]["subjobs"]["ledger"]["added"]) == ("finished", 2)
    assert list(replen_actors.read("proposals", tmp_path)["quantity"]) == [9, 14]
    assert len(pq.read_table(DeltaTable(tmp_path / "store/item_ledger_entries").file_uris())) == 6
