"""Write this version's folder, with something in every place that outlasts a process."""

import json
import shutil
import tempfile
import time
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from replen_actors.auth.users import add_user
from replen_actors.exports.published import open_table
from replen_actors.jobs.activities import intake
from replen_actors.queue import manager, schedules
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.database import Database
from tests.support import in_process
from tests.support.erp import Erp

SETTINGS = """
keep_days = 36500
defaults = { stock_cover_days = 7, calculation_type = "manual_estimate", manual_daily_sales = 2 }
connections.erp.url = "sqlite:///erp.db"
connections.out.url = "results"
activities.echo.call = "builtins:str"
jobs.night = { kind = "journal", jobs = ["pull", "nightly", "push"], schedule = { start = 2199-01-01 } }
jobs.pull = { kind = "replicate", subjobs = ["ledger"] }
jobs.push = { kind = "replicate", subjobs = ["orders"] }
subjobs.orders = { from = "proposals", to = { connection = "out", table = "orders" } }

[subjobs.ledger]
from = { connection = "erp", table = "Item Ledger Entry" }
to = "item_ledger_entries"
counter = "Entry No_"
"""


def write(path):
    (path / "input").mkdir()
    (path / "input/items.csv").write_text("item_no,vendor_no,unit_cost\n0070,V1,2.5\n")
    (path / "replen.toml").write_text(SETTINGS)
    erp = Erp(f"sqlite:///{path}/erp.db")
    erp.post(1, 2, 4)
    erp.post(5, location_code="S2", entry_type="Sale", quantity=-1)
    run = in_process.run(path, "night", work_date="2026-09-18")
    folder, now = Folder.open(path), time.time()
    database = Database(folder.database_url)
    tables = ("item_ledger_entries", "items", "item_quantities", "out_of_stock", "proposals")
    facts = {
        "run_id": run["run_id"],
        "user": add_user(database, "planner", ""),
        "queued": manager.enqueue(database, folder, "night", RunOptions(start_at=datetime(2199, 1, 1)), now),
        "activities": intake.add(database, folder.settings.activities, [intake.NewActivity(kind="echo")], now),
        "tables": {name: open_table(folder, name, "", "", None).read_all().to_pylist() for name in tables},
    }
    schedules.queue_due(database, folder, now)
    database.close()
    (path / "facts.json").write_text(json.dumps(facts, indent=1, default=str))


with tempfile.TemporaryDirectory(prefix="chain") as scratch:
    write(Path(scratch))
    shutil.make_archive(str(Path(__file__).with_name(version("replen"))), "zip", scratch)
