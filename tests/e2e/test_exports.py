"""Real exports through `replen run`, where files arrive on different nights."""

import pytest

from tests.support import exports
from tests.support.exports import WORK_DATE, as_csv

HEADER = ["Item No.", "Location Code", "Posting Date", "Entry Type", "Quantity"]


def run(folder, status=0):
    return folder.json("run", "--work-date", WORK_DATE, "--allow-shrink", status=status)


def write_night(folder, name, items, day="2026-09-17", quantity="1"):
    (ledger := folder.input / "item_ledger_entries").mkdir(exist_ok=True)
    (ledger / name).write_text(as_csv([HEADER, *([item, "S", day, "Purchase", quantity] for item in items)], ";"))


@pytest.mark.parametrize("route", exports.ROUTES)
def test_each_route_publishes_the_clean_tables(served, route):
    exported = []
    for save in (exports.clean, route):
        served.clear()
        save(served.input)
        assert run(served)["warnings"] == []
        exported.append(served.replen("export", "item_quantities").stdout)
    assert exported[0] == exported[1] and "0070,,KØGE,2026-09-18,1249.5" in exported[0]


def test_a_later_file_that_repeats_a_day_or_has_lost_its_zeros_is_refused(served):
    items = [f"00{n}" for n in range(1, 7)]
    write_night(served, "first.csv", items)
    run(served)
    write_night(served, "second.csv", items[::-1])
    assert "first.csv and item_ledger_entries/second.csv repeat" in run(served, status=2)["error"]
    write_night(served, "second.csv", ["1"], day="2026-09-18")
    assert "leading zeros" in run(served, status=2)["error"]
    write_night(served, "second.csv", ["001"], day="2026-09-18")
    assert run(served)["summary"]["entries"] == 7


def test_a_changed_reading_setting_reads_the_files_again(served):
    write_night(served, "a.csv", ["A"], quantity="1,250")
    assert "reading.decimal_separator" in run(served, status=2)["error"]
    for mark, inventory in ((",", "1.25"), (".", "1250")):
        served.settings(f'reading.decimal_separator = "{mark}"')
        run(served)
        assert f"A,,S,2026-09-18,{inventory}," in served.replen("export", "item_quantities").stdout


def test_an_exported_workbook_compares_as_equal(served, tmp_path):
    exports.clean(served.input)
    run(served)
    served.replen("export", "item_quantities", "--to", tmp_path / "ours.xlsx")
    assert "3 SKUs agree, and 0 differ" in served.replen("compare", tmp_path / "ours.xlsx").stdout
    (tmp_path / "theirs.csv").write_text("Item No.,Location Code,Inventory\n0070,KØGE,7\n", "utf-8")
    shown = served.replen("compare", tmp_path / "theirs.csv", "--to", tmp_path / "all.csv").stdout
    assert "1: stock" in shown and "2: only in Replen" in shown
    assert len((tmp_path / "all.csv").read_text("utf-8").splitlines()) == 4
