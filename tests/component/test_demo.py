import csv
import re
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import pandas as pd
import pytest

from cluster.commands.starting import _show_backtest, _show_results
from cluster.demo import write_demo
from replen_actors.base.weekdays import parse_weekdays
from replen_actors.exports.published import open_table
from replen_actors.settings.folder import Folder
from replen_actors.tables.inputs import TABLES
from tests.support import in_process

WORK_DATE = date(2026, 9, 18)


def demo(folder):
    write_demo(folder, WORK_DATE)
    return {path.stem: path.read_text() for path in (folder / "input").iterdir()}


def test_demo_is_complete_and_repeatable(tmp_path):
    files = demo(tmp_path / "a")
    assert {"item_ledger_entries", "promotions", "parameters"} < files.keys() <= TABLES.keys()
    assert files == demo(tmp_path / "b")
    assert all(len(set(map(len, csv.reader(text.splitlines())))) == 1 for text in files.values())


def test_shelves_run_empty_but_never_negative(tmp_path):
    ledger = list(csv.DictReader(demo(tmp_path)["item_ledger_entries"].splitlines()))
    stock, sell_outs = Counter(), 0
    for row in ledger:
        sku = row["item_no"], row["variant_code"], row["location_code"]
        stock[sku] += Decimal(row["quantity"])
        assert stock[sku] >= 0
        sell_outs += stock[sku] == 0
    assert sell_outs > 100
    assert (ledger[0]["posting_date"], ledger[-1]["posting_date"]) == ("2024-09-18", "2026-09-17")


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
    assert {("NORTH", "CENTRAL"), ("S05", "NORTH")} <= {(row["location_code"], row["source"]) for row in proposals}
    vendors = pd.read_csv(tmp_path / "input/vendors.csv", index_col="vendor_no")["delivery_weekdays"]
    for row in (each for each in proposals if each["kind"] == "purchase"):
        assert parse_weekdays(vendors[row["source"]]) >> row["due_date"].weekday() & 1
    assert Counter(row["reason_code"] for row in proposals).most_common(1)[0][0] == "service_level"
    for words in ("overdue", "manual estimate", "reorder point", "decide by hand"):
        assert any(words in row["reason"] for row in proposals), words
    _show_results(tmp_path)
    suggested = re.search(r"replen explain (\S+) (\S+)", capsys.readouterr().out).groups()
    assert suggested in {(it["item_no"], it["location_code"]) for it in proposals if 0 < it["quantity"] < it["need"]}


def test_the_past_has_weekdays_christmas_and_promotions(tmp_path):
    demo(tmp_path)
    ledger = pd.read_csv(tmp_path / "input/item_ledger_entries.csv", parse_dates=["posting_date"])
    sales = ledger.query("entry_type == 'Sale'")
    by_day = -sales.groupby("posting_date")["quantity"].sum()
    by_weekday = by_day.groupby(by_day.index.day_name()).mean()
    assert by_weekday["Saturday"] > 1.5 * by_weekday["Monday"]
    assert by_day["2025-12-18":"2025-12-24"].mean() > 1.2 * by_day["2025-11-01":"2025-11-28"].mean()

    promotions = pd.read_csv(tmp_path / "input/promotions.csv", parse_dates=["start_date", "end_date"])
    both = sales.merge(promotions, on="item_no")
    day = (both["posting_date"] - both["start_date"]).dt.days
    assert both["quantity"][day.between(0, 6)].sum() / both["quantity"][day.between(-7, -1)].sum() > 1.3


def test_the_demo_ends_with_what_the_backtest_found(tmp_path, capsys):
    demo(tmp_path)
    _show_backtest(tmp_path, WORK_DATE)
    shown = capsys.readouterr().out
    fill_rates = dict(re.findall(r"(What happened|Average usage|Forecast at 95%) +([\d.]+)%", shown))
    assert len(fill_rates) == 3 and all(90 < float(each) <= 100 for each in fill_rates.values())
    assert "The real orders lost" in shown.split("\n\n")[-1]
