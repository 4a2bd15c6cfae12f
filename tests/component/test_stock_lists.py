"""Retailers without a whole ledger: `stock_on_hand`, and `sales_history` in place of the ledger."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import replen_actors
from replen_actors.explanations.explanation import explain
from replen_actors.explanations.wording import sections
from tests.support.guarded import Shop

TODAY = date(2026, 10, 1)
SETTINGS = {"defaults": {"calculation_type": "average_usage", "stock_cover_days": 7}}


def ago(days):
    return TODAY - timedelta(days)


def till(first=70, last=1, **rates):
    """Each item sells its rate on every day from `first` to `last` days ago."""
    rows = [(item, ago(back), rate) for item, rate in rates.items() for back in range(first, last - 1, -1)]
    return pd.DataFrame(rows, columns=["item_no", "date", "quantity"])


def stock(**quantities):
    return pd.DataFrame(quantities.items(), columns=["item_no", "quantity"])


def ledger(*rows):
    entries = [(item, "S1", ago(back), "Sale" if moved < 0 else "Purchase", moved) for item, back, moved in rows]
    return pd.DataFrame(entries, columns=["item_no", "location_code", "posting_date", "entry_type", "quantity"])


def calculate(work_date=TODAY, **tables):
    return replen_actors.calculate(work_date=work_date, settings=SETTINGS, **tables)


def by_item(frame, column):
    return dict(zip(frame["item_no"], frame[column], strict=True))


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, TODAY, SETTINGS)


def test_a_till_export_and_todays_stock_list_give_orders():
    result = calculate(sales_history=till(A=10, B=2, C=1), stock_on_hand=stock(A=30, B=0, C=50))
    assert by_item(result.item_quantities, "inventory") == {"A": 30, "B": 0, "C": 50}
    assert by_item(result.item_quantities, "daily_sales") == {"A": 10, "B": 2, "C": 1}
    assert by_item(result.proposals, "quantity") == {"A": 40, "B": 14}
    assert set(result.proposals["location_code"]) == {"SHOP"}
    assert by_item(result.out_of_stock, "date_out_of_stock") == {"B": TODAY}
    assert not result.warnings


def test_no_stock_out_is_invented_for_a_sku_that_stopped_selling():
    result = calculate(sales_history=pd.concat([till(A=1), till(last=30, B=5)]), stock_on_hand=stock(A=9, B=0))
    assert by_item(result.out_of_stock, "date_out_of_stock") == {"B": TODAY}
    assert by_item(result.item_quantities, "days_out_of_stock") == {"A": 0, "B": 0}


def test_a_new_sku_is_averaged_from_its_first_sale_and_a_slow_one_from_the_start():
    sales = pd.concat([till(A=1), till(first=10, NEW=4), till(first=2, last=2, SLOW=21)])
    result = calculate(sales_history=sales, stock_on_hand=stock(A=9, NEW=9, SLOW=9))
    assert by_item(result.item_quantities, "daily_sales") == {"A": 1, "NEW": 4, "SLOW": 0.75}


def test_the_sales_since_an_older_stock_list_are_taken_off():
    result = calculate(sales_history=till(A=10, B=10), stock_on_hand=stock(A=100, B=0).assign(date=ago(4)))
    assert by_item(result.item_quantities, "inventory") == {"A": 70, "B": -30}
    assert by_item(result.item_quantities, "daily_sales") == {"A": 10, "B": 10}
    assert by_item(result.out_of_stock, "date_out_of_stock") == {"B": TODAY}  # it sold, so it was not out until now
    assert "deliveries since are not known" in result.warnings[0]


def test_skus_in_only_one_of_the_two_tables():
    result = calculate(sales_history=till(A=10, UNLISTED=3), stock_on_hand=stock(A=70, UNSOLD=5))
    assert by_item(result.item_quantities, "inventory") == {"A": 70, "UNLISTED": 0, "UNSOLD": 5}
    assert by_item(result.proposals, "quantity") == {"UNLISTED": 21}
    (warning,) = result.warnings
    assert "stock_on_hand lacks 1 of the 2 SKUs that sell, such as item UNLISTED" in warning


def test_rows_of_one_day_add_up_and_the_latest_day_counts():
    rows = stock(A=500).assign(date=ago(9)), stock(A=20).assign(date=ago(1)), stock(A=5).assign(date=ago(1))
    assert list(calculate(sales_history=till(A=10), stock_on_hand=pd.concat(rows)).item_quantities["inventory"]) == [25]


def test_the_one_shop_takes_the_name_that_other_tables_give_it():
    lines = pd.DataFrame({"item_no": ["A", "A"], "location_code": ["MAIN", ""], "outstanding_qty_base": [15, 5]})
    result = calculate(sales_history=till(A=10), stock_on_hand=stock(A=30), purchase_lines=lines)
    assert result.proposals[["location_code", "quantity"]].values.tolist() == [["MAIN", 20]]
    result = calculate(sales_history=till(A=10).assign(Store="S1"), stock_on_hand=stock(A=30))
    assert result.proposals[["location_code", "quantity"]].values.tolist() == [["S1", 40]]


TWO_SHOPS = pd.concat([till(A=1).assign(Store=code) for code in ("S1", "S2")])


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"stock_on_hand": None}, "sales_history does not say what is in stock"),
        ({"item_ledger_entries": ledger(("A", 5, 9))}, "both item_ledger_entries and sales_history"),
        ({"sales_history": TWO_SHOPS}, "no location in stock_on_hand.*S1, S2"),
        ({"sales_history": TWO_SHOPS, "stock_on_hand": stock(A=1).assign(Store="S1")}, "has no row for S2"),
        ({"sales_history": till(A=-10)}, "positive in sales_history"),
        ({"sales_history": till(A=1).assign(Locaton="S1")}, "Did you mean 'location_code'"),
        ({"sales_history": till(A=1, B=1, C=1, D=1, E=1, F=1)}, "stock_on_hand lacks 5 of the 6"),
    ],
)
def test_what_cannot_give_right_orders_is_refused(tables, message):
    with pytest.raises(replen_actors.InputError, match=message):
        calculate(**{"sales_history": till(A=10), "stock_on_hand": stock(A=30)} | tables)


def test_a_barcode_in_the_till_export_is_held():
    sales = pd.concat([till(A=10), till(first=3, last=3, A=5701234567)])
    result = calculate(sales_history=sales, stock_on_hand=stock(A=30))
    assert result.proposals[["quantity", "reason_code"]].values.tolist() == [[0, "held"]]


@pytest.mark.parametrize("counted", [None, 0, 12, -3])
def test_a_ledger_without_openings_and_a_stock_list_equal_the_whole_ledger(counted):
    random, rows, levels = np.random.default_rng(4), [], {}
    openings = {f"I{number}": int(random.integers(1, 60)) for number in range(30)}
    for item, level in openings.items():
        for back in range(70, -4, -1):
            sold = min(level, int(random.integers(1, 6)))
            came = 30 * (random.random() < 0.08)
            rows += [(item, back, moved) for moved in (-sold, came) if moved]
            level = levels[item, back] = level - sold + came
    whole = calculate(item_ledger_entries=ledger(*((item, 70, each) for item, each in openings.items()), *rows))
    # A list with no date is for the ledger's last day, which here is after the work date.
    listed = stock(**{item: levels[item, -3 if counted is None else counted] for item in openings})
    listed = listed if counted is None else listed.assign(date=ago(counted))
    result = calculate(item_ledger_entries=ledger(*rows), stock_on_hand=listed)
    assert len(whole.out_of_stock) > 30
    assert result.arrow == whole.arrow


def test_a_ledger_that_does_not_explain_its_count_has_no_past_stock_outs():
    sales = [(item, back, -1) for item in ("LOST", "UNLISTED") for back in range(1, 61)]
    entries = ledger(*sales, ("LOST", 30, 100), ("WHOLE", 9, 5), ("WHOLE", 5, -5))
    result = calculate(item_ledger_entries=entries, stock_on_hand=stock(LOST=10))
    assert by_item(result.item_quantities, "inventory") == {"LOST": 10, "UNLISTED": 0, "WHOLE": 0}
    assert by_item(result.out_of_stock, "date_out_of_stock") == {"UNLISTED": TODAY, "WHOLE": ago(5)}


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx", "jsonl"])
def test_a_run_a_check_and_an_explanation_read_files_in_any_format(shop, ending):
    sales = till(A=10, B=2).set_axis(["Item", "Date", "Quantity Sold"], axis=1)
    shop.write(f"Sales History.{ending}", sales)
    shop.write(f"Stock on hand.{ending}", stock(A=100, B=6).assign(date=ago(4)))
    shop.passes()
    assert by_item(shop.proposals(), "quantity") == {"B": 14}
    answer = replen_actors.explain("A", "SHOP", dir=shop.path)
    assert not answer["warnings"]
    assert answer["stock"]["count"] == {
        "date": "2026-09-27",
        "quantity": 100,
        "is_listed": True,
        "known_from": "2026-09-27",
    }
    assert "The stock before 2026-09-27 is not known" in str(sections(answer))
    with shop.catalog() as catalog:
        days = explain(catalog, "A", "SHOP", with_history=True)["history"]["days"]
    assert [day["stock"] for day in days[-5:]] == [None, 100, 90, 80, 70]


def test_nightly_repeats_of_a_rolling_till_export_and_a_stock_list(shop):
    for night, on_hand in enumerate([30, 20, 90]):
        shop.day = TODAY + timedelta(night)
        shop.write("sales_history.csv", till(70 - night, 1 - night, **dict.fromkeys("ABCDEF", 10)))
        shop.write("stock_on_hand.csv", stock(**dict.fromkeys("ABCDEF", on_hand)))
        assert not shop.passes()
        assert shop.proposals()["quantity"].sum() == 6 * max(70 - on_hand, 0)

    shop.write("stock_on_hand.csv", stock(**dict.fromkeys("ABCDEF", 0)))
    assert shop.run(items="B")["status"] == "finished"
    assert by_item(shop.proposals(), "quantity") == {"B": 70}


def test_a_till_file_and_a_dated_stock_list_for_each_day(shop):
    shop.write("sales_history/old.csv", till(A=10))
    for night, on_hand in enumerate([30, 20]):
        shop.day = TODAY + timedelta(night)
        shop.write(f"sales_history/{shop.day}.csv", till(-night, -night, A=10))
        shop.write(f"stock_on_hand/{shop.day}.csv", stock(A=on_hand).assign(date=shop.day))
        assert not shop.passes()
        assert list(shop.proposals()["quantity"]) == [70 - on_hand]
    shop.write("sales_history/again.csv", till(first=7, A=10))
    shop.refuses("repeat each other's rows")


def test_yesterdays_undated_stock_list_is_not_taken_for_todays(shop):
    shop.write("sales_history.csv", till(A=10))
    shop.write("stock_on_hand.csv", stock(A=30))
    shop.passes()
    shop.day += timedelta(1)
    shop.write("sales_history.csv", till(last=0, A=10))
    shop.stops("stock_on_hand has no date, and has not changed")
    shop.write("stock_on_hand (1).csv", stock(A=20))
    shop.refuses("both give the stock of item A")
