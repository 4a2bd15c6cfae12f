import csv
import io
import random
from datetime import date, timedelta
from decimal import Decimal

import polars
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import replen_actors
from tests.reference.figures import reference
from tests.support.chains import random_chain, write_chain
from tests.support.published import RESULTS, assert_published, published

JOBS = {
    "one linked job": "linked_jobs = 1",
    "more linked jobs than items": "linked_jobs = 8\nchunk_rows = 1",
    "weights": "linked_jobs = [{id = 'a', weight = 5}, {id = 'b', weight = 0.5}, {id = 'c'}]\nchunk_rows = 40",
    "filters": "disable_balancing = true\nchunk_rows = 30\n"
    "linked_jobs = [{id = 'a', filter = '1*|A*'}, {id = 'b', filter = '<>1*&<>A*'}]",
    "sessions": "launch = 'session'\nlinked_jobs = 2\nchunk_rows = 50",
}


def prepare(folder, tables, settings, job="", **layout):
    folder.clear()
    write_chain(folder.path, tables, settings, **layout)
    with (folder.path / "replen.toml").open("a") as file:
        file.write(f"[jobs.nightly]\n{job}\n")


def run(folder, work_date, *args, status=0):
    return folder.json("run", "--work-date", work_date, "--allow-shrink", *args, status=status)


def purchases(day, **quantities):
    entry = {"location_code": "S1", "posting_date": day, "entry_type": "Purchase"}
    return {"item_ledger_entries": [entry | {"item_no": item, "quantity": n} for item, n in quantities.items()]}


@pytest.mark.parametrize(("seed", "job"), list(enumerate([*JOBS, "weights"])))
def test_a_run_agrees_with_the_reference(served, seed, job):
    tables, settings, work_date = random_chain(seed)
    shuffled = {name: random.Random(seed).sample(rows, len(rows)) for name, rows in tables.items()}
    prepare(served, shuffled, settings, JOBS[job], format=["csv", "parquet"][seed % 2], files=seed % 3 + 1)
    done, expected = run(served, work_date), reference(tables, settings, work_date)
    assert_published(served, expected)
    assert done["summary"]["skus"] == len(expected.item_quantities)
    assert sum(done["summary"]["skipped"].values()) == expected.skipped
    assert {linked["status"] for linked in done["linked_jobs"]} == {"finished"}
    assert sum(linked["share_percent"] for linked in done["linked_jobs"]) == pytest.approx(100, abs=0.5)


def test_every_reader_sees_the_same_results(served, tmp_path):
    tables, settings, work_date = random_chain(27)
    prepare(served, tables, settings, "chunk_rows = 30")
    done, expected = run(served, work_date), reference(tables, settings, work_date)
    for name in RESULTS:
        rows, delta = published(served, name), DeltaTable(served.store / name)
        assert rows and next(iter(delta.history(1)))["run_id"] == done["run_id"]
        for outside in (
            delta.to_pyarrow_dataset().to_table().to_pylist(),
            polars.read_delta(str(served.store / name)).to_dicts(),
        ):
            assert sorted(outside, key=str) == sorted(rows, key=str)

    exported = csv.DictReader(io.StringIO(served.replen("export", "item_quantities").stdout))
    assert [(row["item_no"], row["work_date"], Decimal(row["daily_sales"])) for row in exported] == [
        (row["item_no"], str(work_date), row["daily_sales"]) for row in expected.item_quantities
    ]
    served.replen("export", "out_of_stock", "--to", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected.out_of_stock
    frame = replen_actors.read("item_quantities", dir=served.path, items="9..", locations="<>S1")
    wanted = [row for row in expected.item_quantities if row["item_no"] >= "9" and row["location_code"] != "S1"]
    assert wanted and frame["inventory"].tolist() == [float(row["inventory"]) for row in wanted]


def test_items_recalculates_some_items_and_keeps_the_rest(served):
    day = date(2026, 9, 18)
    prepare(served, purchases(day, B=1, C=0, D=1, E=1), {}, "chunk_rows = 2")
    first = run(served, day)
    prepare(served, purchases(day, A=0, B=2, C=2, E=2, F=2), {}, "chunk_rows = 1")
    assert served.json("run", "--items", "A|C..D|F")["work_date"] == str(day)
    stock = {row["item_no"]: row["inventory"] for row in published(served, "item_quantities")}
    assert stock == {"A": 0, "B": 1, "C": 2, "E": 1, "F": 2}
    assert [row["item_no"] for row in published(served, "out_of_stock")] == ["A"]
    earlier = replen_actors.read("item_quantities", dir=served.path, run=first["run_id"])
    assert earlier["item_no"].tolist() == list("BCDE")
    assert "keep their rows of 2026-09-18" in run(served, day + timedelta(1), "--items", "A", status=2)["error"]
    assert "No item" in served.json("run", "--items", "Q")["warnings"][0]
    assert len(published(served, "item_quantities")) == len(stock)


def test_a_stale_ledger_needs_a_work_date(served):
    last = date.today() - timedelta(30)
    prepare(served, purchases(last, A=1), {})
    assert f"--work-date {last}" in served.json("run", "--allow-shrink", status=2)["error"]
    served.settings("max_ledger_age_days = 40")
    assert served.json("run", "--allow-shrink")["status"] == "finished"


def test_a_job_publishes_only_its_tables(served):
    day = date(2026, 9, 18)
    prepare(served, purchases(day, A=1), {})
    run(served, day)
    prepare(served, purchases(day, A=0), {}, "tables = ['out_of_stock']")
    run(served, day)
    assert [row["inventory"] for row in published(served, "item_quantities")] == [1]
    assert [row["days_out"] for row in published(served, "out_of_stock")] == [1]


def test_filters_with_a_gap_are_refused_and_nothing_is_loaded(served):
    day = date(2026, 9, 18)
    prepare(served, purchases(day, A=1), {})
    run(served, day)
    prepare(served, purchases(day, A=1, B=1), {}, "disable_balancing = true\nlinked_jobs = [{id = 'a', filter = 'A'}]")
    assert "none takes B" in run(served, day, status=2)["error"]
    assert len(published(served, "item_ledger_entries")) == 1
