"""A chain whose runs can be held at a chosen point, and the means to disturb and check them."""

import os
import random
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress
from datetime import date, timedelta

import psutil
from deltalake import DeltaTable

from cluster.client import Client
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder as Settings
from replen_actors.state.records import is_over
from tests.support.chains import BY_AVERAGE, to_toml
from tests.support.processes import wait_for

LAST_NIGHT, TONIGHT = "2026-03-01", "2026-03-20"
RESULTS = ("out_of_stock", "item_quantities")
LEDGER = "item_ledger_entries.csv"


def write_input(folder, items=24, locations=8):
    """Shelves that fill and empty, and one unposted sale, which only the last item's chunk reads."""
    dice, lines = random.Random(1), ["item_no,location_code,posting_date,entry_type,quantity"]
    for item in range(items):
        for location in range(locations):
            days = sorted(dice.sample(range(60), 8))
            for n, day in enumerate(days):
                movement = "Sale,-3" if n % 2 else "Purchase,3"
                lines.append(f"I{item:04},S{location},{date.fromisoformat(TONIGHT) - timedelta(60 - day)},{movement}")
    (folder.input / LEDGER).write_text("\n".join(lines) + "\n")
    (folder.input / "unposted_sales.csv").write_text(f"item_no,location_code,quantity\nI{items - 1:04},S0,1\n")


def configure(folder, keep_days=14, **nightly):
    """Each item is a chunk of its own. With the average, only the stage `calculating` reads the file that hangs."""
    job = {"chunk_rows": 1, "linked_jobs": 2, "check_interval_sec": 0.2} | nightly
    folder.settings(f"keep_days = {keep_days}\ndefaults = {to_toml(BY_AVERAGE)}\njobs.nightly = {to_toml(job)}\n")


def tables(folder, names=RESULTS, run_id=None):
    opened = Settings.open(folder.path)
    return {name: open_table(opened, name, "", "", run_id).read_all() for name in names}


def start(folder, work_date=TONIGHT):
    return Client.of(folder.path).start("nightly", {"work_date": work_date, "allow_shrink": True})["run_id"]


def watch(folder, run_id, condition):
    """The run, once it meets the condition. Only `is_over` may wait for its end."""

    def look():
        run = Client.of(folder.path).get(run_id)
        if condition(run):
            return run
        assert not is_over(run), run
        return None

    return wait_for(look)


def run_to_end(folder, work_date=TONIGHT):
    run = watch(folder, start(folder, work_date), is_over)
    assert run["status"] == "finished", run
    return run


def go_back_to_last_night(folder):
    """Publish last night from the whole ledger. An earlier date becomes current only if the ledger goes back too."""
    header, *rows = (ledger := folder.input / LEDGER).read_text().splitlines(keepends=True)
    for kept in ([row for row in rows if row.split(",")[2] <= LAST_NIGHT], rows):
        ledger.write_text("".join([header, *kept]))
        run = run_to_end(folder, LAST_NIGHT)
    return run


@contextmanager
def hanging(path):
    """Whatever opens the file meanwhile hangs, as on a share that has stopped answering."""
    aside = path.with_name(f".{path.name}.aside")
    with suppress(FileNotFoundError):
        path.rename(aside)
    os.mkfifo(path)
    try:
        yield
    finally:
        aside.replace(path) if aside.exists() else path.unlink()


def last_chunk_hanging(folder):
    (file,) = _files(folder, "unposted_sales")
    return hanging(folder.store / "unposted_sales" / file)


def _files(folder, table):
    return [os.path.basename(uri) for uri in DeltaTable(folder.store / table).file_uris()]


def is_at_last_chunk(run):
    stage = run["stage"]
    return bool(stage) and stage["name"] == "calculating" and stage["chunks_done"] == stage["chunks"] - 1


def recorded_chunks(folder, run_id):
    """How many finished chunks a new master would find. They are written a moment after they show as done."""
    with closing(sqlite3.connect(folder.store / "state.db", timeout=30)) as connection:
        return connection.execute("SELECT count(*) FROM chunks WHERE run_id = ?", (run_id,)).fetchone()[0]


def kill_everything(folder):
    """As a power cut would: all are stopped first, so that none sees another die."""
    while processes := folder.processes():
        homes = {process.info["environ"].get("HOME", "") for process in processes}
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        wait_for(lambda killed=processes: not any(map(is_alive, killed)))
        for scratch in homes - {folder.env["HOME"]}:
            if scratch.startswith("/tmp/replen-"):
                shutil.rmtree(scratch, ignore_errors=True)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
