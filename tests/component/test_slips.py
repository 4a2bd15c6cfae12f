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
