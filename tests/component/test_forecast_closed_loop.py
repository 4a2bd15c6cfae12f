"""A grocer who has set only a service level, lead times and the country orders whatever the forecast proposes."""

from datetime import date
from functools import cache

import pandas as pd
import pytest
from pytest import approx

from tests.benchmarks import ordering
from tests.support.grocery import measures
from tests.support.grocery.buyers import Replen
from tests.support.grocery.chain import NEW_STORE, grocery_chain
from tests.support.grocery.loop import history, play
from tests.support.grocery.plain import plain_market

FORECAST = {"calculation_type": "forecast"}
SERVICE_LEVELS = (90, 95, 98)
# Each has its `order_weekdays`, the same as numbers, and its lead time.
SCHEDULES = {"daily with a long lead time": ("Mon-Sun", range(7), 10), "twice a week": ("Mon Thu", (0, 3), 2)}


@cache
def winter():
    settings = {"country": "GB", "defaults": FORECAST | {"service_level_percent": 95}}
    return play(grocery_chain(seed=1), settings, second_run_every=20)


def test_97_percent_is_filled():
    assert measures.fill_percent(winter()) >= 97


def test_that_takes_under_a_week_of_stock():
    assert measures.days_of_stock(winter()) < 7


HARD_TIMES = {
    "Sundays": lambda market: {"days": market.dates.day_of_week[: market.days] == 6},
    "promotions": lambda market: {"cells": measures.promoted(market)},
    "Christmas week": lambda market: {"days": measures.between(market, date(2025, 12, 18), date(2025, 12, 24))},
    "Easter week": lambda market: {
        "days": measures.between(market, date(2026, 3, 30), date(2026, 4, 5)),
        "skus": market.skus["line"] == "easter",
    },
    "new items": lambda market: {"skus": market.skus["line"] == "new"},
    "the new store": lambda market: {"skus": market.skus["location_code"] == NEW_STORE},
    "goods sold by weight": lambda market: {"skus": market.skus["line"] == "weighed"},
}


@pytest.mark.parametrize("name", HARD_TIMES)
def test_92_percent_is_filled_where_it_is_hard(name):
    assert measures.fill_percent(winter(), **HARD_TIMES[name](winter().market)) >= 92


def test_a_seasonal_line_has_under_four_weeks_of_stock_a_month_after_its_season():
    assert measures.weeks_of_stock(winter(), date(2026, 1, 25), winter().market.skus["line"] == "christmas") < 4


def test_no_sku_dies():
    assert winter().missing.any()
    assert measures.longest_wait(winter()).max() < 28


def test_a_second_run_on_the_same_night_orders_nothing():
    assert {int(quantities.max()) for quantities in winter().second_orders.values()} == {0}


@cache
def quick_sellers():
    """One market has items for each schedule and service level."""
    rows = [
        (f"I{lead_days}-{level}-{number}", weekdays, lead_days, level)
        for weekdays, _, lead_days in SCHEDULES.values()
        for level in SERVICE_LEVELS
        for number in range(20)
    ]
    items = pd.DataFrame(rows, columns=["item_no", "order_weekdays", "lead_days", "service_level_percent"])
    market = plain_market(1, items, rates=(8, 40), history_days=140, nights=70, drifts=True)
    return play(market, {"defaults": FORECAST}, ["order_weekdays", "service_level_percent"])


@pytest.mark.parametrize("level", SERVICE_LEVELS)
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_service_level_is_the_share_of_cycles_without_a_lost_sale(schedule, level):
    weekdays, numbers, _ = SCHEDULES[schedule]
    skus = quick_sellers().market.skus
    own = (skus["order_weekdays"] == weekdays) & (skus["service_level_percent"] == level)
    # Rounding up to whole units serves up to a point more.
    assert level - 2 <= measures.cycles_served_percent(quick_sellers(), own, numbers) <= level + 3


def test_slow_movers_that_often_sell_out_are_forecast_without_bias():
    items = pd.DataFrame({"item_no": [f"I{number}" for number in range(150)], "lead_days": 4})
    market = plain_market(1, items, rates=(0.1, 1), history_days=500, nights=1)
    books = history(market, cover_days=0)
    books.trade()
    assert books.sold.sum() < 0.7 * market.demand.sum()
    forecasts = Replen(books, {"defaults": FORECAST}).calculate().forecasts
    assert forecasts["next_28_days"].sum() == approx(28 * market.skus["rate"].sum(), rel=0.03)


def test_the_benchmark_plays_a_folder_of_demand(tmp_path, capsys):
    dates = pd.date_range("2026-01-01", periods=60).date
    demand = pd.DataFrame({"item_no": "A", "location_code": "S1", "date": dates, "quantity": 10})
    demand.to_parquet(tmp_path / "demand.parquet")
    ordering.main([str(tmp_path), "--nights=16", "--covers", "3", "--service-levels", "95"])
    assert "| average_usage | stock_cover_days = 3 | 3.0 | 0.00% |" in capsys.readouterr().out
