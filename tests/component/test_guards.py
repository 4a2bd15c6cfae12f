"""Accidents to the demo chain's input on the night after a good one, and ordinary things that look like them."""

import shutil
from datetime import date, timedelta

import pandas as pd
import pytest

import replen_actors
from cluster.demo import write_demo
from replen_actors.explanations.wording import sections
from tests.support.chains import BY_AVERAGE
from tests.support.guarded import Shop

TODAY = date(2026, 10, 1)
LEDGER = "item_ledger_entries.csv"
MILK = "10000"
SETTINGS = {"defaults": BY_AVERAGE | {"stock_cover_days": 7}}


def ago(days):
    return (TODAY - timedelta(days)).isoformat()


YESTERDAY = ago(1)


@pytest.fixture(scope="module")
def good_night(tmp_path_factory):
    """Half of the demo chain's items, which have had one night. Each test gets a copy."""
    shop = Shop(tmp_path_factory.mktemp("guards") / "chain", TODAY, SETTINGS)
    write_demo(shop.path, TODAY, history_days=120)
    for name in (LEDGER, "purchase_lines.csv"):
        change(shop, name, lambda rows: rows[rows["item_no"] < "40100"])
    assert not shop.passes()
    return shop.path


@pytest.fixture
def shop(good_night, tmp_path):
    return Shop(shutil.copytree(good_night, tmp_path / "chain"), TODAY, SETTINGS)


@pytest.fixture
def new_shop(shop):
    """The same input, with nothing run yet."""
    shutil.rmtree(shop.path / "store")
    return shop


def read(shop, name):
    return pd.read_csv(shop.file(name), dtype=str, keep_default_na=False)


def change(shop, name, how):
    shop.write(name, how(read(shop, name)))


def add(shop, name, *rows):
    change(shop, name, lambda old: pd.concat([old, pd.DataFrame(rows, dtype=str)]))


def entry(entry_type, quantity, day=YESTERDAY, item=MILK, location="S01"):
    codes = {"item_no": item, "location_code": location}
    return codes | {"posting_date": day, "entry_type": entry_type, "quantity": quantity}


def keep(name, which):
    return lambda shop: change(shop, name, lambda rows: rows[which(rows)])


def with_positive_sales(shop):
    change(
        shop,
        LEDGER,
        lambda rows: rows.assign(
            quantity=rows["quantity"].mask(rows["entry_type"] == "Sale", rows["quantity"].str.lstrip("-"))
        ),
    )


def with_yesterdays_lines(shop):
    lines = read(shop, "purchase_lines.csv")
    shop.file("purchase_lines.csv").unlink()
    shop.write("purchase_lines/today.csv", lines)
    shop.write("purchase_lines/yesterday.csv", lines.assign(line_no="2"))


def with_unfinished_lines(shop):
    shop.file("purchase_lines.csv").rename(shop.file("purchase_lines.csv.tmp"))


SHOWN_BY_ITSELF = {
    "unfinished lines": (with_unfinished_lines, "purchase_lines.csv.tmp is still being written"),
    "no openings": (keep(LEDGER, lambda rows: rows["posting_date"] > ago(100)), "lacks opening balances"),
    "three days": (
        keep(LEDGER, lambda rows: ~rows["posting_date"].between(ago(12), ago(10))),
        f"no sales from {ago(12)} to {ago(10)}",
    ),
    "positive sales": (with_positive_sales, "have the sign of a return"),
    "yesterday's lines": (with_yesterdays_lines, "purchase_lines has the same quantity and date twice"),
}
ACCIDENTS = SHOWN_BY_ITSELF | {
    "no lines": (lambda shop: shop.file("purchase_lines.csv").unlink(), "There is no purchase_lines tonight"),
    "a header": (keep("purchase_lines.csv", lambda rows: rows.index < 0), "purchase_lines has lost lines"),
    "30% of the lines": (
        keep("purchase_lines.csv", lambda rows: rows.index < 0.3 * len(rows)),
        "purchase_lines has lost lines",
    ),
    "no parameters": (lambda shop: shop.file("parameters.csv").unlink(), "parameters has 0 rows, and had 10"),
    "no openings": (SHOWN_BY_ITSELF["no openings"][0], "Put back its opening balances"),
    "one store": (keep(LEDGER, lambda rows: rows["location_code"] != "S03"), "lacks .* entries .* at S03"),
}


