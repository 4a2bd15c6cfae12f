"""Time Replen beside its peer, and check that both give the same tables.

python -m tests.benchmarks [CASE ...] [--data FOLDER]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median

import polars as pl
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq

import replen_actors
from tests.benchmarks import peer
from tests.benchmarks.ledgers import LAST_DAY, Shape, write_ledger, write_optional_tables, write_supply_tables
from tests.support.processes import Folder

SEED_DAY = LAST_DAY - timedelta(3650)
MAIN = Shape()
SHAPES = {
    "main": MAIN,
    "500-stores": Shape(items=2_000, stores=500),
    "one-store": Shape(items=500_000, stores=1),
    "three-years": Shape(items=7_000, days=1095),
    "csv": Shape(suffix="csv"),
    "line-per-sale": Shape(items=2_000, busyness=8, line_per_sale=True),
    "one-item": Shape(items=1, stores=500, busyness=290, line_per_sale=True),
    "all-tables": MAIN,
    "10x": Shape(items=200_000),
    "forecast": Shape(days=730),
    "supply-chain": Shape(days=730),
}
SETTINGS = {
    "all-tables": 'defaults.calculation_type = "average_usage"',
    **dict.fromkeys(("forecast", "supply-chain"), "defaults = { service_level_percent = 95, lead_time_days = 3 }"),
}
NO_PEER = (
    "all-tables",
    "10x",
    "supply-chain",
)  # the peer knows only the ledger, and needs over 20 GiB at ten times the size
BARE_RAY = """
import ray
ray.init(include_dashboard=False, object_store_memory=80 << 20)
actor = ray.remote(type("Actor", (), {"ping": lambda self: None}))
ray.get([each.ping.remote() for each in [actor.remote(), actor.remote()]])
ray.shutdown()
"""


def timed(call):
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def assert_equal(ours, theirs):
    def exact(rows):
        figures = pl.selectors.by_name("inventory", "daily_sales", require_all=False)
        rows = rows.select(theirs.columns).with_columns(
            pl.col(*peer.BITS).cast(pl.String),
            (figures.cast(pl.Float64) * peer.UNIT).round().cast(pl.Int64),
            pl.selectors.integer().cast(pl.Int64),
        )
        return rows.sort(rows.columns[:4])

    assert len(theirs) and exact(ours).equals(exact(theirs)), "Replen and the peer disagree"


class Bench:
    def __init__(self, data, folder):
        self.data, self.folder, self.ledger = data, folder, folder.input / "item_ledger_entries"
        self.main = {}

    def files(self, shape):
        return write_ledger(self.data / "-".join(map(str, vars(shape).values())), shape)

    def start_over(self):
        """Leave the store with a single entry, as a service cannot be given a new one.

        Its night is before all that are measured, which would otherwise be past nights.
        """
        self.folder.clear()
        self.ledger.mkdir()
        header = "item_no,location_code,posting_date,entry_type,quantity"
        (self.ledger / "seed.csv").write_text(f"{header}\nA,B,{SEED_DAY},Purchase,1\n")
        self.run(SEED_DAY, "--allow-shrink")
        (self.ledger / "seed.csv").unlink()

    def add(self, file):
        (self.ledger / file.name).symlink_to(file)

    def run(self, work_date, *options):
        return timed(lambda: self.folder.json("run", "--work-date", work_date, *options))

    def run_peer(self, work_date):
        """Seconds, and peak memory in GiB."""
        command = [sys.executable, peer.__file__, self.ledger, self.data / "peer", str(work_date)]
        seconds, peak_kib = timed(lambda: subprocess.check_output(command))
        return seconds, int(peak_kib) / 2**20

    def check_against_peer(self, last_night):
        # The peer lacks the rule for busy locations that have not reported, which changes their averages.
        sales = (pl.scan_csv if last_night.suffix == ".csv" else pl.scan_parquet)(last_night).filter(entry_type="Sale")
        reported = pl.col("location_code").cast(pl.String).is_in(set(sales.collect()["location_code"]))
        for table, compared in (("out_of_stock", True), ("item_quantities", reported)):
            self.folder.replen("export", table, "--to", self.data / "ours.parquet")
            files = (self.data / "ours.parquet", self.data / f"peer/{table}.parquet")
            assert_equal(*(pl.read_parquet(file).filter(compared) for file in files))

    def peak_gib(self):
        """The highest resident memory of any one process of the service since the last call."""
        peaks = []
        for process in self.folder.processes():
            with suppress(OSError):
                peaks.append(int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]))
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        return max(peaks) / 2**20

    def shape(self, name):
        history, nights = self.files(SHAPES[name])
        self.start_over()
        self.add(history)
        self.folder.settings(SETTINGS.get(name, ""))
        write_tables = {"all-tables": write_optional_tables, "supply-chain": write_supply_tables}.get(name)
        other_rows = write_tables(self.folder.input, MAIN) if write_tables else 0
        os.sync()
        self.peak_gib()
        first, first_run = self.run(nights[0][1] - timedelta(1))
        ours, theirs = [], []
        for file, work_date in nights:
            self.add(file)
            seconds, run = self.run(work_date)
            ours.append(seconds)
            if name not in NO_PEER and (name == "main" or file == nights[-1][0]):
                theirs.append(self.run_peer(work_date))
        night, rows = median(ours), run["summary"]["entries"] + other_rows
        line = f"{name}: {run['summary']['skus']:,} SKUs, {rows:,} rows; first run {first:.2f} s, night {night:.2f} s"
        line += f", peak {self.peak_gib():.2f} GiB"
        if theirs:
            self.check_against_peer(file)
            peer_sec = median(seconds for seconds, _ in theirs)
            line += f"; peer {peer_sec:.2f} s, {theirs[-1][1]:.2f} GiB"
            line += f"; speed-up first {peer_sec / first:.2f}x, night {peer_sec / night:.2f}x"
        if name == "main":
            self.main = {"first": first / rows, "night": night / rows}
        elif self.main:
            line += f"; cost per row against main: first {first / rows / self.main['first']:.2f}x"
            line += f", night {night / rows / self.main['night']:.2f}x"
        if history.suffix == ".csv":
            line += f"; pyarrow alone reads it in {timed(lambda: len(csv.read_csv(history)))[0]:.2f} s"
            pa.default_memory_pool().release_unused()
        print(
            line, f"  first run: {first_run['stage_seconds']}", f"  night: {run['stage_seconds']}", sep="\n", flush=True
        )
        if name == "main":
            self.on_the_main_store(work_date, peer_sec)

    def on_the_main_store(self, work_date, peer_sec):
        one = median(self.run(work_date, "--items", 100_000 + 3 * n)[0] for n in (5, 5000, 9000, 13000, 19000))
        print(f"one item again: {one:.2f} s, {peer_sec / one:.1f}x the peer")
        runs = {count: [self.run(work_date, "--workers", count)[1] for _ in range(5)] for count in (1, 2)}
        alone, together = (median(run["stage_seconds"]["calculating"] for run in runs[count]) for count in (1, 2))
        ends = [[linked["seconds"] for linked in run["linked_jobs"]] for run in runs[2]]
        gap = median(1 - min(pair) / max(pair) for pair in ends)
        print(
            f"two linked jobs: {together:.2f} s against {alone:.2f} s, {alone / together:.2f}x"
            f"; they end {gap:.0%} apart",
            flush=True,
        )

    def many_nights(self):
        """The last nights of 200, beside the same nights on a history in one file."""
        times = {}
        for count in (200, 9):
            history, nights = self.files(replace(MAIN, nights=count))
            self.start_over()
            self.add(history)
            times[count] = []
            for file, work_date in [(None, nights[0][1] - timedelta(1)), *nights]:
                if file:
                    self.add(file)
                # Earlier nights load in full, but calculate one item.
                is_timed = work_date > LAST_DAY - timedelta(9)
                seconds, _ = (
                    self.run(work_date)
                    if is_timed or not file
                    else timed(lambda: self.folder.json("run", "--items", "100000"))
                )
                times[count].append(seconds)
        many, one = (median(times[count][-9:]) for count in (200, 9))
        print(
            f"200 nightly files: {many:.2f} s against {one:.2f} s, {many / one:.2f}x"
            f"; slowest night's load {max(times[200][1:-10]):.2f} s",
            flush=True,
        )

    def in_memory(self):
        history, nights = self.files(MAIN)
        day = nights[0][1] - timedelta(1)
        table, ours, theirs = pq.read_table(history), [], []
        for _ in range(3):
            seconds, result = timed(lambda: replen_actors.calculate(item_ledger_entries=table, work_date=day))
            ours.append(seconds)
            seconds, expected = timed(
                lambda: {
                    name: rows.collect()
                    for name, rows in peer.calculate(pl.from_arrow(table, rechunk=False).lazy(), day).items()
                }
            )
            theirs.append(seconds)
        for name, rows in expected.items():
            assert_equal(pl.from_arrow(result.arrow[name]), rows)
        print(
            f"calculate(): {median(ours):.2f} s; peer {median(theirs):.2f} s; {median(theirs) / median(ours):.2f}x",
            flush=True,
        )
        pa.default_memory_pool().release_unused()


def embedded(data):
    history, _ = write_ledger(data / "small", Shape(items=200, stores=5))
    ours, bare = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as scratch, Folder(Path(scratch) / "chain") as folder:
            shutil.copy(history, folder.input / "item_ledger_entries.parquet")
            ours.append(timed(lambda: folder.replen("run", "--work-date", LAST_DAY))[0])
            # These keep a bare Ray on loopback, and from calling out.
            (Path(folder.env["HOME"]) / "ray_bootstrap_config.yaml").write_text("{}")
            quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled", "RAY_TMPDIR": scratch}
            env = folder.env | quiet | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
            command = [sys.executable, "-c", BARE_RAY]
            bare.append(timed(lambda: subprocess.run(command, env=env, check=True, capture_output=True))[0])  # noqa: B023
    print(
        f"embedded: {median(ours):.2f} s; bare Ray {median(bare):.2f} s; {median(ours) / median(bare):.2f}x the time",
        flush=True,
    )


def main():
    every = [*SHAPES, "200-nights", "in-memory", "embedded"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(every)}; all by default")
    parser.add_argument("--data", type=Path, help="a folder that keeps the generated ledgers for next time")
    args = parser.parse_args()
    cases = args.cases or every
    if unknown := set(cases) - set(every):
        parser.error(f"no such case: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch, Folder(Path(scratch) / "chain") as folder:
        bench = Bench((args.data or Path(scratch)).resolve(), folder)
        if "embedded" in cases:
            embedded(bench.data)
        if "in-memory" in cases:
            bench.in_memory()
        if served := [case for case in cases if case not in ("embedded", "in-memory")]:
            folder.up()
        for case in served:
            bench.many_nights() if case == "200-nights" else bench.shape(case)


if __name__ == "__main__":
    main()
