"""A store that release 0.1.0 wrote takes the columns that tables have gained since."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable

import replen_actors
from replen_actors.base.arrays import CODE, QUANTITY
from replen_actors.base.packing import pack
from replen_actors.base.storage import Storage
from replen_actors.errors import InputError, NotFound
from replen_actors.exports.published import open_table
from replen_actors.ingest.cleaning import clean_rows
from replen_actors.settings.folder import Folder
from replen_actors.store import staging, stored_manifests
from replen_actors.store.checksums import SectionWriter
from replen_actors.store.files import read_rows
from replen_actors.store.manifest import DataFile
from replen_actors.tables.added_columns import reason_codes
from replen_actors.tables.inputs import TABLES
from tests.support import in_process
from tests.support.console import console
from tests.support.erp import LEDGER, Erp

WORK_DATE = "2026-09-18"


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "support/stored" / "0.1.0.zip", tmp_path)
    return tmp_path


def rows(path, table):
    return open_table(Folder.open(path), table, "", "", None).read_all().to_pylist()


def succeed(path, job, **options):
    run = in_process.run(path, job, **options)
    assert (run["status"], run["error"]) == ("finished", None)
    return run


def sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement, values).fetchall()


def stored_manifest(path, table):
    return json.loads(sql(path / "store/state.db", "SELECT manifest FROM manifests WHERE table_name = ?", table)[0][0])


def test_old_rows_are_read_with_the_new_columns(old):
    assert [row["drop_shipment"] for row in rows(old, "item_ledger_entries")] == [None] * 4
    assert [row["purchasing_blocked"] for row in rows(old, "items")] == [None]
    assert [row["reason_code"] for row in rows(old, "proposals")] == ["below_cover"] * 2


def test_a_staged_file_that_lacks_columns_is_filled_as_its_input_would_be(tmp_path):
    store, items = Storage(str(tmp_path)), clean_rows(TABLES["items"], pa.table({"item_no": ["A"]}), "items.csv", 2)
    with store.create("items/part-0.arrow") as sink:
        staging.write(
            SectionWriter(sink), pack(items.drop_columns(["type", "vendor_no", "blocked"]), "item_no"), "item_no"
        )
        size = sink.tell()
    (row,) = read_rows(store, "items", [DataFile("items", "part-0.arrow", 1, size, "A", "A")]).to_pylist()
    assert (row["item_no"], row["type"], row["vendor_no"], row["blocked"]) == ("A", "Inventory", "", None)


def test_a_reason_in_words_gives_its_code():
    cases = [
        (0, 0, "out of stock for the whole sales profile, so decide by hand", "decide_by_hand"),
        (5, 5, "stock is 0; out of stock for the whole sales profile, so decide by hand", "below_reorder_point"),
        (2, 5, "stock is at or below the reorder point", "warehouse_short"),
        (6, 5, "stock will not cover its stores", "stores_demand"),
        (5, 5, "stock will not last", "below_cover"),
    ]
    quantity, need, reason, codes = zip(*cases, strict=True)
    stored = {"quantity": pa.array(quantity, QUANTITY), "need": pa.array(need, QUANTITY)}
    assert reason_codes(pa.table(stored | {"reason": pa.array(reason, CODE)})).to_pylist() == list(codes)


def test_the_first_publication_shuts_out_earlier_releases(old):
    def store_format():
        return json.loads((old / "store/replen.json").read_text())["format"]

    succeed(old, "pull", dry_run=True)
    assert store_format() == 1
    succeed(old, "nightly", work_date=WORK_DATE)
    assert store_format() == 2


def test_a_file_that_has_a_new_column_is_read_again_once(old):
    (old / "input/items.csv").write_text("item_no,vendor_no,Purchasing Blocked\n0070,V1,Yes\n")
    manifest = stored_manifest(old, "items")
    manifest["sources"]["items.csv"]["stamp"] = (
        Storage(str(old / "input")).stamp("items.csv") + " {}"
    )  # as 0.1.0 had it
    sql(old / "store/state.db", "UPDATE manifests SET manifest = ? WHERE table_name = 'items'", json.dumps(manifest))
    assert succeed(old, "nightly", work_date=WORK_DATE)["summary"]["files_read"] == ["items.csv"]
    assert rows(old, "items")[0]["purchasing_blocked"] is True
    assert succeed(old, "nightly", work_date=WORK_DATE)["summary"]["files_read"] == []


def test_a_counter_goes_on_and_reconciling_fills_the_old_rows(old):
    erp = Erp(f"sqlite:///{old}/erp.db")
    erp.add_field(LEDGER, "Drop Shipment")
    erp.update(LEDGER, {"entry_no": 5}, drop_shipment=True)
    erp.post(6, drop_shipment=True)

    def flags():
        outside = DeltaTable(old / "store/item_ledger_entries").to_pyarrow_table(engine="datafusion").to_pylist()
        own = {row["entry_no"]: row["drop_shipment"] for row in rows(old, "item_ledger_entries")}
        assert {row["entry_no"]: row["drop_shipment"] for row in outside} == own
        return own

    (warning,) = succeed(old, "pull")["warnings"]
    assert "'Drop Shipment'" in warning
    assert "--reconcile" in warning
    assert flags() == {1: None, 2: None, 4: None, 5: None, 6: True}
    assert not succeed(old, "pull", reconcile=True)["warnings"]
    assert flags() == {1: False, 2: False, 4: False, 5: True, 6: True}


def test_a_table_that_the_store_never_had_is_added(old):
    (old / "input/assembly_headers.csv").write_text(
        "item_no,location_code,remaining_qty_base,due_date\n0070,S1,4,2026-09-20\n"
    )
    succeed(old, "nightly", work_date=WORK_DATE)
    assert rows(old, "item_quantities")[0]["qty_on_assembly_order"] == 4
    assert (
        str(DeltaTable(old / "store/assembly_headers").to_pyarrow_table(engine="datafusion")["due_date"][0])
        == "2026-09-20"
    )


@pytest.mark.parametrize("options", [{}, {"items": "0070"}])
def test_a_result_table_that_the_store_never_had_is_added(old, options):
    state = old / "store/state.db"
    sql(state, "DELETE FROM manifests WHERE table_name = 'item_quantities'")
    for column in ("manifests", "versions"):
        sql(state, f"UPDATE publications SET {column} = json_remove({column}, '$.item_quantities')")
    shutil.rmtree(old / "store/item_quantities")
    with pytest.raises(NotFound, match="`replen run` loads and calculates"):
        rows(old, "item_quantities")
    assert replen_actors.explain("0070", "S1", dir=old)["proposal"]["row"]["quantity"] == 11
    succeed(old, "nightly", work_date=WORK_DATE, **options)
    outside = DeltaTable(old / "store/item_quantities").to_pyarrow_table(engine="datafusion")
    assert len(rows(old, "item_quantities")) == len(outside) > 0


def test_manifests_are_stored_under_the_names_that_0_1_0_gave_them(old):
    before = stored_manifest(old, "item_ledger_entries")
    after = json.loads(stored_manifests.to_json(stored_manifests.from_json(json.dumps(before))))
    assert after["sources"] == before["sources"]
    assert [[file["name"] for file in files] for files in after["runs"]] == [
        [file["name"] for file in files] for files in before["runs"]
    ]


def test_stored_rules_may_lack_or_have_other_names(old):
    manifest = stored_manifest(old, "proposals")
    whole = stored_manifests.from_json(json.dumps(manifest))
    rules = manifest["bases"][0]["rules"]
    del rules["overdue_days"], rules["defaults"]["sales_profile"], rules["windows"]["sales"]
    rules["no_longer_known"] = 1
    read = stored_manifests.from_json(json.dumps(manifest)).bases[0].rules
    assert (read.overdue_days, read.windows) == (60, whole.bases[0].rules.windows)
    assert read.defaults["sales_profile"] == "DEFAULT"
    assert (read.defaults["calculation_type"], read.defaults["stock_cover_days"]) == ("manual_estimate", 7)
    assert stored_manifests.from_json(stored_manifests.to_json(whole)) == whole


def test_a_manifest_of_a_later_form_is_refused():
    with pytest.raises(InputError, match="Upgrade Replen"):
        stored_manifests.from_json(json.dumps({"form": stored_manifests.FORM + 1}))


def test_a_few_items_are_spliced_into_old_results(old):
    before = rows(old, "proposals")
    (old / "input/unposted_sales.csv").write_text("item_no,location_code,quantity\nB,S1,1\n")
    succeed(old, "nightly", items="B")
    after = rows(old, "proposals")
    assert after[:2] == before
    assert [row["item_no"] for row in after[2:]] == ["B"]
    outside = DeltaTable(old / "store/proposals").to_pyarrow_table(engine="datafusion")
    assert sorted(outside["reason_code"].to_pylist()) == sorted(row["reason_code"] for row in after)
    assert replen_actors.explain("0070", "S1", dir=old)["proposal"]["row"]["quantity"] == 11


def test_old_results_are_pushed_to_old_targets(old):
    columns = "item_no, variant_code, location_code, kind, source, quantity NUMERIC, need, cost, due_date, reason"
    sql(old / "erp.db", f"CREATE TABLE orders ({columns})")
    settings = (old / "replen.toml").read_text().replace('["orders"]', '["orders", "to_sql"]')
    subjob = '[subjobs.to_sql]\nfrom = "proposals"\nto = { connection = "erp", table = "orders" }\ntruncate = true\n'
    (old / "replen.toml").write_text(settings + subjob)
    succeed(old, "push")
    assert sql(old / "erp.db", "SELECT location_code, quantity FROM orders") == [("S1", 11), ("S2", 14)]
    pushed = list(csv.DictReader((old / "results/orders.csv").read_text().splitlines()))
    assert [list(row) for row in pushed] == [list(row) for row in rows(old, "proposals")]


def test_old_results_are_explained_without_a_warning(old):
    told = replen_actors.explain("0070", "S1", dir=old)
    assert (told["warnings"], told["proposal"]["steps"]["quantity"]) == ([], 11)


def test_the_console_shows_old_results(old):
    with console(old) as served:
        for page in ("proposals", "proposals?sort=pulled_forward", "stock-outs", "item?item=0070&location=S1"):
            assert "0070" in served.client.get(f"/console/{page}").raise_for_status().text
