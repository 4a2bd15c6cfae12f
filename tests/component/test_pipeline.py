"""The pipeline's steps across items, tried with a toy pooling step and vendor minimums, through the store and in
memory."""

import gc
import weakref
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

import replen_actors
from replen_actors.exports.published import open_table
from replen_actors.planning import memory_input, night, pipeline, pooled, workings
from replen_actors.planning.folder_check import FolderCheck
from replen_actors.planning.methods import Method, all_methods
from replen_actors.settings.folder import Folder
from tests.support import in_process
from tests.support.chains import to_arrow, write_chain

TODAY = date(2026, 9, 18)
ITEMS = [f"I{n:02}" for n in range(12)]
MINIMUM = 200
TABLES = {
    "item_ledger_entries": [
        {"item_no": item, "location_code": "S", "posting_date": TODAY, "entry_type": "Purchase", "quantity": n}
        for n, item in enumerate(ITEMS)
    ],
    "items": [{"item_no": item, "vendor_no": f"V{n % 5}", "unit_cost": 1} for n, item in enumerate(ITEMS)],
    "vendors": [{"vendor_no": f"V{n}", "minimum_order_value": MINIMUM} for n in range(5)],
}
SETTINGS = {"defaults": {"calculation_type": "average_usage", "stock_cover_days": 1, "lead_time_days": 0}}
CHAIN_STOCK = sum(range(12))


@dataclass(frozen=True)
class ChainStock:
    def collect(self, work):
        return {"stock": work.figures["inventory"].sum()}

    def pool(self, totals, rules):
        return totals


@pytest.fixture
def toy_steps(monkeypatch):
    """Every SKU sells in a day what the whole chain has in stock."""
    sells_the_chain = Method("toy", lambda stock: pooled.unpack(stock.rules.pooled)["stock"][0])
    monkeypatch.setattr(workings, "all_methods", lambda: (sells_the_chain, *all_methods()[1:]))
    monkeypatch.setattr(night, "_uses_forecast", lambda *_: True)
    monkeypatch.setattr(pipeline, "POOLING_STEPS", (ChainStock(),))


def published(path):
    return open_table(Folder.open(path), "proposals", "", "", None).read_all()


def assert_right(proposals: pa.Table):
    assert proposals["item_no"].to_pylist() == ITEMS
    assert proposals["need"].to_pylist() == [Decimal(CHAIN_STOCK - n) for n in range(12)]
    quantities = proposals["quantity"].to_pylist()
    assert [sum(quantities[vendor::5]) for vendor in range(5)] == [MINIMUM] * 5
    assert quantities[2::5] == [103, 97]  # both then last equally long


@pytest.mark.parametrize(("chunk_rows", "linked_jobs"), [(1, 3), (5, 2), (100, 1)])
def test_steps_across_items_give_the_same_for_any_split(toy_steps, tmp_path, monkeypatch, chunk_rows, linked_jobs):
    write_chain(
        tmp_path, TABLES, SETTINGS | {"jobs": {"nightly": {"chunk_rows": chunk_rows, "linked_jobs": linked_jobs}}}
    )
    assert not in_process.run(tmp_path, work_date=TODAY)["error"]
    assert_right(published(tmp_path))
    for limit in ("MIN_CHUNK_ROWS", "MAX_CHUNK_ROWS"):
        monkeypatch.setattr(memory_input, limit, chunk_rows)
    tables = {name: to_arrow(rows) for name, rows in TABLES.items()}
    assert_right(replen_actors.calculate(work_date=TODAY, settings=SETTINGS, **tables).arrow["proposals"])


def test_a_few_items_and_an_explanation_use_the_pooled_figures_of_the_whole_run(toy_steps, tmp_path):
    write_chain(tmp_path, TABLES, SETTINGS)
    in_process.run(tmp_path, work_date=TODAY)
    before = published(tmp_path)
    assert not in_process.run(tmp_path, items="I03")["error"]
    assert published(tmp_path).to_pylist() == before.to_pylist()
    assert published(tmp_path)["need"][3].as_py() == CHAIN_STOCK - 3
    assert replen_actors.explain("I03", "S", dir=tmp_path)["proposal"]["steps"]["daily_sales"] == CHAIN_STOCK


@pytest.mark.parametrize("stage", [pipeline.Collect, pipeline.Propose, pipeline.Consolidate, pipeline.Finish])
def test_a_run_that_failed_in_any_stage_resumes_without_repeating_a_chunk(toy_steps, tmp_path, stage):
    write_chain(tmp_path, TABLES, SETTINGS | {"jobs": {"nightly": {"chunk_rows": 3, "linked_jobs": 1}}})
    done = []

    def fail_the_second(task):
        if isinstance(getattr(task, "task", None), stage) and any(isinstance(each, stage) for each in done):
            raise OSError("The disk is away.")

    def note(task):
        done.extend([task.task] if hasattr(task, "task") else [])

    assert in_process.run(tmp_path, before=fail_the_second, after=note, work_date=TODAY)["status"] == "error"
    assert in_process.run(tmp_path, after=note, work_date=TODAY)["status"] == "finished"
    assert (
        len({repr(task) for task in done}) == len(done) == 2 + 3 * sum(isinstance(it, pipeline.Collect) for it in done)
    )
    assert_right(published(tmp_path))


def test_a_check_refuses_what_only_the_calculation_finds(tmp_path):
    rows = [{"location_code": "S", "replenish_from": "HUB"}, {"location_code": "HUB", "replenish_from": "S"}]
    write_chain(tmp_path, TABLES | {"parameters": rows}, SETTINGS)
    assert FolderCheck(Folder.open(tmp_path), TODAY).problems == [in_process.run(tmp_path, work_date=TODAY)["error"]]


def test_a_chunks_arrays_are_freed_without_the_garbage_collector(monkeypatch):
    made, work_out = [], workings.work_out
    monkeypatch.setattr(workings, "work_out", lambda *given: made.append(weakref.ref(work := work_out(*given))) or work)
    tables = {name: to_arrow(rows) for name, rows in TABLES.items()}
    gc.disable()
    try:
        replen_actors.calculate(work_date=TODAY, settings={"defaults": {"service_level_percent": 95}}, **tables)
        assert made and not any(each() for each in made)
    finally:
        gc.enable()
