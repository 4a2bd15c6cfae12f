"""What the forecast makes of a history that misleads: empty shelves, odd sales, calendars and beginnings."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from pytest import approx

from tests.support.forecasting import TODAY, Night, by_chance, day, entries, past_dates, rationed, shelf
from tests.support.grocery import shoppers

STEADY = [10] * 140
STORES = ("S1", "S2", "S3")
BUSY = shelf(STEADY, "B")  # Its sales show that the ledger is up to date.


def test_days_out_of_stock_do_not_lower_the_forecast():
    assert Night(rationed([10] * 140, ([25] * 7 + [0] * 7) * 10)).forecast() == approx(10, rel=0.1)


def test_days_that_sold_out_do_not_lower_the_forecast():
    ledgers = [rationed(by_chance(10, 300, seed), [10] * 300, f"I{seed}") for seed in range(20)]
    assert Night(*ledgers).result.forecasts["daily_level"].mean() == approx(10, rel=0.05)


def test_a_sku_that_has_been_sold_out_for_months_is_ordered_again():
    night = Night(shelf(STEADY, left=0, until=day(-100)), BUSY)
    assert night.forecast() == approx(10, rel=0.1)
    assert 10 <= night.ordered() <= 25


@pytest.mark.parametrize(("rate", "silent_days", "is_phantom"), [(10, 4, True), (1, 25, True), (0.1, 25, False)])
def test_stock_is_doubted_once_its_silence_is_implausible(rate, silent_days, is_phantom):
    night = Night(shelf([*by_chance(rate, 300), 1, *[0] * silent_days], left=40), BUSY)
    assert (night.proposal().get("reason_code") == "phantom_stock") == is_phantom


@pytest.mark.parametrize(("silent_days", "is_phantom"), [(0, False), (7, True)])
def test_stock_is_doubted_too_if_it_last_sold_in_a_promotion(silent_days, is_phantom):
    promotion = {"item_no": "A", "start_date": day(-6 - silent_days), "end_date": day(-silent_days)}
    night = Night(shelf([*STEADY, *[20] * 7, *[0] * silent_days], left=60), BUSY, promotions=[promotion])
    assert (night.proposal().get("reason_code") == "phantom_stock") == is_phantom


@pytest.mark.parametrize("silent_days", [5, 30, 120])
def test_a_count_brings_a_phantom_back(silent_days):
    count = entries([(TODAY, "Negative Adjmt.", -40)])
    night = Night(shelf([*by_chance(10, 300), *[0] * silent_days], left=40), count, BUSY)
    assert night.forecast() == approx(10, rel=0.25)
    assert night.proposal()["reason_code"] == "service_level"


def test_a_slow_seller_keeps_a_few_whole_units():
    sales = [1, *[0] * 9] * 36
    orders = [Night(shelf(sales, left=0), defaults={"service_level_percent": each}).ordered() for each in (80, 99.9)]
    assert orders[0] == 1
    assert orders[1] in (2, 3)


def test_a_lumpy_seller_keeps_more_than_a_smooth_one_of_the_same_rate():
    night = Night(shelf([6, 0, 0, 0, 0, 0] * 50, left=0), shelf([1] * 300, "B", left=0))
    assert night.forecast() == approx(1, rel=0.25)
    assert night.ordered() >= 5 > night.ordered("B")


def test_one_sale_on_one_day_is_no_rate():
    others = [shelf(by_chance(0.1, 200, seed), f"I{seed}") for seed in range(5)]
    night = Night(shelf([1]), *others)
    assert night.forecast() < 0.5


@pytest.mark.parametrize("days_ago", [0, 3, 40])
@pytest.mark.parametrize("quantity", [300, 5_012_345_678])
def test_a_bulk_sale_or_a_scanned_barcode_hardly_moves_the_forecast(quantity, days_ago):
    usual = shelf(by_chance(10, 200))
    odd = entries([(day(-days_ago), "Purchase", quantity), (day(-days_ago), "Sale", -quantity)])
    for column in ("next_7_days", "next_7_days_high"):
        assert Night(usual, odd).forecast(column) == approx(Night(usual).forecast(column), rel=0.1)


@pytest.mark.parametrize("quantity", [15, 400, 5_012_345_678])
def test_a_sale_that_is_reversed_days_later_counts_for_nothing(quantity):
    usual = shelf(by_chance(10, 200), left=500)
    undone = entries([(day(-6), "Sale", -quantity), (day(-2), "Sale", quantity)])
    assert Night(usual, undone).week() == approx(Night(usual).week(), rel=0.05)


def test_fridays_delivery_lasts_over_the_weekend():
    sales = np.where(past_dates(210).day_of_week >= 5, 30, 10)
    terms = {"service_level_percent": 95, "lead_time_days": 1, "delivery_weekdays": "Mon-Fri"}
    proposal = Night(shelf(sales, left=10), defaults=terms).proposal()
    assert proposal["due_date"] == day(1)
    assert 30 + 30 + 10 <= proposal["quantity"] <= 100


def test_closed_days_are_neither_learned_from_nor_ordered_for():
    closed = [*past_dates(10, day(-3)).date, day(2), day(3)]
    sales = np.where(np.isin(past_dates(140).date, closed), 0, 10)
    night = Night(shelf(sales), closed_days={"date": closed})
    assert (night.forecast(), night.week()) == approx((10, 50), rel=0.01)


def test_a_store_that_never_opens_on_sundays_needs_no_calendar():
    sales = np.where(past_dates(210, day(2)).day_of_week == 6, 0, 20)
    night = Night(shelf(sales, left=1, until=day(2)), today=day(2), defaults={"stock_cover_days": 1})
    assert night.ordered() <= 2
    assert night.week() == approx(120, rel=0.03)


def seasonal_night(today, season, **options):
    """Return a night after two years and more of a season, and what would truly sell in the next week."""
    mean = 10 * season(past_dates(807, today + (day(7) - TODAY)))
    ledgers = [shelf(by_chance(mean[:-7], seed=seed), item, until=today) for seed, item in enumerate("ABCDEF")]
    return Night(*ledgers, today=today, **options), mean[-7:].sum()


@pytest.mark.parametrize("today", [date(2026, 10, 20), date(2026, 11, 25), date(2026, 12, 17), date(2027, 1, 2)])
def test_the_forecast_climbs_before_christmas_and_falls_after_it(today):
    night, truth = seasonal_night(today, shoppers.christmas_season)
    assert night.week() == approx(truth, rel=0.2)


@pytest.mark.parametrize("today", [date(2027, 3, 21), date(2027, 3, 30), date(2027, 4, 13)])
def test_easter_moves_with_the_countrys_holidays(today):
    night, truth = seasonal_night(today, shoppers.easter_rush, settings={"country": "DE"})
    assert night.week() == approx(truth, rel=0.2)


def test_an_event_moves_as_a_holiday_does():
    events = [{"name": "Spring fair", "date": easter(year)} for year in range(2025, 2028)]
    night, truth = seasonal_night(date(2027, 3, 21), shoppers.easter_rush, events=events)
    assert night.week() == approx(truth, rel=0.2)
    assert seasonal_night(date(2027, 3, 21), shoppers.easter_rush)[0].week() < 0.6 * truth


def test_an_event_of_a_group_lifts_only_its_stores():
    matches = [day(ahead) for ahead in (-200, -150, -109, -60, -31, 4)]
    busy = np.where(np.isin(past_dates(280).date, matches), 50, 10)
    night = Night(
        shelf(busy),
        shelf([10] * 280, store="S2"),
        events=[{"name": "Match", "date": each, "location_group": "TOWN"} for each in matches],
        location_groups=[{"location_group": "TOWN", "location_code": "S1"}],
    )
    assert (night.week(), night.week(store="S2")) == approx((110, 70), rel=0.1)


def test_a_bulk_sale_on_one_holiday_is_not_expected_on_the_next():
    events = [{"name": "Match", "date": day(ahead)} for ahead in (-120, -60, 4)]
    assert Night(shelf([*[10] * 139, 300, *[10] * 60]), events=events).week() == approx(70, rel=0.05)


def test_a_new_item_starts_from_its_category():
    rates = {"A": 0, "B": 0, "QUICK1": 12, "QUICK2": 12, "SLOW1": 1, "SLOW2": 1}
    categories = ["QUICK", "SLOW", "QUICK", "QUICK", "SLOW", "SLOW"]
    ledgers = [shelf([rate] * (140 if rate else 0), item) for item, rate in rates.items()]
    night = Night(*ledgers, items={"item_no": list(rates), "item_category_code": categories})
    assert (night.forecast(), night.forecast(item="B")) == approx((12, 1), rel=0.25)


def test_a_new_store_starts_from_the_items_other_stores():
    ledgers = [shelf([rate] * 140, item, store) for item, rate in (("A", 20), ("B", 2)) for store in STORES]
    night = Night(*ledgers, shelf([], "A", "NEW"), shelf([], "B", "NEW"))
    assert (night.forecast(store="NEW"), night.forecast(item="B", store="NEW")) == approx((20, 2), rel=0.1)


def test_a_store_that_opened_lately_goes_by_its_own_days():
    night = Night(*(shelf(STEADY, store=store) for store in STORES), shelf([30] * 14, store="NEW"))
    assert night.forecast(store="NEW") == approx(30, rel=0.1)


def test_a_run_after_midnight_takes_the_new_day_as_still_to_come():
    ledger, terms = shelf(STEADY, left=30), {"stock_cover_days": 7}
    night = Night(ledger, today=day(1), defaults=terms)
    assert night.forecast() == 10
    assert night.ordered() == Night(ledger, defaults=terms).ordered() + 10


def test_a_tills_export_gives_the_forecast_of_the_ledger():
    sales = by_chance(6, 200)
    till = pd.DataFrame({"Item": "A", "Store": "S1", "Date": past_dates(200), "Quantity Sold": sales})
    night = Night(sales_history=till, stock_on_hand=[{"Item": "A", "Store": "S1", "On Hand": 5}])
    assert night.week() == approx(Night(shelf(sales)).week(), rel=0.02)
    assert night.ordered() == approx(Night(shelf(sales)).ordered(), abs=1)
