"""No ledger makes the forecast fail, warn of a number that is none, or order absurdly."""

import pytest
from pytest import approx

from tests.support.forecasting import TODAY, Night, by_chance, day, entries, shelf

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# Each has its entries, and the most that a week of it could need.
LEDGERS = {
    "one purchase": (entries([(TODAY, "Purchase", 5)]), 0),
    "one sale": (entries([(TODAY, "Sale", -1)]), 15),
    "one old sale": (entries([(day(-4000), "Sale", -1)]), 0),
    "one entry of nothing": (entries([(TODAY, "Sale", 0)]), 1),
    "no sales": (entries([(day(-300), "Purchase", 5), (day(-9), "Negative Adjmt.", -5)]), 0),
    "only returns": (entries([(day(-ago), "Sale", 1) for ago in (50, 20, 3)]), 0),
    "all returned": (entries([(day(-30), "Purchase", 2), (day(-9), "Sale", -2), (day(-1), "Sale", 2)]), 1),
    "only the future": (entries([(day(3), "Purchase", 5), (day(4), "Sale", -2)]), 1),
    "never received": (entries([(day(-ago), "Sale", -2) for ago in range(60)]), 30),
    "a barcode first": (entries([(day(-2), "Purchase", 9), (day(-1), "Sale", -5_012_345_678)]), 30),
    "a barcode on the second day": (shelf([2, 5_012_345_678], left=0), 40),
    "two barcodes": (shelf([*[2] * 60, 5_012_345_678, 2, 5_012_345_678, 2], left=0), 40),
    "huge": (shelf(by_chance(10, 100) * 1e7, left=0), 1.5e9),
    "tiny": (shelf(by_chance(3, 100) / 1e5, left=0), 1),
    "huge and tiny": (shelf([0.00001, 1000] * 50, left=0), 8000),
    "a crumb among pieces": (shelf([*[3] * 99, 0.00001, 3], left=0), 40),
}
TERMS = {
    "cover": {"stock_cover_days": 7},
    "service level": {"service_level_percent": 95, "order_weekdays": "Thu"},
}


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("name", LEDGERS)
@pytest.mark.parametrize("is_supplied", [False, True])
def test_an_odd_ledger_orders_within_reason(name, terms, is_supplied):
    ledger, most = LEDGERS[name]
    night = Night(
        ledger,
        defaults=TERMS[terms] | {"transfer_order_weekdays": "Thu"},
        settings={"country": "GB"},
        locations={"location_code": ["S1", "WH"], "replenish_from": ["WH" * is_supplied, ""]},
        promotions=[{"item_no": "A", "start_date": day(-25), "end_date": day(-22)}],
    )
    assert 0 <= night.proposal().get("need", 0) <= most
    assert 0 <= night.ordered(store="WH") <= 3 * most
    for row in night.result.forecasts.itertuples():
        assert 0 <= row.next_7_days <= row.next_14_days <= row.next_28_days <= 4 * max(most, 1)
        assert row.next_7_days <= row.next_7_days_high <= 2 * max(most, 1)


@pytest.mark.parametrize("name", LEDGERS)
def test_an_odd_item_does_not_disturb_the_others(name):
    others = [shelf(by_chance(10, 400, seed), item) for seed, item in enumerate("BCD")]
    assert Night(LEDGERS[name][0], *others).week("B") == approx(Night(*others).week("B"), rel=0.05)


@pytest.mark.parametrize("scale", [0.37, 1000, 1e6])
def test_the_unit_of_measure_hardly_matters(scale):
    sales = by_chance(20, 300)
    for column in ("next_7_days", "next_7_days_high"):
        scaled = Night(shelf((sales * scale).round(5), left=5 * scale)).forecast(column)
        assert scaled / scale == approx(Night(shelf(sales)).forecast(column), rel=0.1)


def test_a_store_that_is_closed_throughout_orders_nothing():
    night = Night(shelf([3] * 30), closed_days={"date": [day(ahead) for ahead in range(-400, 40)]})
    assert (night.forecast("next_28_days"), night.ordered()) == (0, 0)