@pytest.mark.parametrize("name", ACCIDENTS)
def test_an_accident_stops_the_night_until_it_is_accepted(shop, name):
    happen, message = ACCIDENTS[name]
    happen(shop)
    shop.stops(message)
    if name != "unfinished lines":
        assert shop.run()["status"] == "finished"  # what was accepted does not stop the next run


@pytest.mark.parametrize("name", SHOWN_BY_ITSELF)
def test_some_accidents_show_with_no_night_to_compare_with(new_shop, name):
    happen, message = SHOWN_BY_ITSELF[name]
    happen(new_shop)
    new_shop.refuses(message)
    if name != "unfinished lines":  # calculate() is given tables, and sees no folder
        with pytest.raises(replen_actors.InputError, match=rf"(?s){message}.*allow_shrink=True"):
            new_shop.calculate()
        assert any(message in warning for warning in new_shop.calculate(allow_shrink=True).warnings)


def test_a_location_for_returns_needs_accepting_only_once(shop):
    add(shop, LEDGER, *[entry("Sale", "1", ago(2), location="RETURNS")] * 12)
    shop.stops("at RETURNS have the sign of a return")
    add(shop, LEDGER, *[entry("Sale", "1", location="RETURNS")] * 12)
    assert not any("sign of a return" in warning for warning in shop.passes())


def test_a_stop_lasts_until_the_file_is_back(shop):
    before, lines = shop.proposals(), read(shop, "purchase_lines.csv")
    shop.file("purchase_lines.csv").unlink()
    for options in ({}, {}, {"items": "10000..39999"}):
        assert "There is no purchase_lines" in shop.run(**options)["error"]
    shop.write("purchase_lines.csv", lines)
    assert not shop.passes()
    assert shop.proposals().equals(before)


def test_accepting_a_run_of_a_few_items_does_not_stop_the_next_night(shop):
    shop.file("parameters.csv").unlink()
    assert shop.run(items=MILK, allow_shrink=True)["status"] == "finished"
    shop.passes()


def others(proposals, item):
    return proposals[proposals["item_no"] != item].reset_index(drop=True)


def test_a_scanned_barcode_is_held_while_the_other_orders_go_out(shop):
    before = shop.proposals()
    add(shop, LEDGER, entry("Sale", "-5701234567"))
    (warning,) = shop.passes()
    assert f"held, with quantity 0: 1, such as item {MILK} at S01" in warning
    after = shop.proposals()
    assert others(after, MILK).equals(others(before, MILK))
    assert after["quantity"].sum() <= before["quantity"].sum() + 24
    (held,) = after[after["reason_code"] == "held"].itertuples()
    assert (held.quantity, held.need > 0, "may be a barcode" in held.reason) == (0, True, True)

    answer = replen_actors.explain(MILK, "S01", dir=shop.path)
    assert held.reason.startswith(answer["proposal"]["steps"]["held"])
    assert "To order: nothing, as the line is held" in str(sections(answer))
    stores = replen_actors.explain(MILK, "CENTRAL", dir=shop.path)["proposal"]["steps"]["stores"]
    assert stores["together"]["need"] < 1000

    add(shop, LEDGER, entry("Sale", "5701234567"))
    assert not shop.passes()
    assert shop.proposals().equals(before)


def test_a_barcode_on_a_sales_order_is_held(shop):
    line = {"document_type": "Order", "type": "Item", "item_no": MILK, "location_code": "S08"}
    add(shop, "sales_lines.csv", line | {"outstanding_qty_base": "5701234567", "shipment_date": ago(-1)})
    shop.passes()
    assert shop.proposals().query("reason_code == 'held'")[["item_no", "quantity"]].values.tolist() == [[MILK, 0]]


def test_an_item_that_only_parameters_know_is_held(shop):
    before = shop.proposals()
    levels = {"calculation_type": "stock_levels", "reorder_point": "5", "maximum_inventory": "30"}
    add(shop, "parameters.csv", {"item_no": "1000O", "location_code": "S01"} | levels)
    assert "its orders are held" in shop.passes()[0]
    (held,) = shop.proposals().query("item_no == '1000O'").itertuples()
    assert (held.quantity, held.need, held.reason_code) == (0, 30, "held")
    assert others(shop.proposals(), "1000O").equals(before)
    assert "This line is held, as its item is only in" in str(
        sections(replen_actors.explain("1000O", "S01", dir=shop.path))
    )

    add(shop, "items.csv", {"item_no": "1000O", "type": "Inventory"})
    assert not shop.passes()
    assert shop.proposals().query("item_no == '1000O' and location_code == 'CENTRAL'")["quantity"].sum() > 0


