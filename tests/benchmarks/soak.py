"""Kill linked jobs, masters and the whole service at random, and check the tables after every run.

Usage: python -m tests.benchmarks.soak [--kills 100] [--seed 1]
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from statistics import median

import psutil

from cluster.client import Client
from replen_actors.state.records import is_over
from tests.support import faults
from tests.support.processes import Folder

ITEMS, LOCATIONS = 150, 10
HEARTBEAT_TIMEOUT_SEC = 5
KILLS_PER_RUN = 4
PATIENCE_SEC = 180
TARGETS_SEC = {"linked job killed": 5, "linked job frozen": HEARTBEAT_TIMEOUT_SEC + 5}


def plan(kills, dice):
    """One kill in 50 is of the service, and one in 4 of a master. A freeze is added for every 20."""
    wholesale = ["service killed"] * (kills // 50) + ["master killed"] * (kills // 4)
    planned = wholesale + ["linked job killed"] * (kills - len(wholesale)) + ["linked job frozen"] * -(-kills // 20)
    return dice.sample(planned, len(planned))


class Soak:
    def __init__(self, folder, dice):
        self.folder, self.dice = folder, dice
        self.counts, self.seconds = Counter(), {fault: [] for fault in TARGETS_SEC}

    def until(self, run_id, condition):
        """The run, once it meets the condition or is over."""
        client, deadline = Client.of(self.folder.path), time.monotonic() + PATIENCE_SEC
        while not (is_over(run := client.get(run_id)) or condition(run)):
            assert time.monotonic() < deadline, run
            time.sleep(0.05)
        return run

    def workers(self, run):
        """The running linked jobs, and the master, with their processes. Only this folder's count."""
        found = {}
        running = [(each["id"], each["pid"]) for each in run["linked_jobs"] if each["status"] == "running"]
        for name, pid in [*running, ("master", run["master"]["pid"])] if running else []:
            try:
                process = psutil.Process(pid)
                if faults.is_alive(process) and process.environ().get("REPLEN_DIR") == str(self.folder.path):
                    found[name] = process
            except psutil.Error:
                continue
        return found if "master" in found and len(found) > 1 else {}

    def inject(self, run_id, fault):
        """Returns whether the run was still there to be hit."""
        self.until(run_id, self.workers)
        time.sleep(self.dice.uniform(0, 0.2))
        run = Client.of(self.folder.path).get(run_id)
        if is_over(run) or not (processes := self.workers(run)):
            return False
        master = processes.pop("master")
        if fault == "service killed":
            faults.kill_everything(self.folder)
            self.folder.up()
        elif fault == "master killed":
            master.kill()
            self.until(run_id, lambda now: now["master"] != run["master"])
        else:
            name = self.dice.choice(sorted(processes))
            self.time_replacement(run_id, fault, name, processes[name])
        return True

    def time_replacement(self, run_id, fault, name, process):
        def is_replaced(run):
            return any(each["id"] == name and each["pid"] not in (None, process.pid) for each in run["linked_jobs"])

        began = time.monotonic()
        process.suspend() if fault == "linked job frozen" else process.kill()
        if is_replaced(self.until(run_id, is_replaced)):
            self.seconds[fault].append(time.monotonic() - began)
        elif fault == "linked job frozen" and faults.is_alive(process):
            process.kill()  # it had no work left, so the run did not miss it

    def disturbed_run(self, work_date, expected, planned):
        if self.dice.random() < 0.5:  # so that faults land in a load too
            (self.folder.input / faults.LEDGER).touch()
        run_id, before = faults.start(self.folder, work_date), len(planned)
        while planned and before - len(planned) < KILLS_PER_RUN and self.inject(run_id, planned[-1]):
            self.counts[planned.pop()] += 1
        run = self.until(run_id, is_over)
        is_right = run["status"] == "finished" and faults.tables(self.folder) == expected
        self.counts["runs with identical tables" if is_right else "RUNS THAT WENT WRONG"] += 1
        self.counts["takeovers logged"] += len(run.get("takeovers", ()))
        self.counts["failed attempts logged"] += sum(each["status"] != "finished" for each in run["attempt_log"])
        self.counts["chunks resumed"] += run.get("resumed_chunks", 0)
        print(f"{run_id}: {run['status']} {run['error'] or ''}; {len(planned)} faults to go", flush=True)

    def report(self):
        for name, count in sorted(self.counts.items()):
            print(f"{name}: {count}")
        for fault, seconds in self.seconds.items():
            if seconds:
                target = TARGETS_SEC[fault]
                print(
                    f"{fault}: replaced in {median(seconds):.1f} s (median), {max(seconds):.1f} s (slowest); "
                    f"{sum(each <= target for each in seconds)} of {len(seconds)} within the target of {target} s"
                )
        print(f"{os.cpu_count()} CPUs, load average {os.getloadavg()[1]:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    dice = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as scratch, Folder(Path(scratch) / "chain") as folder:
        faults.write_input(folder, ITEMS, LOCATIONS)
        # With top picking the other linked job would mostly finish the work before a replacement had started.
        watching = {"heartbeat_timeout_sec": HEARTBEAT_TIMEOUT_SEC, "check_interval_sec": 1, "max_attempts": 10}
        faults.configure(folder, top_picking=False, **watching)
        folder.up()
        expected = {}
        # The nights alternate, so that a run which published nothing cannot pass.
        for work_date in (faults.LAST_NIGHT, faults.TONIGHT):
            faults.run_to_end(folder, work_date)
            expected[work_date] = faults.tables(folder)
        soak, planned, nights = Soak(folder, dice), plan(args.kills, dice), cycle(expected.items())
        try:
            while planned:
                soak.disturbed_run(*next(nights), planned)
        finally:
            soak.report()
    return int("RUNS THAT WENT WRONG" in soak.counts)


if __name__ == "__main__":
    raise SystemExit(main())
