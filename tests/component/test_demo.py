import csv
import re
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import pytest

from cluster.commands.starting import _show_results
from cluster.demo import COLUMNS, write_demo
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from tests.support import in_process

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


@pytest.mark.parametrize("weekday", range(7))
def test_the_demo_shows_every_kind_of_result_on_any_day(tmp_path, capsys, weekday):
    write_demo(tmp_path, work_date := WORK_DATE + timedelta(weekday))
    run = in_process.run(tmp_path, work_date=work_date)
    assert (run["status"], run["warnings"]) == ("finished", [])
    folder = Folder.open(tmp_path)
    assert folder.settings.jobs["nightly"].schedule
    proposals, periods = (
        open_table(folder, name, "", "", None).read_all().to_pylist() for name in ("proposals", "out_of_stock")
    )
    assert {row["date_in_stock"] is None for row in periods} == {True, False}
    assert {("purchase", "CENTRAL"), ("purchase", "S08"), ("transfer", "S01")} <= {
        (row["kind"], row["location_code"]) for row in proposals
    }
    for words in ("overdue", "manual estimate", "reorder point", "decide by hand"):
        assert any(words in row["reason"] for row in proposals), words
    _show_results(tmp_path)
    suggested = re.search(r"replen explain (\S+) (\S+)", capsys.readouterr().out).groups()
    assert suggested in {(it["item_no"], it["location_code"]) for it in proposals if 0 < it["quantity"] < it["need"]}