def test_a_receipt_with_a_mistyped_year_is_named(shop):
    before = shop.proposals()
    add(shop, LEDGER, entry("Purchase", "50", "2072-09-30"))
    (warning,) = shop.passes()
    assert "entries dated 2072-09-30, at S01" in warning
    assert shop.proposals()["quantity"].sum() == before["quantity"].sum()


@pytest.mark.parametrize("day", [ago(60), ago(1), "2025-10-01"])
def test_a_past_night_is_kept_but_replaces_nothing(shop, day):
    before = shop.published()
    run = shop.run(work_date=day)
    assert run["status"] == "finished"
    assert any("from today's open lines" in warning for warning in run["warnings"])
    assert shop.published() == before
    assert shop.proposals(run=run["run_id"]).equals(shop.calculate(work_date=day, allow_shrink=True).proposals)
    assert not shop.passes()


def test_a_date_far_ahead_of_the_ledger_is_refused(shop):
    before = shop.published()
    assert "365 days after both the ledger's last posting" in shop.run(work_date="2027-10-01")["error"]
    assert shop.published() == before


@pytest.mark.parametrize(("days", "message"), [(-60, "clock says"), (-4, "clock says"), (365, "366 days ago")])
def test_a_wrong_clock_is_refused(shop, days, message):
    before = shop.published()
    shop.day += timedelta(days)
    assert message in shop.run()["error"]
    assert shop.published() == before
    assert any(message in each for each in (*shop.check().problems, *shop.check().warnings))


@pytest.mark.parametrize("day", [ago(60), "2027-10-01"])
def test_a_first_run_for_any_date_publishes_and_tonights_replaces_it(new_shop, day):
    for chosen in (day, TODAY.isoformat()):
        assert new_shop.run(work_date=chosen)["status"] == "finished"
        assert set(replen_actors.read("item_quantities", new_shop.path)["work_date"]) == {date.fromisoformat(chosen)}


def test_a_rolling_export_with_its_openings_passes(shop):
    def figures():
        return replen_actors.read("item_quantities", shop.path)[["inventory", "daily_sales_plain"]]

    before, rows = figures(), read(shop, LEDGER).astype({"quantity": float})
    is_old = rows["posting_date"] < ago(70)
    openings = rows[is_old].groupby(["item_no", "variant_code", "location_code"], as_index=False)["quantity"].sum()
    openings = openings.assign(posting_date=ago(71), entry_type="Positive Adjmt.").round(3)
    shop.write(LEDGER, pd.concat([openings, rows[~is_old]]))
    assert not shop.passes()
    assert figures().equals(before)


def test_lines_that_were_all_received_pass(shop):
    lines = read(shop, "purchase_lines.csv")
    received = (
        entry("Purchase", line.outstanding_qty_base, ago(0), line.item_no, line.location_code)
        | {"variant_code": line.variant_code}
        for line in lines.itertuples()
    )
    add(shop, LEDGER, *received)
    shop.file("purchase_lines.csv").unlink()
    shop.day += timedelta(1)
    assert not any("purchase_lines" in warning for warning in shop.passes())


def test_one_cancelled_line_is_at_most_a_warning(shop):
    keep("purchase_lines.csv", lambda rows: rows.index > 0)(shop)
    shop.passes()


def test_lines_that_the_settings_now_leave_out_are_not_lost(shop):
    shop = Shop(shop.path, TODAY, SETTINGS | {"calculation": {"documents": {"purchase": "exclude"}}})
    assert not shop.passes()


def test_a_holiday_and_listed_closed_days_pass(new_shop):
    closed = [ago(back) for back in range(10, 15)]
    rows = read(new_shop, LEDGER)
    is_closed = rows["posting_date"].isin([ago(20), ago(21), *closed]) & (rows["entry_type"] == "Sale")
    new_shop.write(LEDGER, rows[~is_closed])
    add(new_shop, "closed_days.csv", *({"date": day} for day in closed))
    assert not new_shop.passes()


def test_a_quiet_sku_and_a_large_real_sale_pass(shop):
    quiet = entry("Purchase", "5", ago(110), "QUIET"), entry("Sale", "-1", ago(100), "QUIET")
    add(shop, LEDGER, *quiet, entry("Purchase", "600", ago(3)), entry("Sale", "-600", ago(2)))
    assert not shop.passes()
    assert "held" not in set(shop.proposals()["reason_code"])
