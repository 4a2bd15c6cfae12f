"""Time each feature through each interface that offers it, on a tiny ledger and on a large one.

python -m tests.benchmarks.interfaces [--data FOLDER]
"""

import argparse
import subprocess
import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median

import replen_actors
from tests.benchmarks.__main__ import Bench, timed
from tests.benchmarks.ledgers import Shape
from tests.benchmarks.pages import ITEM, SETTINGS, write_parameters
from tests.support.processes import REPLEN, Folder
from tests.support.servers import BIN

SHAPES = (Shape(items=60, stores=3, days=90, busyness=10), Shape(items=6_000, stores=130, days=450))
LOCATION = "L002"
COMMANDS = (
    "--help",
    "status",
    "history",
    "queue list",
    "schedules",
    "users list",
    "check",
    "run --work-date {day}",
    f"run --work-date {{day}} --items {ITEM}",
    f"explain {ITEM} {LOCATION}",
    f"export item_quantities --items {ITEM}",
    "export item_quantities --to {folder}/out.parquet",
    "export item_quantities --to {folder}/out.csv",
    "export item_quantities --to {folder}/out.jsonl",
    f"export proposals --locations {LOCATION} --to {{folder}}/out.xlsx",
    "export proposals --to {folder}/out.xlsx",
    "compare {folder}/out.csv",
)


def features(folder, api, day):
    def run_by_http():
        queued = api.post("/api/v1/jobs/nightly/runs", json={"work_date": str(day)}).raise_for_status()
        assert api.get(queued.headers["Location"], params={"wait": 30}).json()["status"] == "finished"

    def submit():
        command = [BIN / "ray", "job", "submit", "--address", folder.service["dashboard_url"], "--", REPLEN, "run"]
        env = folder.env | {"RAY_AUTH_MODE": "token"}
        subprocess.run([*command, "--dir", folder.path, f"--work-date={day}"], env=env, check=True, capture_output=True)

    def get(accept="application/json", **params):
        api.get("/api/v1/tables/item_quantities", params=params, headers={"Accept": accept}).raise_for_status()

    read = partial(replen_actors.read, "item_quantities", folder.path)
    ledger = folder.input / "item_ledger_entries"
    commands = {f"replen {each}": each.format(day=day, folder=folder.path).split() for each in COMMANDS}
    return {name: partial(folder.replen, *words) for name, words in commands.items()} | {
        "ray job submit: run": submit,
        "HTTP: run": run_by_http,
        "HTTP: one item": partial(get, items=ITEM),
        "HTTP: a page of JSON": get,
        "HTTP: a table as CSV": partial(get, "text/csv"),
        "HTTP: a table as Parquet": partial(get, "application/vnd.apache.parquet"),
        "Python: read one item": partial(read, items=ITEM),
        "Python: read a table": read,
        "Python: calculate from files": partial(replen_actors.calculate, item_ledger_entries=ledger, work_date=day),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that keeps the generated ledgers for next time")
    data = parser.parse_args().data
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as scratch, Folder(Path(scratch) / "chain") as folder:
            bench = Bench((data or Path(scratch)).resolve(), folder)
            history, nights = bench.files(shape)
            bench.ledger.mkdir()
            bench.add(history)
            write_parameters(folder.input, shape.items)
            folder.settings(SETTINGS)
            up, day = timed(folder.up)[0], nights[0][1] - timedelta(1)
            summary = bench.run(day)[1]["summary"]
            print(", ".join(f"{summary[name]:,} {name}" for name in ("skus", "entries", "proposals")))
            print(f"{up:7.2f} s  replen up")
            for name, call in features(folder, folder.sign_in()[1], day).items():
                print(f"{median(timed(call)[0] for _ in range(3)):7.2f} s  {name}", flush=True)


if __name__ == "__main__":
    main()
