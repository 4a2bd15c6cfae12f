"""Time the console's pages and `replen explain` through the service, and what proposals add to a night.

python -m tests.benchmarks.pages [--items N] [--data FOLDER]
"""

import argparse
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx

from replen_actors.auth.tokens import sign_in_link
from tests.benchmarks.__main__ import MAIN, Bench, timed
from tests.benchmarks.ledgers import LAST_DAY, Shape
from tests.support.processes import Folder

SETTINGS = """
[defaults]
replenish_from = "L000"
transfer_lead_time_days = 1

[jobs.plain]
tables = ["out_of_stock", "item_quantities"]
"""
ITEM, LOCATION, REPEATS = "100030", "L007", 5
PAGES = (
    "/console/runs",
    "/console/runs/{run_id}",
    "/console/queue",
    "/console/schedules",
    "/console/activities",
    "/console/history",
    "/console/stock-outs",
    "/console/stock-outs?view=started",
    f"/console/stock-outs?view=ended&locations={LOCATION}&page=3",
    f"/console/stock-outs?view=started&first={LAST_DAY - timedelta(30)}",
    f"/console/stock-outs?view=started&first={LAST_DAY - timedelta(365)}",
    "/console/proposals",
    "/console/proposals?sort=description&page=1000",
    "/console/proposals?only=attention&kind=transfer&locations=L01*",
    f"/console/item?item={ITEM}&location={LOCATION}",
    f"/api/v1/explain?item={ITEM}&location={LOCATION}",
)


def write_parameters(folder, items):
    """Covers so long that most SKUs get a proposal, from a warehouse that is short."""
    rows = (f"{100_000 + 3 * n},Article {n * 7919 % items},C{n % 40},V{n % 200},{n % 97}.35\n" for n in range(items))
    (folder / "items.csv").write_text("item_no,description,item_category_code,vendor_no,unit_cost\n" + "".join(rows))
    header = "item_category_code,stock_cover_days,lead_time_days,transfer_multiple,order_multiple,reorder_point\n"
    rows = (f"C{n},{30 + n},{n % 9},{n % 3 * 3},12,{n % 4}\n" for n in range(40))
    (folder / "parameters.csv").write_text(header + "".join(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=MAIN.items)
    parser.add_argument("--data", type=Path, help="a folder that keeps the generated ledgers for next time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Folder(Path(scratch) / "chain") as folder:
        bench = Bench((args.data or Path(scratch)).resolve(), folder)
        history, nights = bench.files(Shape(items=args.items))
        client = httpx.Client(base_url=folder.up()["url"], trust_env=False, timeout=60)
        client.get(sign_in_link(folder.path, folder.service["url"], time.time()))
        client.headers["Authorization"] = folder.sign_in()[1].headers["Authorization"]

        seconds = {"plain": [], "nightly": []}
        for job in [*seconds] * 2:
            bench.start_over()
            bench.add(history)
            write_parameters(folder.input, args.items)
            folder.settings(SETTINGS)
            bench.run(nights[0][1] - timedelta(1), job)
            for file, work_date in nights:
                bench.add(file)
                elapsed, run = bench.run(work_date, job)
                seconds[job].append(elapsed)
        plain, full = map(median, seconds.values())
        print(f"{run['summary']['skus']:,} SKUs, {run['summary']['proposals']:,} proposals")
        print(f"night: {plain:.2f} s, with proposals {full:.2f} s, {full / plain - 1:+.0%}")

        def fetch(page):
            return 1000 * timed(lambda: client.get(page).raise_for_status())[0]

        print("ms: first of this service, first after a run, then the median")
        pages = [page.format(**run) for page in PAGES]
        for page, first in [(page, fetch(page)) for page in pages]:
            bench.run(work_date)
            print(f"{first:5.0f} {fetch(page):5.0f} {median(fetch(page) for _ in range(REPEATS)):5.0f}  {page}")
        bench.run(work_date)
        cold, *warm = (timed(lambda: folder.replen("explain", ITEM, LOCATION))[0] * 1000 for _ in range(REPEATS + 1))
        print(f"{'':5} {cold:5.0f} {median(warm):5.0f}  replen explain")


if __name__ == "__main__":
    main()
