"""Slips in the sheets that planners type themselves."""

from datetime import date

import pytest

import replen_actors
from replen_actors.planning.folder_check import FolderCheck
from replen_actors.settings.folder import Folder
from tests.support import in_process

LEDGER = "item_no,location_code,posting_date,entry_type,quantity\nA,EAST,2026-09-17,Purchase,5\n"


def survey(path, **files):
    (path / "input").mkdir()
    for name, text in {"item_ledger_entries": LEDGER, **files}.items():
        (path / "input" / f"{name}.csv").write_text(text)
    return FolderCheck(Folder.open(path), date(2026, 9, 18))


@pytest.mark.parametrize(
    ("table", "key", "header", "meant"),
    [
        ("parameters", "Item No.", "Lead Tme Days", "lead_time_days"),
        ("parameters", "Item No.", "Location", "location_code"),
        ("parameters", "Item No.", "Variant", "variant_code"),
        ("parameters", "Item No.", "Cover Days", "stock_cover_days"),
        ("vendors", "No.", "Lead Time", "lead_time_days"),
        ("vendors", "No.", "Delivry Weekdays", "delivery_weekdays"),
        ("vendors", "No.", "Minimum order (EUR)", "minimum_order_value"),
        ("locations", "Code", "Replenish Form", "replenish_from"),
    ],
)
def test_a_misspelt_header_is_refused(tmp_path, table, key, header, meant):
    (problem,) = survey(tmp_path, **{table: f"{key},{header}\nA,3\n"}).problems
    assert f"no column '{header}'. Did you mean '{meant}'?" in problem


def test_other_columns_of_parameters_are_named_unless_they_are_notes(tmp_path):
    found = survey(tmp_path, parameters="item_no,reorder_point,Vendor Name,Max,# Cover\nA,3,x,9,y\n")
    (warning,) = found.warnings
    assert "have no effect: Vendor Name, Max." in warning
    assert not found.problems


def test_business_centrals_vendor_list_loads_with_the_terms_typed_into_it(tmp_path):
    own = (
        "No.,Name,Name 2,Responsibility Center,Location Code,Post Code,Country/Region Code,Phone No.,Contact,E-Mail,"
        "Purchaser Code,Vendor Posting Group,Pay-to Vendor No.,Payment Terms Code,Currency Code,Search Name,Blocked,"
        "Last Date Modified,Shipment Method Code,Lead Time Calculation,Base Calendar Code,Balance (LCY),"
        "Outstanding Orders (LCY),Priority,Address,City,Amount"
    )
    rows = (
        f"{own},Order Days,Min Order Value\nV1{',x' * own.count(',')},weekdays,600\nLANDLORD{',' * own.count(',')},,\n"
    )
    found = survey(tmp_path, vendors=rows, items="No.,Vendor No.\nA,V1\n")
    (warning,) = found.warnings
    assert (
        "have no effect: Lead Time Calculation. A vendor's terms are lead_time_days" in warning and not found.problems
    )
    assert not in_process.run(tmp_path, work_date=date(2026, 9, 18))["warnings"]
    vendor = replen_actors.read("vendors", tmp_path).set_index("vendor_no").loc["V1"]
    assert (vendor["order_weekdays"], vendor["minimum_order_value"]) == ("Mon Tue Wed Thu Fri", 600)


def test_terms_of_a_vendor_that_no_item_uses_are_named(tmp_path):
    (tmp_path / "replen.toml").write_text("defaults.vendor_no = 'ANY'")
    found = survey(
        tmp_path,
        vendors="vendor_no,lead_time_days\nANY,1\n100,2\nOTHER,3\nLANDLORD,\n",
        items="item_no,vendor_no\nA,0100\n",
        parameters="item_no,location_code,vendor_no\nA,EAST,OTHER\n",
    )
    (warning,) = found.warnings
    assert warning.startswith("vendors.csv, row 3: no item is bought from vendor '100'")
    assert warning.endswith("Did you mean '0100'?")
    assert in_process.run(tmp_path, work_date=date(2026, 9, 18))["warnings"] == [warning]


def test_purchase_lines_that_go_missing_stop_a_night_that_is_no_order_day(tmp_path):
    (tmp_path / "replen.toml").write_text("defaults = { stock_cover_days = 7, order_weekdays = 'Mon' }")
    survey(tmp_path, purchase_lines="item_no,location_code,outstanding_qty_base\nA,EAST,50\n")
    assert not in_process.run(tmp_path, work_date=date(2026, 9, 18))["error"]
    (tmp_path / "input/purchase_lines.csv").unlink()
    assert "There is no purchase_lines tonight" in in_process.run(tmp_path, work_date=date(2026, 9, 19))["error"]


def test_codes_that_exist_nowhere_are_named(tmp_path):
    (tmp_path / "replen.toml").write_text("defaults.replenish_from = 'mean'")
    found = survey(
        tmp_path,
        parameters="item_no,location_code,replenish_from\nA,EAST,MAIN\nB,,MAINN\n,EST,MAIN\n",
        locations="location_code,replenish_from\nMAIN,MAIN\nWEST,MIAN\nMEAN2,\n",
    )
    assert [warning.split(" is neither")[0] for warning in found.warnings] == [
        "defaults.replenish_from 'MEAN'",
        "parameters.csv, row 3: item_no 'B'",
        "parameters.csv, row 4: location_code 'EST'",
        "parameters.csv, row 3: replenish_from 'MAINN'",
        "locations.csv, row 3: replenish_from 'MIAN'",
    ]
    day = date(2026, 9, 18)
    assert sorted(in_process.run(tmp_path, work_date=day)["warnings"]) == sorted(found.warnings)
    files = {file.stem: file for file in (tmp_path / "input").iterdir()}
    in_memory = replen_actors.calculate(**files, work_date=day, settings={"defaults": {"replenish_from": "mean"}})
    assert sorted(each.split("'")[1] for each in in_memory.warnings) == ["B", "EST", "MAINN", "MEAN", "MIAN"]


def test_stock_below_zero_is_summed_over_all_files(tmp_path):
    (ledger := tmp_path / "input/item_ledger_entries").mkdir(parents=True)
    for day in range(1, 9):  # item n gets 1 a day, and sells n on the last
        rows = [
            f"{n},EAST,2026-09-0{day},Purchase,1\n{n},EAST,2026-09-0{day},Sale,{-n * (day == 8)}" for n in range(12)
        ]
        (ledger / f"{day}.csv").write_text("\n".join([LEDGER.splitlines()[0], *rows]))
    (warning,) = FolderCheck(Folder.open(tmp_path), date(2026, 9, 9)).warnings
    assert warning.startswith("3 of 12 SKUs end below zero")
