"""A chain with a warehouse, a hub, vendors' terms and fresh goods orders whatever Replen proposes, for 150 nights.

`python -m tests.benchmarks.ordering --hub` plays `average_usage` beside it, which takes too long for a test.
"""

from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from tests.support.grocery import measures, network
from tests.support.grocery.chain import ITEMS_LAUNCH, STORE_OPENS
from tests.support.grocery.loop import play


@cache
def winter():
    settings = {"country": "GB", "defaults": {"service_level_percent": 95}}
    return play(network.supply_chain(seed=1), settings, second_run_every=15)


def orders():
    return winter().proposals.query("quantity > 0")


def test_the_set_up_is_under_30_rows_and_has_no_adjustments():
    tables = winter().market.tables
    assert len(tables["parameters"]) < 30
    assert set(tables) == {"items", "vendors", "location_groups", "parameters", "promotions"}


def test_no_order_falls_on_a_wrong_day():
    market = winter().market
    assert orders()["night"].nunique() == network.NIGHTS
    for night, rows in orders().groupby("night"):
        assert market.takes_orders[market.dates[night].day_of_week, rows["sku"]].all()
        assert list(rows["due_date"]) == list(market.dates.date[market.delivery_days(night)[rows["sku"]]])


def test_no_order_under_its_minimum_goes_out_unexplained():
    # In the first days, Replen adds to orders that the chain had placed before.
    lines = orders()[measures.judged_days(winter().market)[orders()["night"]]].query("kind == 'purchase'")
    minimums = winter().market.tables["vendors"].set_index("vendor_no")["minimum_order_value"]
    values = lines.groupby(["source", "location_code", "due_date"])["cost"].transform("sum")
    is_under = values < lines["source"].map(minimums)
    assert lines["reason"][is_under].str.contains("under the vendor's minimum").all()
    assert is_under.mean() < 0.05 and lines["pulled_forward"].any()


def test_97_percent_is_filled_with_at_most_18_days_of_stock_in_all_tiers():
    assert winter().missing.any()
    assert measures.fill_percent(winter()) >= 97
    assert measures.days_of_stock(winter()) <= 18


def test_under_4_percent_of_fresh_goods_is_wasted():
    assert 0 < measures.waste_percent(winter()) < 4


def test_the_new_store_fills_90_percent_in_its_first_fortnight():
    market = winter().market
    fortnight = measures.between(market, STORE_OPENS, STORE_OPENS + timedelta(13))
    assert measures.fill_percent(winter(), fortnight, market.skus["location_code"] == network.NEW_STORE) >= 90


def test_the_new_items_fill_90_percent_and_reach_no_store_a_week_early():
    market = winter().market
    shelves = (market.skus["line"] == "new") & ~market.is_warehouse
    assert measures.fill_percent(winter(), skus=shelves) >= 90
    assert not winter().stock[market.day_of(ITEMS_LAUNCH) - 7, shelves].any()


@pytest.mark.parametrize("item", ["DELISTED-0", "DELISTED-1"])
def test_a_delisted_item_ends_with_under_a_weeks_stock_and_is_then_silent(item):
    market, rows = winter().market, winter().proposals
    assert measures.weeks_left(winter(), network.DELISTED, market.skus["item_no"] == item) < 1
    assert rows["night"][rows["item_no"] == item].max() < market.day_of(network.DELISTED)


def test_a_second_run_on_the_same_night_orders_nothing():
    assert {int(quantities.max()) for quantities in winter().second_orders.values()} == {0}


STEADY = {
    "average_usage": {"stock_cover_days": 7},
    "stock_levels": {"reorder_point": 50, "maximum_inventory": 80},
    "like_for_like": {},
}


@cache
def steady():
    return play(network.steady_chain(STEADY, history_days=60, nights=63), {}, second_run_every=8)


@pytest.mark.parametrize("route", [network.STOCKED, network.CROSS_DOCKED])
@pytest.mark.parametrize("method", STEADY)
def test_steady_demand_settles_in_every_tier(method, route):
    record, market = steady(), steady().market
    skus = ((market.skus["method"] == method) & (market.skus["route"] == route)).to_numpy()
    settled = np.arange(market.days) >= market.days - 42
    transfers = record.proposals[skus[record.proposals["sku"]] & settled[record.proposals["night"]]]
    transfers = transfers.query("kind == 'transfer' and need > 0")
    assert (transfers["quantity"] < transfers["need"]).mean() < 0.03
    assert measures.fill_percent(record, settled, skus) > 99
    earlier, later = record.stock[settled][:, skus].reshape(2, -1).sum(axis=1)
    assert later < 1.05 * earlier
    assert not any(quantities[skus].any() for quantities in record.second_orders.values())
