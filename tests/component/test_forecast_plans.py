"""What a planner sets: covers and service levels, weekdays, promotions and planned demand."""

import numpy as np
import pytest
from pytest import approx

from tests.support.forecasting import Night, by_chance, day, entries, shelf

STEADY = [10] * 140
WEEK = {"stock_cover_days": 7}


@pytest.mark.parametrize("days", [28, 140, 800])
@pytest.mark.parametrize("left", [0, 5, 30])
def test_a_steady_ten_a_day_is_filled_to_seventy_for_a_week(days, left):
    assert Night(shelf([10] * days, left=left), defaults=WEEK).ordered() == 70 - left


def test_a_steady_shelf_that_is_empty_by_its_delivery_orders_seventy():
    assert Night(shelf(STEADY, left=20), defaults=WEEK | {"lead_time_days": 3}).ordered() == 70


@pytest.mark.parametrize(("cover", "reason"), [(1, "service_level"), (14, "below_cover")])
def test_a_cover_and_a_service_level_order_the_larger(cover, reason):
    ledger, terms = shelf(by_chance(10, 200)), [{"stock_cover_days": cover}, {"service_level_percent": 95}]
    both = Night(ledger, defaults=terms[0] | terms[1])
    assert both.ordered() == max(Night(ledger, defaults=each).ordered() for each in terms)
    assert both.proposal()["reason_code"] == reason


def test_with_neither_there_is_a_forecast_but_no_order():
    night = Night(shelf(STEADY), defaults={"lead_time_days": 2})
    assert (night.week(), night.proposal()) == (70, {})


def test_a_higher_service_level_keeps_more_safety_stock():
    ledger = shelf(by_chance(30, 200))
    kept = [Night(ledger, defaults={"service_level_percent": each}).proposal()["safety_stock"] for each in (80, 95, 99)]
    assert 0 < kept[0] < kept[1] < kept[2] < 30


@pytest.mark.parametrize(
    ("terms", "due_in", "days_covered"),
    [
        ({"order_weekdays": "Mon Thu"}, 1, 4),
        ({"order_weekdays": "thu"}, 1, 7),
        ({"order_weekdays": "MON,wed-FRI"}, 1, 1),
        ({"order_weekdays": "Mon Fri"}, None, 0),
        ({"delivery_weekdays": "Tue Fri"}, 1, 4),
        ({"delivery_weekdays": "Mon"}, None, 0),
        ({"order_weekdays": "Mon Thu", "delivery_weekdays": "Mon Wed"}, 4, 2),
    ],
)
@pytest.mark.parametrize("kind", ["", "transfer_"])
def test_a_thursdays_order_lasts_until_the_next_delivery(kind, terms, due_in, days_covered):
    own = {kind + name: value for name, value in (terms | {"lead_time_days": 1}).items()}
    night = Night(
        shelf(STEADY),
        entries([(day(-9), "Purchase", 1000)], store="WH"),
        defaults=own | {"stock_cover_days": 1},
        locations=[{"location_code": "S1", "replenish_from": kind and "WH"}, {"location_code": "WH"}],
    )
    assert night.ordered() == 10 * days_covered
    assert night.proposal().get("due_date") == (due_in and day(due_in))


def promotion(first, last, **columns):
    return {"item_no": "A", "start_date": day(first), "end_date": day(last)} | columns


@pytest.mark.parametrize(("first", "last", "expected"), [(1, 3, 130), (7, 20, 90), (8, 20, 70), (-5, 0, 70)])
def test_a_lift_lasts_from_the_first_day_to_the_last(first, last, expected):
    night = Night(shelf(STEADY), promotions=[promotion(first, last, uplift_percent=200)], defaults=WEEK)
    assert (night.week(), night.ordered()) == (expected, expected - 5)


def test_the_goods_for_a_promotion_come_the_evening_before_it():
    terms = {"service_level_percent": 95, "lead_time_days": 2}
    on_time, too_soon = (
        Night(shelf(STEADY), promotions=[promotion(first, 9, uplift_percent=400)], defaults=terms) for first in (3, 4)
    )
    assert on_time.ordered() >= 50
    assert too_soon.ordered() < 20


