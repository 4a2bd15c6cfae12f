"""Each night's proposals are ordered, delivered and sold in a simulated chain, and judged by what happens there."""

from functools import cache

import pytest

from tests.support.simulator import measures
from tests.support.simulator.chain import Chain
from tests.support.simulator.loop import play

# One worker plays each chain once for all the tests.
pytestmark = pytest.mark.xdist_group("closed_loop")

ITEMS = 60
NIGHTS = 120
SCENARIOS = {
    "steady": {"seed": 1, "steady": True, "mishap_share": 0.0},
    "steady with mishaps": {"seed": 2, "steady": True, "mishap_share": 0.05},
    "random with mishaps": {"seed": 3, "steady": False, "mishap_share": 0.15},
}
in_every_scenario = pytest.mark.parametrize("scenario", SCENARIOS)


@cache
def played(scenario):
    terms = SCENARIOS[scenario]
    return play(Chain(terms["seed"], ITEMS, terms["steady"]), NIGHTS, terms["mishap_share"])


def assert_none(faults):
    assert not faults, "\n".join([f"There are {len(faults)} faults, starting with:", *faults[:5]])


@in_every_scenario
def test_no_need_is_ordered_twice(scenario):
    # A cover that is shared has LS Central's meaning, which also buys for the sales that an empty store loses.
    assert_none(measures.needs_ordered_twice(played(scenario), lambda sku: not sku.policy.warehouse_cover_days))


@in_every_scenario
def test_stock_and_open_lines_never_pass_the_target_by_more_than_a_pack(scenario):
    assert_none(measures.overshoots(played(scenario)))


def test_a_delivery_leaves_no_more_on_a_steady_shelf_than_was_meant():
    assert_none(measures.overfull_shelves(played("steady")))


@in_every_scenario
def test_a_second_run_on_the_same_night_orders_nothing(scenario):
    assert_none(measures.second_run_orders(played(scenario)))


@in_every_scenario
def test_orders_are_due_on_the_day_that_they_can_arrive(scenario):
    assert_none(measures.wrong_due_dates(played(scenario)))


@in_every_scenario
def test_a_warehouse_never_gives_more_than_it_has(scenario):
    assert_none(measures.overdrawn_warehouses(played(scenario)))


@in_every_scenario
def test_a_short_warehouse_serves_an_empty_store_before_one_that_can_wait(scenario):
    assert_none(measures.stores_passed_over(played(scenario)))


@in_every_scenario
def test_every_store_with_demand_is_supplied(scenario):
    # The bar is low because a planner may set one day of cover, which loses many sales when anything varies.
    least = 0.5 if SCENARIOS[scenario]["steady"] else 0.25
    rates = measures.fill_rates(played(scenario))
    assert_none([f"{shelf} served {rate:.0%} of its demand." for shelf, rate in rates.items() if rate < least])


def test_a_steady_shelf_that_rounds_its_orders_up_loses_no_sales():
    rates = measures.fill_rates(played("steady"))
    rounding_up = [shelf for shelf in rates if not shelf.policy.rounding_precision_percent]
    assert_none([f"{shelf} served {rates[shelf]:.1%} of its demand." for shelf in rounding_up if rates[shelf] < 0.99])


def test_a_steady_warehouse_fills_its_stores_orders():
    assert measures.short_share(played("steady")) < 0.02
    assert measures.short_share(played("steady"), lambda it: it.policy.calculation_type == "stock_levels") < 0.02


def test_a_steady_warehouse_with_a_few_days_of_cover_fills_them_despite_mishaps():
    def has_a_few_days(warehouse):
        return (warehouse.policy.stock_cover_days or 0) >= 5

    assert measures.short_share(played("steady with mishaps"), has_a_few_days) < 0.02


@pytest.mark.parametrize("scenario", ["steady with mishaps", "random with mishaps"])
def test_orders_go_wrong_in_every_way(scenario):
    assert set(played(scenario).mishaps) == {"cut", "moved", "late", "cancelled"}
