"""The forecast pools all items, and yet its results are the same to the last digit however they are split."""

from functools import cache

import pyarrow.parquet as pq
import pytest

import replen_actors
from replen_actors.exports.published import open_table
from replen_actors.planning import memory_input
from replen_actors.settings.folder import Folder
from tests.support import in_process
from tests.support.chains import write_chain
from tests.support.grocery.chain import FIRST_NIGHT, grocery_chain
from tests.support.grocery.loop import history
from tests.support.grocery.tables import Export

SETTINGS = {"country": "GB", "defaults": {"calculation_type": "forecast", "service_level_percent": 95}}
RESULTS = ("forecasts", "proposals")


@cache
def tables():
    books = history(grocery_chain(seed=2))
    books.trade()
    return Export(books, ()).tables()


def calculated(given):
    result = replen_actors.calculate(**given, work_date=FIRST_NIGHT, settings=SETTINGS)
    return {name: result.arrow[name].to_pylist() for name in RESULTS}


@cache
def expected():
    found = calculated(tables())
    assert all(len(rows) > 20 for rows in found.values())
    return found


def published(path, **options):
    run = in_process.run(path, work_date=FIRST_NIGHT, **options)
    assert (run["status"], run["error"]) == ("finished", None)
    return {name: open_table(Folder.open(path), name, "", "", None).read_all().to_pylist() for name in RESULTS}


@pytest.mark.parametrize("chunk_rows", [1, 30_000])
def test_threads_give_the_same_for_any_size_of_chunk(monkeypatch, chunk_rows):
    whole = expected()
    for limit in ("MIN_CHUNK_ROWS", "MAX_CHUNK_ROWS"):
        monkeypatch.setattr(memory_input, limit, chunk_rows)
    assert calculated(tables()) == whole


def test_the_order_of_the_rows_does_not_matter():
    assert calculated({name: rows[::-1] for name, rows in tables().items()}) == expected()


@pytest.mark.parametrize(("chunk_rows", "linked_jobs"), [(8_000, 3), (60_000, 2), (1_000_000, 1)])
def test_the_store_gives_the_same_for_any_size_of_chunk_and_for_a_few_items(tmp_path, chunk_rows, linked_jobs):
    write_chain(tmp_path, {}, SETTINGS | {"jobs": {"nightly": {"chunk_rows": chunk_rows, "linked_jobs": linked_jobs}}})
    for name, rows in tables().items():
        pq.write_table(rows, tmp_path / "input" / f"{name}.parquet")
    assert published(tmp_path) == expected()
    assert published(tmp_path, items="PROMOTED-1|SLOW-3|CHRISTMAS-0") == expected()
