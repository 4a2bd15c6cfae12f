"""The ways in which rows are reordered, packed and summed on the way to the kernel lose nothing."""

import itertools
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from replen_actors.base.arrays import plain, sort_order, sort_rows
from replen_actors.base.storage import Storage
from replen_actors.ingest.cleaning import clean_rows
from replen_actors.planning.inventory.entries import daily_totals
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.rules import Rules
from replen_actors.planning.workings import work_out
from replen_actors.settings.calculation import CalculationSettings
from replen_actors.store.files import read_rows, write_file
from replen_actors.store.manifest import Selection
from replen_actors.tables.inputs import LEDGER, TABLES


def ledger(seed, count, items):
    random = np.random.default_rng(seed)
    span = 10 ** int(random.integers(1, 12))
    raw = {
        "entry_no": random.integers(-span, span, count),
        "item_no": random.integers(0, items, count),
        "location_code": random.integers(0, 3, count),
        "posting_date": np.datetime64("2026-09-18") - random.integers(0, 1 + 20 * seed, count),
        "entry_type": random.integers(0, 10, count),
        "quantity": random.integers(-span, span, count) / 1000,
    }
    return clean_rows(LEDGER, pa.table(raw), "made up", 1)


@pytest.mark.parametrize("bits", [1, 12, 30])
def test_keys_of_any_width_sort_stably(bits):
    keys = list(np.random.default_rng(bits).integers(-(2**bits), 2**bits, (3, 70_000)))
    assert sort_order(keys).to_pylist() == np.lexsort(keys[::-1]).tolist()


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize(("seed", "items"), [(0, 1), (1, 3), (2, 128), (3, 129), (9, 40_000)])
def test_a_file_gives_back_any_range_of_its_items(tmp_path, staged, seed, items):
    store, rows = Storage(str(tmp_path)), ledger(seed, 140_000, items)
    file = write_file(store, LEDGER.name, rows if staged else sort_rows(rows, LEDGER.order), staged)
    cuts = ["", "0", "1", "2", "55", "55!", None]
    parts = [read_rows(store, LEDGER.name, [file], Selection(*ends)) for ends in itertools.pairwise(cuts)]
    assert plain(pa.concat_tables(parts)).sort_by("source_row").equals(plain(rows))


@pytest.mark.parametrize("seed", range(5))
def test_daily_totals_and_split_blocks_give_the_same_figures(seed):
    rows = ledger(seed, 3000, 4)
    others = {name: table.schema.empty_table() for name, table in TABLES.items()}
    rules = Rules.resolve(CalculationSettings(), date(2026, 9, 18), {})
    totals = [daily_totals(sort_rows(rows.slice(start, 1000), LEDGER.order)) for start in (0, 1000, 2000)]
    expected, _ = work_out(ItemInput([sort_rows(rows, LEDGER.order)], others), rules).results()
    actual, _ = work_out(ItemInput(totals, others), rules).results()
    assert {name: plain(each) for name, each in actual.items()} == {
        name: plain(each) for name, each in expected.items()
    }
