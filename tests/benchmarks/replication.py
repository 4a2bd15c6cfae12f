"""Time a pull from PostgreSQL and a push to it, beside pandas and dlt.

uv run --group benchmark python -m tests.benchmarks.replication [--scale 0.1]
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import sqlalchemy as sa

from tests.support.erp import LEDGER, Erp

LEDGER_ROWS, ITEMS, STORES, NIGHT_ROWS = 5_000_000, 20_000, 50, 20_000
WORK_DATE = "2026-09-18"
USED = ["Entry No_", "Item No_", "Variant Code", "Location Code", "Posting Date", "Entry Type", "Quantity"]
"""The fields that the store takes. The peers are asked for no more."""
SETTINGS = """
connections.erp.url = "{url}"
jobs.pull = {{ kind = "replicate", subjobs = ["ledger"] }}
jobs.push = {{ kind = "replicate", subjobs = ["results"] }}
jobs.replace = {{ kind = "replicate", subjobs = ["all_results"] }}

[subjobs.ledger]
from = {{ connection = "erp", table = "Item Ledger Entry" }}
to = "item_ledger_entries"
key = "Entry No_"
counter = "Entry No_"

[subjobs.results]
from = "item_quantities"
to = {{ connection = "erp", table = "results" }}
key = ["item_no", "variant_code", "location_code"]
what_to_do = "update-add-delete"

[subjobs.all_results]
from = "item_quantities"
to = {{ connection = "erp", table = "results" }}
key = ["item_no", "variant_code", "location_code"]
truncate = true
"""


def execute(erp, *statements):
    with erp.engine.connect().execution_options(isolation_level="AUTOCOMMIT", no_parameters=True) as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].one() if results[-1].returns_rows else None


def post(erp, first, last, items, history):
    """Entries that go round all SKUs in no order, one in five a receipt. The first `history` of them span a year."""
    table = f'"{erp.name(LEDGER)}"'
    execute(
        erp,
        f"""
        INSERT INTO {table} ("timestamp", "Entry No_", "Item No_", "Variant Code", "Location Code", "Posting Date",
            "Entry Type", "Document No_", "Description", "Quantity", "Remaining Quantity", "Open")
        SELECT int8send(n), n, 100000 + sku / {STORES}, '', 'S' || sku % {STORES},
            date '{WORK_DATE}' - 1 - greatest(364 - n * 365 / {history}, 0)::int, (luck % 5 > 0)::int, 'D' || n / 4,
            'Article ' || sku / {STORES}, CASE WHEN luck % 5 > 0 THEN -1 - luck % 12 / 4.0 ELSE 12 + luck % 48 END, 0, 0
        FROM generate_series({first}::bigint, {last}) AS n,
            LATERAL (SELECT n * 7919 % {items * STORES} AS sku, hashint8(n) & 65535 AS luck) AS drawn
        """,
        f"VACUUM ANALYZE {table}",
    )


def read_sql(url, table):
    import pandas as pd

    began = time.perf_counter()
    rows = pd.read_sql(sa.select(sa.table(table, *map(sa.column, USED))), sa.create_engine(url))
    return time.perf_counter() - began, len(rows)


def to_sql(url, file):
    """Into the empty table that Replen made, with floats, which pandas writes faster than decimals."""
    import pandas as pd

    rows = pd.read_parquet(file)
    rows = rows.astype({name: float for name in rows if type(rows[name].iloc[0]).__name__ == "Decimal"})
    began = time.perf_counter()
    rows.to_sql("results", sa.create_engine(url), if_exists="append", index=False, chunksize=50_000)
    return time.perf_counter() - began, len(rows)


def with_dlt(url, table, scratch):
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": f"{scratch}/dlt"}
    import dlt
    import pyarrow.dataset as ds
    from dlt.sources.sql_database import sql_table

    began = time.perf_counter()
    rows = sql_table(sa.create_engine(url), table, backend="pyarrow", included_columns=USED)
    pipeline = dlt.pipeline("ledger", destination=dlt.destinations.filesystem(f"{scratch}/lake"), dataset_name="erp")
    pipeline.run(rows, table_name="ledger", loader_file_format="parquet")
    return time.perf_counter() - began, ds.dataset(f"{scratch}/lake/erp/ledger").count_rows()


def _with_peak(peer, *args):
    return *peer(*args), int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20


def beside(name, ours, count, peer, *args):
    """Each peer has a process of its own, so that its memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        seconds, rows, peak = process.submit(_with_peak, peer, *args).result()
    assert rows == count, f"{name} moved {rows:,} rows"
    print(f"  {name}: {seconds:.2f} s, {peak:.2f} GiB; speed-up {seconds / ours:.1f}x", flush=True)
    return seconds


