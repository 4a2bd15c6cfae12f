"""Leave the service running for many nights, and show whether what it holds levels off.

python -m tests.benchmarks.nights [--nights 500]

Each night pulls a day's entries, calculates, pushes, serves activities and is looked at. Then every time in the state
database is moved back a day, so that `keep_days` takes effect.
"""

import argparse
import random
import tempfile
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import psutil
import sqlalchemy as sa

from replen_actors.settings.folder import Folder as Settings
from replen_actors.state.database import Database
from tests.support.erp import LEDGER, Erp
from tests.support.processes import Folder

ENTRIES_PER_NIGHT = 300
SETTINGS = """
defaults.stock_cover_days = 7
connections.erp.url = "sqlite:///erp.db"
connections.out.url = "results"
activities.echo.call = "builtins:str"
jobs.night = { kind = "journal", jobs = ["pull", "nightly", "push"] }
jobs.pull = { kind = "replicate", subjobs = ["ledger"] }
jobs.push = { kind = "replicate", subjobs = ["orders"] }
subjobs.orders = { from = "proposals", to = { connection = "out", table = "orders" }, may_be_empty = true }

[subjobs.ledger]
from = { connection = "erp", table = "Item Ledger Entry" }
to = "item_ledger_entries"
counter = "Entry No_"
"""


def age_by_a_day(database):
    with database.write() as connection:
        tables = sa.MetaData()
        tables.reflect(connection)
        for table in tables.sorted_tables:
            times = [column for column in table.c if column.name.endswith(("_at", "_until"))]
            if times and table.name not in ("queue", "activities"):
                connection.execute(table.update().values({column: column - 86_400 for column in times}))


def measure(folder):
    memory, files, actors = {}, 0, 0
    for process in folder.processes():
        with suppress(psutil.NoSuchProcess):
            name = Path(" ".join(process.cmdline()[:3]).split()[0]).name.partition(".")[0]
            memory[name] = memory.get(name, 0) + process.memory_full_info().uss
            files, actors = files + process.num_fds(), actors + name.startswith("ray::")
    stored = {file: file.stat().st_size for file in folder.store.rglob("*") if file.is_file()}
    state = sum(size for file, size in stored.items() if file.name == "state.db")
    tables = sum(size for file, size in stored.items() if not file.name.startswith("state.db"))
    largest = ", ".join(f"{name} {size >> 20}" for name, size in sorted(memory.items()) if size > 40 << 20)
    return (
        f"{sum(memory.values()) >> 20} MiB ({largest}), {files} open files, {actors} actors; "
        f"store {tables / 2**20:.1f} MiB in {len(stored)} files; state database {state / 2**20:.2f} MiB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=500)
    nights, chance = parser.parse_args().nights, random.Random(1)
    with tempfile.TemporaryDirectory() as scratch, Folder(Path(scratch) / "chain") as folder:
        erp = Erp(f"sqlite:///{folder.path}/erp.db")
        folder.settings(SETTINGS)
        folder.up()
        api, database = folder.sign_in()[1], Database(Settings.open(folder.path).database_url)
        for night in range(1, nights + 1):
            day = date(2025, 1, 1) + timedelta(night)

            def entry(number, day=day):
                sku = {"item_no": f"I{chance.randrange(200)}", "location_code": f"S{chance.randrange(5)}"}
                kind, quantity = ("Sale", -1) if chance.random() < 0.9 else ("Purchase", 12)
                return sku | {"entry_no": number, "posting_date": day, "entry_type": kind, "quantity": quantity}

            erp.add(LEDGER, *map(entry, range(night * ENTRIES_PER_NIGHT, (night + 1) * ENTRIES_PER_NIGHT)))
            queued = api.post("/api/v1/jobs/night/runs", json={"work_date": str(day)}).raise_for_status()
            run = api.get(queued.headers["Location"], params={"wait": 30}).json()
            assert run["status"] == "finished", run
            activities = [{"kind": "recalculate", "payload": {"items": "I7"}}, *[{"kind": "echo", "payload": 1}] * 20]
            api.post("/api/v1/activities", json=activities).raise_for_status()
            api.get("/api/v1/tables/proposals").raise_for_status()
            age_by_a_day(database)
            if night % max(nights // 10, 1) == 0:
                print(f"night {night}: {run['seconds']:.2f} s; {measure(folder)}", flush=True)


if __name__ == "__main__":
    main()
