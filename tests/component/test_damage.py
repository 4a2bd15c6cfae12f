"""A stored file that is damaged or missing is named and rebuilt, and never changes an order."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import replen_actors
from replen_actors.base.arrays import sort_rows
from replen_actors.base.storage import Storage
from replen_actors.errors import DamagedFile, ReplenError
from replen_actors.ingest.cleaning import clean_rows
from replen_actors.store import parquet, staging
from replen_actors.store.files import read_rows, write_file
from replen_actors.store.index import read_index
from replen_actors.store.load_tasks import Merge
from replen_actors.store.manifest import Selection
from replen_actors.tables.inputs import LEDGER
from tests.support import erp, in_process
from tests.support.small_store import WORK_DATE, current_files, flip, night, orders, write_input

PULL = """
defaults.stock_cover_days = 7
connections.erp.url = "sqlite:///erp.db"
jobs.pull = { kind = "replicate", subjobs = ["ledger"] }
[subjobs.ledger]
from = { connection = "erp", table = "Item Ledger Entry" }
to = "item_ledger_entries"
counter = "Entry No_"
"""


@pytest.fixture
def chain(tmp_path):
    write_input(tmp_path)
    night(tmp_path)
    return tmp_path


def small_ledger():
    rows = {"item_no": list("ABCDEF"), "location_code": ["S1"] * 6, "posting_date": ["2026-09-01"] * 6}
    rows |= {"entry_type": ["Sale"] * 6, "quantity": [-1, -2, -3, -4, -5, -6]}
    return sort_rows(clean_rows(LEDGER, pa.table(rows), "ledger.csv", 2), LEDGER.order)


@pytest.mark.parametrize("staged", [False, True])
def test_a_flipped_bit_in_any_byte_is_caught_or_changes_nothing(tmp_path, monkeypatch, staged):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 2)
    monkeypatch.setattr(staging, "_BATCH_ROWS", 2)
    store, middle = Storage(str(tmp_path)), Selection("D", "E")
    file = write_file(store, LEDGER.name, small_ledger(), staged)
    expected, unnoticed = read_rows(store, LEDGER.name, [file], middle).to_pylist(), 0
    assert [row["item_no"] for row in expected] == ["D"]
    for byte in range(file.size_bytes):
        flip(tmp_path / file.path, byte * 8 + byte % 8)
        with pytest.raises(DamagedFile, match=file.name):
            read_rows(store, LEDGER.name, [file])
        try:
            assert byte % 8 or read_rows(store, LEDGER.name, [file], middle).to_pylist() == expected
            unnoticed += byte % 8 == 0
        except DamagedFile:
            pass
        flip(tmp_path / file.path, byte * 8 + byte % 8)
    assert unnoticed, "a reader of some rows checks only their part of the file"

    for byte in range((index := tmp_path / file.index_path).stat().st_size):
        flip(index, byte * 8)
        with pytest.raises(DamagedFile, match=index.name):
            read_index(store, file)
        flip(index, byte * 8)


def test_each_section_ends_where_its_row_group_does(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 2)
    file = write_file(Storage(str(tmp_path)), LEDGER.name, small_ledger())
    metadata = pq.read_metadata(tmp_path / file.path)
    lasts = [metadata.row_group(group).column(metadata.num_columns - 1) for group in range(3)]
    ends = [(last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size for last in lasts]
    assert [end for end, _ in file.sections] == [*ends, file.size_bytes]


def damage(file, dice):
    content = file.read_bytes()
    match dice.choice(["flip", "flip", "flip", "cut", "zero", "delete"]):
        case "flip":
            flip(file, dice.randrange(len(content) * 8))
        case "cut":
            file.write_bytes(content[: dice.randrange(len(content))])
        case "zero":
            file.write_bytes(bytes(len(content)))
        case "delete":
            file.unlink()


def test_random_damage_never_changes_an_order(chain):
    expected, dice, noticed = orders(chain), random.Random(16), 0
    for _ in range(25):
        victims = dice.sample(current_files(chain), dice.choice([1, 1, 3]))
        for file in victims:
            damage(file, dice)
        try:
            assert orders(chain) == expected
        except ReplenError as error:
            assert any(file.name in str(error) for file in victims)
        warnings = " ".join(night(chain)["warnings"])
        assert orders(chain) == expected
        inputs = [file for file in victims if file.parent.name in (LEDGER.name, "items", "purchase_lines")]
        assert all(str(file) in warnings for file in inputs)
        noticed += bool(inputs)
    assert noticed > 3
    assert night(chain)["warnings"] == []


def test_a_deleted_ledger_file_is_loaded_again_in_the_same_run(chain):
    expected, (file,) = orders(chain), (chain / "store" / LEDGER.name).glob("*.parquet")
    file.unlink()
    with pytest.raises(ReplenError, match=f"{file.name} is missing. `replen run`"):
        replen_actors.read(LEDGER.name, chain)
    run = night(chain)
    assert f"{file} is missing" in run["warnings"][0]
    assert len(run["summary"]["files_read"]) == 2
    assert sum(linked["items_total"] for linked in run["linked_jobs"]) == 8
    assert orders(chain) == expected
    assert len(pq.read_table(DeltaTable(file.parent).file_uris())) == run["summary"]["entries"]


def test_a_store_that_has_lost_every_table_is_made_anew(chain):
    expected = orders(chain)
    for folder in filter(Path.is_dir, (chain / "store").iterdir()):
        shutil.rmtree(folder)
    assert "is missing" in night(chain)["warnings"][0]
    assert orders(chain) == expected


def test_damaged_figures_of_the_last_good_night_do_not_block_tonight(chain):
    flip(file := next((chain / "store/item_quantities").glob("*.parquet")), 100)
    lines = chain / "input/purchase_lines.csv"
    lines.write_text(lines.read_text().replace(",5,", ",6,", 1))  # so that the figures are compared
    assert str(file) in night(chain)["warnings"][0]


def test_the_guards_still_stop_an_accident_while_a_file_is_rebuilt(chain):
    next((chain / "store" / LEDGER.name).glob("*.parquet")).unlink()
    (chain / "input/purchase_lines.csv").unlink()
    run = in_process.run(chain, work_date=WORK_DATE)
    assert run["cause"] == "doubtful_input" and "purchase_lines" in run["error"]


def test_a_run_of_some_items_cannot_mend_a_result_and_says_what_does(chain):
    flip(file := next((chain / "store/proposals").glob("*.parquet")), 100)
    error = in_process.run(chain, items="I1")["error"]
    assert str(file) in error and "A run of all items" in error


def test_rows_that_wait_to_be_merged_are_checked_too(chain, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("other")
    write_input(tmp_path)
    spoiled = []

    def spoil(task):
        if isinstance(task, Merge) and not spoiled:
            spoiled.append(tmp_path / "store" / task.new[0].path)
            flip(spoiled[0], task.new[0].sections[1][0] * 8 - 200)

    run = night(tmp_path, before=spoil)
    assert str(spoiled[0]) in run["warnings"][0]
    assert orders(tmp_path) == orders(chain)


def test_a_pulled_table_is_fetched_again_only_when_asked(tmp_path):
    (tmp_path / "replen.toml").write_text(PULL)
    erp.Erp(f"sqlite:///{tmp_path}/erp.db").post(1, 2, 3)
    assert in_process.run(tmp_path, "pull")["status"] == "finished"
    expected = replen_actors.read(LEDGER.name, tmp_path)

    (index,) = (tmp_path / "store" / LEDGER.name / "_index").iterdir()
    index.unlink()
    assert "written anew" in in_process.run(tmp_path, "pull", reconcile=True)["warnings"][0]

    flip(file := next((tmp_path / "store" / LEDGER.name).glob("*.parquet")), 100)
    error = in_process.run(tmp_path, work_date="2026-09-18")["error"]
    assert str(file) in error and "`replen run pull --reconcile`" in error
    assert in_process.run(tmp_path, "pull", reconcile=True)["status"] == "finished"
    assert replen_actors.read(LEDGER.name, tmp_path).equals(expected)


def test_a_changed_manifest_stops_the_run(chain):
    with closing(sqlite3.connect(chain / "store/state.db")) as database, database:
        database.execute("""UPDATE manifests SET manifest = replace(manifest, '"last":"I7"', '"last":"I3"')""")
    assert "The state database is damaged" in in_process.run(chain, work_date=WORK_DATE)["error"]


def test_a_damaged_marker_and_state_file_are_named(chain):
    flip(chain / "store/replen.json", 1)
    error = in_process.run(chain, work_date=WORK_DATE)["error"]
    assert "replen.json is damaged" in error
    (chain / "store/replen.json").write_text(error.partition("write ")[2].removesuffix(" in it."))
    night(chain)
    flip(chain / "store/state.db", 1)
    with pytest.raises(ReplenError, match=r"is damaged: in .*state\.db"):
        orders(chain)


def test_a_damaged_delta_log_is_written_anew_once_it_is_removed(chain):
    log = chain / "store/proposals/_delta_log"
    (log / f"{2:020}.json").write_text("{ not JSON")
    assert "_delta_log is damaged, remove it" in in_process.run(chain, work_date=WORK_DATE)["error"]
    shutil.rmtree(log)
    night(chain)
    assert len(pq.read_table(DeltaTable(log.parent).file_uris())) == len(orders(chain))