def main():
    from tests.benchmarks.__main__ import Bench, timed
    from tests.support.processes import Folder
    from tests.support.servers import postgresql

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the number of rows")
    scale = parser.parse_args().scale
    count, items, night = (int(each * scale) for each in (LEDGER_ROWS, ITEMS, NIGHT_ROWS))
    with postgresql("sesame") as port, tempfile.TemporaryDirectory() as scratch:
        erp = Erp(f"postgresql+psycopg://replen:sesame@127.0.0.1:{port}/postgres")

        def run(folder, job, added):
            bench = Bench(None, folder)
            execute(erp, "CHECKPOINT")
            bench.peak_gib()
            seconds, done = timed(lambda: folder.json("run", job))
            (moved,) = done["summary"]["subjobs"].values()
            assert moved["added"] == added, moved
            return seconds, f"{seconds:.2f} s, peak {bench.peak_gib():.2f} GiB; {done['stage_seconds']}"

        def nights(folder, last):
            times = []
            for first in range(last + 1, last + 5 * night, night):
                post(erp, first, first + night - 1, items, last)
                times.append(run(folder, "pull", night)[0])
            return median(times)

        with Folder(Path(scratch) / "chain") as folder:
            folder.settings(SETTINGS.format(url=erp.url))
            folder.up()
            post(erp, 1, night, items, night)
            run(folder, "pull", night)
            small = nights(folder, night)
            # A service cannot be given a new store, so this one is emptied.
            execute(erp, f'TRUNCATE "{erp.name(LEDGER)}"')
            post(erp, 1, 1, items, count)
            folder.json("run", "pull", "--reconcile", "--allow-shrink")

            post(erp, 2, count, items, count)
            pull, line = run(folder, "pull", count - 1)
            print(f"pull of {count:,} rows: {line}", flush=True)
            beside("pandas.read_sql", pull, count, read_sql, erp.url, erp.name(LEDGER))
            if find_spec("dlt"):
                beside("dlt with pyarrow", pull, count, with_dlt, erp.url, erp.name(LEDGER), scratch)
            else:
                print("  dlt is not installed: it is in the dependency group `benchmark`")
            large = nights(folder, count)
            print(f"a night of {night:,} rows: {large:.2f} s, and {small:.2f} s on a small table; {large / small:.2f}x")

            skus = folder.json("run", "--work-date", WORK_DATE)["summary"]["skus"]
            push, line = run(folder, "push", skus)
            print(f"push of {skus:,} rows: {line}", flush=True)
            print(f"  again, with no row changed: {run(folder, 'push', 0)[1]}")
            folder.json("run", "--work-date", date.fromisoformat(WORK_DATE) + timedelta(1))
            print(f"  the next night, with every row changed: {run(folder, 'push', 0)[1]}")
            print(f"  again, with truncate: {run(folder, 'replace', skus)[1]}", flush=True)
            totals = "SELECT count(*), sum(inventory), sum(daily_sales) FROM results"
            ours = execute(erp, totals)
            assert ours[1] == execute(erp, f'SELECT sum("Quantity") FROM "{erp.name(LEDGER)}"')[0]
            folder.replen("export", "item_quantities", "--to", file := f"{scratch}/results.parquet")
            execute(erp, "TRUNCATE results", "CHECKPOINT")
            beside("DataFrame.to_sql", push, skus, to_sql, erp.url, file)
            assert execute(erp, totals) == ours


if __name__ == "__main__":
    main()
