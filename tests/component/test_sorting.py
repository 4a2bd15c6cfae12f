"""Sorting and packing rows into a data file loses nothing."""

import itertools

import pyarrow as pa
import pytest

from replen_actors.base.arrays import plain, sort_rows
from replen_actors.base.storage import Storage
from replen_actors.store.files import read_rows, write_file
from replen_actors.store.manifest import Selection
from replen_actors.tables.inputs import LEDGER
from tests.support.random_ledger import ledger


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize(("seed", "items"), [(0, 1), (1, 3), (2, 128), (3, 129), (9, 40_000)])
def test_a_file_gives_back_any_range_of_its_items(tmp_path, staged, seed, items):
    store, rows = Storage(str(tmp_path)), ledger(seed, 140_000, items)
    file = write_file(store, LEDGER.name, rows if staged else sort_rows(rows, LEDGER.order), staged)
    cuts = ["", "0", "1", "2", "55", "55!", None]
    parts = [read_rows(store, LEDGER.name, [file], Selection(*ends)) for ends in itertools.pairwise(cuts)]
    assert plain(pa.concat_tables(parts)).sort_by("source_row").equals(plain(rows))