def test_a_lift_is_learned_from_past_promotions_and_stays_out_of_the_level():
    starts, mean = (-200, -140, -70, -6), np.full(280, 10)
    for start in starts:
        mean[279 + start : 286 + start] = 40
    rows = [promotion(start, start + 6, discount_percent=20) for start in (*starts, 8)]
    night = Night(shelf(by_chance(mean)), promotions=rows)
    assert (night.week(), night.forecast("next_14_days")) == approx((70, 350), rel=0.1)


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_promotions_lift_a_day_once_by_the_larger(order):
    rows = [
        promotion(1, 4, uplift_percent=100),
        promotion(3, 5, uplift_percent=300),
        promotion(1, 4, uplift_percent=100),
    ]
    assert Night(shelf(STEADY), promotions=rows[::order]).week() == 2 * 20 + 3 * 40 + 2 * 10


@pytest.mark.parametrize(
    ("scope", "lifted"),
    [
        ({}, {"A S1", "A S2", "A S3"}),
        ({"location_code": "S2"}, {"A S2"}),
        ({"location_group": "NORTH"}, {"A S1", "A S2"}),
        ({"item_no": "", "item_category_code": "TEA", "location_group": "COAST"}, {"A S2", "A S3", "B S2", "B S3"}),
    ],
)
def test_a_promotion_lifts_only_what_it_names(scope, lifted):
    night = Night(
        *(shelf(STEADY, item, store) for item in "ABC" for store in ("S1", "S2", "S3")),
        promotions=[promotion(1, 7, uplift_percent=100) | scope],
        items={"item_no": list("ABC"), "item_category_code": ["TEA", "TEA", "JAM"]},
        location_groups={"location_group": ["NORTH"] * 2 + ["COAST"] * 2, "location_code": ["S1", "S2", "S2", "S3"]},
    )
    weeks = {f"{row.item_no} {row.location_code}": row.next_7_days for row in night.result.forecasts.itertuples()}
    assert weeks == {sku: 140 if sku in lifted else 70 for sku in weeks}


def planned(*rows):
    return [
        {"item_no": "A", "location_code": "S1", "date": day(ahead), "type": kind, "quantity": quantity}
        for ahead, kind, quantity in rows
    ]


@pytest.mark.parametrize("method", ["forecast", "average_usage", "manual_estimate"])
@pytest.mark.parametrize(
    ("rows", "more"),
    [
        ([(2, "substitute", 50)], 40),
        ([(2, "substitute", 0)], -10),
        ([(7, "additional", 25)], 25),
        ([(1, "percent", 50)], 5),
        ([(3, "percent", 100), (3, "additional", 5), (3, "substitute", 20)], 40),
        ([(8, "additional", 25), (-3, "additional", 25)], 0),
    ],
)
def test_planned_demand_changes_the_order_of_every_method_with_daily_sales(method, rows, more):
    terms = WEEK | {"calculation_type": method, "manual_daily_sales": 10}
    assert Night(shelf(STEADY), planned_demand=planned(*rows), defaults=terms).ordered() == 65 + more


def test_planned_demand_leaves_stock_levels_alone():
    terms = {"calculation_type": "stock_levels", "reorder_point": 10, "maximum_inventory": 30}
    assert Night(shelf(STEADY), planned_demand=planned((1, "additional", 99)), defaults=terms).ordered() == 25


def test_planned_demand_comes_on_top_of_a_promotion():
    rows = {"promotions": [promotion(1, 1, uplift_percent=100)], "planned_demand": planned((1, "percent", 50))}
    assert Night(shelf(STEADY), **rows).week() == 90


@pytest.mark.parametrize("sales", [STEADY, [0] * 140, [1, *[0] * 9] * 14])
def test_a_service_level_orders_all_of_a_planned_demand(sales):
    night = Night(shelf(sales), planned_demand=planned((1, "additional", 200)))
    assert 195 <= night.ordered() <= 260
