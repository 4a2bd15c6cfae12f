"""Time activities and the start of a run against their targets.

python -m tests.benchmarks.activities [CASE ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from statistics import median

import psycopg
import sqlalchemy as sa

from replen_actors.jobs.activities import views
from replen_actors.jobs.activities.schema import results
from replen_actors.settings.folder import Folder as Settings
from replen_actors.state.database import Database
from tests.support.processes import Folder, wait_for
from tests.support.servers import kill_tree, postgresql

WORKERS, NO_OPS, PER_REQUEST, ROUNDS = 4, 5000, 1000, 3
PEERS = "tests.benchmarks.activity_peers"
HANDLERS = """
import os, time

def wait(seconds):
    time.sleep(seconds)
    return os.getpid()

def nothing(payload):
    return None
"""
MILLION = """
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
    INSERT INTO activity_results (id, kind, payload, status, attempts, queued_at, started_at, ended_at)
    SELECT -n, 'nothing', 'null', 'finished', 1, :now, :now, :now FROM numbers"""


def verdict(is_met):
    return "met" if is_met else "MISSED"


def median_rate(send, done):
    """Per second, from the first being queued to the last result, with the workers already up."""

    def rate(number):
        goal, began = done() + number, time.perf_counter()
        send(number)
        wait_for(lambda: done() >= goal, 600)
        return number / (time.perf_counter() - began)

    rate(NO_OPS // 5)
    return median(rate(NO_OPS) for _ in range(ROUNDS))


@contextmanager
def running(*commands):
    processes = [subprocess.Popen([sys.executable, "-m", *command]) for command in commands]
    try:
        time.sleep(5)  # neither peer says when its workers are up
        yield
    finally:
        for process in processes:
            kill_tree(process)


def huey_rates():
    peers = import_module(PEERS)
    options = ["-w", str(WORKERS), "-k", "process", "-q", "-n", "-d", "0.01", "-m", "0.01"]
    consumer = ["huey.bin.huey_consumer", f"{PEERS}.sqlite_queue", *options]
    with running(consumer):
        flow = median_rate(lambda number: peers.on_sqlite.map(range(number)), peers.sqlite_queue.result_count)
    # huey queues one task a transaction, so its workers are also timed alone, on a queue that is already full.
    before = peers.sqlite_queue.result_count()
    peers.on_sqlite.map(range(NO_OPS * ROUNDS))
    process = subprocess.Popen([sys.executable, "-m", *consumer])
    try:
        first, began = wait_for(lambda: peers.sqlite_queue.result_count() - before), time.perf_counter()
        wait_for(lambda: peers.sqlite_queue.result_count() - before == NO_OPS * ROUNDS, 600)
        return {"huey": flow, "huey's workers alone": (NO_OPS * ROUNDS - first) / (time.perf_counter() - began)}
    finally:
        kill_tree(process)


def procrastinate_rates():
    peers = import_module(PEERS)
    succeeded = "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'"

    def send(number):
        for _ in range(number // PER_REQUEST):
            peers.on_postgresql.batch_defer(*({"payload": n} for n in range(PER_REQUEST)))

    with peers.postgresql_queue.open(), psycopg.connect(os.environ["PEER_URL"], autocommit=True) as connection:
        peers.postgresql_queue.schema_manager.apply_schema()
        with running(*[[PEERS]] * WORKERS):
            return {"procrastinate": median_rate(send, lambda: connection.execute(succeeded).fetchone()[0])}


class Bench:
    def __init__(self, name, folder, api):
        self.name, self.folder, self.api = name, folder, api
        self.database = Database(Settings.open(folder.path).database_url)
        (folder.path / "handlers.py").write_text(HANDLERS)

    def say(self, text):
        print(f"{self.name}: {text}", flush=True)

    def post(self, kind, payloads):
        body = [{"kind": kind, "payload": payload} for payload in payloads]
        return self.api.post("/api/v1/activities", json=body).raise_for_status().json()["ids"]

    def define(self, kind, workers):
        """Returns once each worker has served an activity."""
        self.folder.settings(f'[activities.{kind}]\ncall = "handlers:wait"\nworkers = {workers}')
        wait_for(lambda: len({row.result for row in self.serve(kind, [0.3] * workers)}) == workers)

    def serve(self, kind, payloads):
        ids = self.post(kind, payloads)
        while sum(views.counts(self.database, kind)[status] for status in ("ready", "running")):
            time.sleep(0.2)
        with self.database.read() as connection:
            return connection.execute(sa.select(results).where(results.c.id.in_(ids))).all()

    def no_ops(self):
        def send(number):
            for _ in range(number // PER_REQUEST):
                self.post("nothing", range(PER_REQUEST))

        self.define("nothing", WORKERS)
        self.folder.settings(f'[activities.nothing]\ncall = "handlers:nothing"\nworkers = {WORKERS}')
        return median_rate(send, lambda: views.counts(self.database, "nothing")["finished"])

    def start(self):
        def waited():
            time.sleep(0.53)
            queued = self.api.post("/api/v1/jobs/ping/runs").raise_for_status()
            return self.api.get(queued.headers["Location"], params={"wait": 30}).json()["waited_seconds"] * 1000

        self.folder.settings('[jobs.ping]\nkind = "python"\ncall = "os:getpid"')
        waits = [waited() for _ in range(15)]
        figures = f"{median(waits):.0f} ms, at worst {max(waits):.0f} ms"
        self.say(f"a run starts after {figures}; target 100 ms {verdict(max(waits) <= 100)}")

    def waiting(self):
        def seconds():
            began = time.time()
            return max(row.ended_at for row in self.serve("wait", [0.5] * 100)) - began

        self.define("wait", 8)
        over = (taken := median(seconds() for _ in range(ROUNDS))) / 6.5 - 1
        self.say(f"100 of 0.5 s on 8 workers: {taken:.2f} s, {over:.1%} over 6.5 s; target 5% {verdict(over <= 0.05)}")

    def rate(self):
        ours, peers = self.no_ops(), huey_rates() if self.name == "sqlite" else procrastinate_rates()
        for number, (peer, theirs) in enumerate(peers.items()):
            target = "" if number else f"; target 2x {verdict(ours >= 2 * theirs)}"
            self.say(f"no-ops: {ours:,.0f} a second; {peer} {theirs:,.0f}; {ours / theirs:.2f}x the rate{target}")

    def million(self):
        before = self.no_ops()
        with self.database.write() as connection:
            connection.execute(sa.text(MILLION), {"now": time.time()})
        after, began = self.no_ops(), time.perf_counter()
        views.counts(self.database)
        figures = f"{after:,.0f} a second, {after / before:.2f}x the {before:,.0f} before"
        self.say(f"beside a million finished: {figures}; counting takes {(time.perf_counter() - began) * 1000:.1f} ms")


def main():
    every = ["start", "waiting", "rate", "million"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(every)}; all by default")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="both by default")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(every):
        parser.error(f"no such case: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch, postgresql("sesame", fsync=True) as port:
        server = f"replen:sesame@127.0.0.1:{port}/postgres"
        os.environ.update(PEER_FILE=f"{scratch}/huey.db", PEER_URL=f"postgresql://{server}")
        for name, url in {"sqlite": None, "postgresql": f"postgresql+psycopg://{server}"}.items():
            if args.database in (None, name):
                with Folder(Path(scratch) / name, database=url) as folder:
                    folder.up()
                    with closing(folder.sign_in()[1]) as api:
                        bench = Bench(name, folder, api)
                        for case in args.cases or every:
                            getattr(bench, case)()


if __name__ == "__main__":
    main()
