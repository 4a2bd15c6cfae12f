import csv
from collections import Counter
from datetime import date
from decimal import Decimal

from cluster.demo import COLUMNS, write_demo

WORK_DATE = date(2026, 9, 18)


def demo(folder):
    write_demo(folder, WORK_DATE)
    return {path.stem: path.read_text() for path in (folder / "input").iterdir()}


def test_demo_is_complete_and_repeatable(tmp_path):
    files = demo(tmp_path / "a")
    assert files.keys() == COLUMNS.keys()
    assert files == demo(tmp_path / "b")
    assert all(len(set(map(len, csv.reader(text.splitlines())))) == 1 for text in files.values())


def test_shelves_run_empty_but_never_negative(tmp_path):
    ledger = list(csv.DictReader(demo(tmp_path)["item_ledger_entries"].splitlines()))
    stock, sell_outs = Counter(), 0
    for row in ledger:
        sku = row["item_no"], row["variant_code"], row["location_code"]
        stock[sku] += Decimal(row["quantity"])
        assert stock[sku] >= 0 or row["item_no"] == "90000"
        sell_outs += stock[sku] == 0
    assert sell_outs > 100
    assert (ledger[0]["posting_date"], ledger[-1]["posting_date"]) == ("2026-05-21", "2026-09-17")
