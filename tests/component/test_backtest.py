"""The back-test: what it may know, that it orders as a real night does, and what it reports."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import replen_actors
from cluster.cli import main
from replen_actors.base.arrays import SCALE, day_from_number
from replen_actors.planning.backtest.plan import backtest_in_memory, plan_trial
from replen_actors.planning.backtest.policies import PastNight
from replen_actors.planning.backtest.replay import Simulation
from replen_actors.planning.backtest.report import finding
from replen_actors.planning.backtest.trial import AVERAGE, FIRST_FORECAST
from replen_actors.planning.local_runner import InMemory, run_plan
from replen_actors.planning.memory_input import read_input
from replen_actors.reports.backtest import as_page
from replen_actors.settings.backtest import BacktestOptions
from replen_actors.settings.folder import Settings
from tests.support import in_process
from tests.support.trading import CATEGORIES, LAST_DAY, traded_chain, write_input

DEFAULTS = {"calculation_type": "forecast", "service_level_percent": 95, "lead_time_days": 2}
NETWORK = {"replenish_from": "WH", "transfer_lead_time_days": 1, "order_multiple": 12, "transfer_multiple": 2}
FROM = LAST_DAY - timedelta(20)
LEDGER = "item_ledger_entries"


def backtest(tables, defaults=DEFAULTS, **options):
    return backtest_in_memory(tables, Settings(defaults=defaults), BacktestOptions(**{"from": FROM} | options))


def by_name(report):
    return {each["name"]: each for each in report["policies"]}


def with_entries(tables, *rows):
    return tables | {LEDGER: pd.concat([tables[LEDGER], pd.DataFrame(rows, columns=tables[LEDGER].columns)])}


def demand_since(rows, column="posting_date"):
    rows = rows[rows[column] >= FROM]
    return abs(rows[rows.get("entry_type", pd.Series("Sale", rows.index)) == "Sale"].quantity.sum())


def played(tables, defaults):
    """Each night, with the simulation as it is then."""
    settings = Settings(defaults=defaults)
    given = read_input(tables, settings.reading)
    options = BacktestOptions(**{"from": FROM})
    simulation = Simulation(run_plan(plan_trial(InMemory(given), given.overview(), settings, options, LAST_DAY)))
    (items,) = given.item_ranges()
    return ((night, simulation) for night in simulation.nights(items.read(None)))


def test_a_chain_that_never_ran_out_is_reported_as_its_ledger_has_it():
    tables, _ = traded_chain(days_of_stock=40)
    report, ledger = backtest(tables), tables[LEDGER]
    assert list(by_name(report)) == ["actual", "average_usage", *(f"forecast_{level}" for level in (90, 95, 98, 99))]
    assert (report["to"], report["days"], report["skus"], report["estimated_percent"]) == (str(LAST_DAY), 21, 18, 0)
    assert report["demand"] == demand_since(ledger)
    new = ledger[(ledger.item_no == "I5") & (ledger.posting_date == LAST_DAY - timedelta(11))]
    closing = ledger.groupby("posting_date").quantity.sum().cumsum()[FROM:].sum() - new.quantity.sum()
    receipts = ((ledger.posting_date >= FROM) & (ledger.quantity > 0)).sum() - len(new)
    actual = by_name(report)["actual"]
    assert (actual["fill_rate_percent"], actual["lost_sales_value"], actual["order_lines"]) == (100, 0, receipts)
    assert actual["days_of_stock"] == pytest.approx(closing / report["demand"], abs=0.01)
    assert actual["stock_value"] == pytest.approx(2 * closing / 21, abs=0.01)


def test_lost_demand_is_estimated_and_a_higher_level_holds_more_and_loses_less():
    tables, true_demand = traded_chain(items=12, days_of_stock=5)
    report, sold = backtest(tables), demand_since(tables[LEDGER])
    really_lost = demand_since(true_demand, "date") - sold
    assert report["demand"] - sold == pytest.approx(really_lost, rel=0.2)
    assert report["estimated_percent"] == pytest.approx(100 * (1 - sold / report["demand"]), abs=0.01)
    actual, _, *forecasts = report["policies"]
    assert actual["lost_sales_value"] == pytest.approx(3 * (report["demand"] - sold))
    for measure in ("fill_rate_percent", "days_of_stock"):
        assert np.all(np.diff([each[measure] for each in forecasts]) > 0)
    assert forecasts[0]["fill_rate_percent"] > actual["fill_rate_percent"] + 10
    for policy in report["policies"]:
        assert sum(each["order_lines"] for each in policy["categories"]) == policy["order_lines"]


def test_a_shop_whose_only_item_was_out_for_days_lost_sales_on_them():
    days = [LAST_DAY - timedelta(age) for age in range(60, -1, -1)]
    rows = [("A", "S", day, "Sale", -10) for day in days[1:45] + days[56:]]
    rows += [("A", "S", days[0], "Purchase", 440), ("A", "S", days[55], "Purchase", 200)]
    report = backtest({LEDGER: pd.DataFrame(rows, columns=traded_chain(1)[0][LEDGER].columns)})
    assert report["demand"] == pytest.approx(210, rel=0.15)
    assert (
        by_name(report)["forecast_99"]["fill_rate_percent"] > 97 > 55 > by_name(report)["actual"]["fill_rate_percent"]
    )


def test_no_night_knows_of_later_sales_or_of_todays_open_lines():
    tables, _ = traded_chain(days_of_stock=6, warehouse=True)
    ledger, cut = tables[LEDGER].copy(), FROM + timedelta(6)
    ledger.loc[ledger.posting_date > cut, "quantity"] *= 3
    sku = {"item_no": ["I1"], "location_code": "WH", "quantity": 500}
    line = {"item_no": ["I1"], "location_code": "WH", "outstanding_qty_base": 500, "expected_receipt_date": FROM}
    changed = tables | {LEDGER: ledger, "purchase_lines": pd.DataFrame(line), "unposted_sales": pd.DataFrame(sku)}

    def orders(tables):
        nights = played(tables, DEFAULTS | NETWORK)
        return {day_from_number(night.day): np.array([*own.ordered.values()]).tolist() for night, own in nights}

    one, other = orders(tables), orders(changed)
    assert [day for day in one if one[day] == other[day]] == [day for day in one if day <= cut]


@pytest.mark.parametrize(
    "place, method",
    [
        (AVERAGE, {"calculation_type": "average_usage", "stock_cover_days": 14}),
        (FIRST_FORECAST + 1, {}),
        (FIRST_FORECAST + 3, {"service_level_percent": 99}),
    ],
)
def test_a_night_orders_what_a_real_night_would_from_the_same_stock_and_lines(place, method, monkeypatch):
    tables, _ = traded_chain(days_of_stock=5, warehouse=True)
    tables["closed_days"] = pd.DataFrame({"date": [FROM + timedelta(1)], "location_code": "S1"})
    tables["parameters"] = pd.DataFrame({"item_no": ["I4"], "maximum_inventory": 9})
    defaults, seen, order = (
        DEFAULTS | NETWORK | {"lead_time_days": 7, "transfer_lead_time_days": 2},
        {},
        PastNight.order,
    )
    tables[LEDGER] = tables[LEDGER].query(
        "location_code != 'WH' or posting_date == posting_date.min() and quantity > 0"
    )
    tables[LEDGER].loc[tables[LEDGER].location_code == "WH", "quantity"] = 2

    def watched(night, own_place, stock, lines):
        seen[own_place] = stock.copy(), lines
        return order(night, own_place, stock, lines)

    monkeypatch.setattr(PastNight, "order", watched)
    night, simulation = next(played(tables, defaults))
    (stock, lines), skus, work_date = seen[place], night.chosen.skus.to_pandas(), day_from_number(night.day)
    assert (stock == night.by_forecast.figures["inventory"]).all() and len(lines.day)
    on_order = skus.iloc[np.repeat(skus.index, np.diff(lines.first))].assign(
        outstanding_qty_base=lines.quantity / SCALE,
        expected_receipt_date=[work_date + timedelta(int(day)) for day in lines.day],
    )
    real = replen_actors.calculate(
        **tables, purchase_lines=on_order, work_date=work_date, settings={"defaults": defaults | method}
    ).proposals.query("quantity > 0")
    ordered = skus.assign(quantity=simulation.ordered[place] / SCALE).query("quantity > 0")
    columns = ["item_no", "location_code", "quantity"]
    assert ordered[columns].to_numpy().tolist() == real[columns].to_numpy().tolist()
    assert {"WH", "S2"} <= set(ordered.location_code)


def test_stores_get_only_what_their_warehouse_gives_up():
    tables, _ = traded_chain(days_of_stock=5, warehouse=True)
    tables["parameters"] = pd.DataFrame({"location_code": ["WH"], "lead_time_days": 60})
    tables[LEDGER] = tables[LEDGER].query("item_no == 'I0' and not (location_code == 'WH' and posting_date >= @FROM)")
    held = tables[LEDGER].query("posting_date < @FROM").quantity.sum()
    report = backtest(tables, DEFAULTS | NETWORK)
    for policy in report["policies"][1:]:
        assert 0.8 * held < policy["fill_rate_percent"] / 100 * report["demand"] <= held + 0.01


def test_a_cross_dock_keeps_nothing_and_buys_all_that_its_stores_get():
    tables, _ = traded_chain(items=3, days_of_stock=5, warehouse=True)
    tables[LEDGER] = tables[LEDGER].query("item_no != 'I2'")
    tables[LEDGER] = tables[LEDGER][~((tables[LEDGER].location_code == "WH") & tables[LEDGER].quantity.isin((50, 100)))]
    bought = sent = 0
    for night, own in played(tables, DEFAULTS | NETWORK | {"cross_dock": True, "order_weekdays": "Mon"}):
        is_dock, stock = night.chosen.is_warehouse, own.stocks[FIRST_FORECAST]
        bought += own.ordered[FIRST_FORECAST][is_dock].sum()
        sent += own.ordered[FIRST_FORECAST][~is_dock].sum()
        if day_from_number(night.day) > FROM + timedelta(7) and day_from_number(night.day).weekday() == 5:
            assert stock.on_hand[is_dock].max() < 12 * SCALE
    assert bought == pytest.approx(sent, abs=2 * 12 * SCALE) and sent > 100 * SCALE


def test_no_goods_appear_on_their_way_through_a_hub():
    tables, _ = traded_chain(items=2, days_of_stock=5, warehouse=True)
    rows = {"location_code": ["WH", "DC"], "replenish_from": ["DC", "VENDOR"], "lead_time_days": [None, 60]}
    tables["parameters"] = pd.DataFrame(rows)
    tables[LEDGER] = tables[LEDGER].query("item_no == 'I0' and not (location_code == 'WH' and posting_date >= @FROM)")
    tables[LEDGER] = tables[LEDGER].query("location_code != 'WH' or quantity != 50")
    tables = with_entries(tables, ("I0", "DC", FROM - timedelta(9), "Purchase", 40))
    held = tables[LEDGER].query("posting_date < @FROM").quantity.sum()
    report = backtest(tables, DEFAULTS | NETWORK | {"transfer_multiple": 1})
    for policy in report["policies"][1:]:
        assert 0.8 * held < policy["fill_rate_percent"] / 100 * report["demand"] <= held + 0.01


@pytest.mark.parametrize("location", ["WH", "S1"])
def test_a_first_delivery_is_not_ordered_night_after_night(location):
    tables, _ = traded_chain(items=2, days_of_stock=5)
    first = {"parameters": pd.DataFrame({"location_code": [location], "initial_quantity": 500})}
    assert backtest(tables | first, DEFAULTS | NETWORK)["policies"] == backtest(tables, DEFAULTS | NETWORK)["policies"]


def test_a_bulk_sale_and_a_barcode_do_not_swamp_the_figures():
    tables, _ = traded_chain()
    day, clean = FROM + timedelta(5), backtest(tables)
    bulk = [("I0", "S1", day, "Sale", -900), ("I0", "S1", day, "Purchase", 900)]
    barcodes = [("I1", "S3", day, "Sale", -501234567890), ("I2", "S3", day, "Purchase", 501234567890)]
    report = backtest(with_entries(tables, *bulk, *barcodes))
    assert report["skus"] == clean["skus"] - 2 and 0.85 * clean["demand"] < report["demand"] < clean["demand"]
    assert sum("Bulk sales of" in note or "barcode: 2." in note for note in report["notes"]) == 2
    for name in ("actual", "forecast_95"):
        for measure, margin in (("fill_rate_percent", 1), ("days_of_stock", 0.5)):
            assert by_name(report)[name][measure] == pytest.approx(by_name(clean)[name][measure], abs=margin)


def test_locations_add_up_and_set_changes_the_settings():
    tables, _ = traded_chain(warehouse=True)
    parts = [backtest(tables, DEFAULTS | NETWORK, locations=text) for text in ("S1", "<>S1")]
    whole = backtest(tables, set=[f"{key}={value}" for key, value in NETWORK.items()])
    assert sum(part["demand"] for part in parts) == whole["demand"]
    for name, policy in by_name(whole).items():
        assert sum(by_name(part)[name]["order_lines"] for part in parts) == policy["order_lines"]


def test_the_users_level_is_tried_and_what_is_unknown_is_said():
    report = backtest({LEDGER: traded_chain()[0][LEDGER]}, {"service_level_percent": 97.5})
    assert [each["service_level_percent"] for each in report["policies"]] == [None, None, 90, 95, 97.5, 99]
    assert {each[name] for each in report["policies"] for name in ("stock_value", "lost_sales_value")} == {None}
    for missing in ("lead time", "stock_cover_days", "unit_cost", "unit_price"):
        assert any(missing in note for note in report["notes"])


def test_a_history_of_sales_alone_compares_the_methods():
    ledger = traded_chain(days_of_stock=40)[0][LEDGER]
    sales = ledger[ledger.entry_type == "Sale"].drop(columns="entry_type").rename(columns={"posting_date": "date"})
    stock = ledger.groupby(["item_no", "location_code"], as_index=False).quantity.sum()
    report = backtest({"sales_history": sales.assign(quantity=-sales.quantity), "stock_on_hand": stock})
    actual, _, _, forecast, *_ = report["policies"]
    assert actual["days_of_stock"] is actual["fill_rate_percent"] is None and report["estimated_percent"] == 0
    assert forecast["fill_rate_percent"] > 90 and 1 < forecast["days_of_stock"] < 6
    assert as_page(report).count("<circle") == 5


def test_the_finding_compares_at_equal_stock_only_where_the_curve_reaches():
    points = [("", 30, 96), ("", 6, 95), ("Forecast at 90%", 4, 97), ("Forecast at 99%", 8, 99)]
    assert finding([{"label": n, "days_of_stock": d, "fill_rate_percent": f} for n, d, f in points]) == (
        "The real orders lost about 4.00% of demand with 30.0 days of stock, and the forecast at 99% would have lost "
        "1.00% with 8.0 days. Average usage would have lost 5.00% of demand with 6.0 days of stock, and with the same "
        "stock the forecast would have lost 2.00%."
    )


def test_the_page_stands_alone_and_keeps_users_text_as_text():
    page = as_page(backtest(traded_chain()[0]))
    assert "&lt;B&gt;TEA&lt;/B&gt; &amp; CO" in page.replace("b&gt;", "B&gt;") and CATEGORIES[0] in page
    assert page.count("<circle") == 6 and page.count("<table") == 3
    assert not any(text in page.lower() for text in ("<b>", "<script", "src=", "href=", "url("))


def test_a_run_gives_the_same_however_the_items_are_split_and_publishes_nothing(tmp_path):
    tables, _ = traded_chain(items=3, days_of_stock=6, warehouse=True)
    write_input(tmp_path, tables)
    args = {"from": str(FROM), "set": [f"{key}={value}" for key, value in (DEFAULTS | NETWORK).items()]}
    expected = backtest(tables, DEFAULTS | NETWORK)
    assert in_process.run(tmp_path, "backtest", args=args)["summary"]["backtest"] == expected
    with pytest.raises(replen_actors.ReplenError):
        replen_actors.read("item_quantities", tmp_path)

    (tmp_path / "replen.toml").write_text('[jobs.backtest]\nkind = "backtest"\nlinked_jobs = 2\nchunk_rows = 1\n')
    assert in_process.run(tmp_path, work_date=LAST_DAY)["status"] == "finished"
    before = {name: replen_actors.read(name, tmp_path) for name in ("item_quantities", "proposals", LEDGER)}
    split = in_process.run(tmp_path, "backtest", args=args)
    assert split["summary"]["backtest"] == expected and split["stage"]["chunks"] == 3

    write_input(tmp_path, with_entries(tables, ("I0", "S1", LAST_DAY, "Purchase", 70)))
    narrowed = in_process.run(tmp_path, "backtest", args=args, items="I1")["summary"]["backtest"]
    assert narrowed["policies"][3]["categories"] == expected["policies"][3]["categories"][:1]
    for name, rows in before.items():
        pd.testing.assert_frame_equal(replen_actors.read(name, tmp_path), rows)


@pytest.mark.parametrize(
    "options, message",
    [
        ("--from yesterday", "from: Input should be a valid date"),
        ("--from 2026-07-02 --to 2026-07-01", "--from 2026-07-02 is after --to 2026-07-01"),
        ("--locations (S1", "locations: "),
        ("--set lead_time_days", "--set takes KEY=VALUE"),
        ("--set lead_time=3", "lead_time_days"),
        ("--set service_level_percent=0.95", "as in 95 for 95%"),
        ("--set reading.company=X", "--set changes only defaults"),
        ("--to-file report.xlsx", "such as report.html"),
        ("--to-file nowhere/report.html", "There is no folder nowhere"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(options, message, tmp_path, capsys):
    assert main(["--dir", str(tmp_path), "backtest", *options.split()]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options, message",
    [
        ({"from": "2026-03-01"}, "sales are from 2026-03-02 to 2026-07-28"),
        ({"to": "2026-08-01"}, "sales are from 2026-03-02 to 2026-07-28"),
        ({"locations": "NOWHERE"}, "There is nothing to replay"),
    ],
)
def test_days_or_locations_without_sales_are_refused(options, message):
    with pytest.raises(replen_actors.InputError, match=message):
        backtest(traded_chain(items=2)[0], **options)
