"""`plan_orders` on its own, with demand that varies by day."""

import numpy as np
import pytest

from replen_actors.planning.network.sharing import Claimants, days_of_supply, share_out
from replen_actors.planning.network.tiers import tiers_of
from replen_actors.planning.policy.ordering import plan_orders
from replen_actors.planning.policy.projection import Deliveries, Demand, Lines, Policy

DAYS, UNIT = 200, 100_000


def policy_of(count, **values):
    usual = {"can_order": True, "by_levels": False, "is_warehouse": False, "shares_cover": False, "can_ship": True}
    usual |= {"is_cross_dock": False, "replaces_sales": False}
    usual |= {"multiple": 1, "warehouse": -1}
    return Policy(**{name: np.full(count, (usual | values).get(name, 0)) for name in Policy._fields})


def plan(stock, lines, by_day, policy, is_open=None):
    """`lines` are (SKU, day, quantity), and `by_day` has each SKU's demand from the day after the work date."""
    count = len(stock)
    sku, day, quantity = np.array(sorted(lines), np.int64).reshape(-1, 3).T.copy()
    dated = Lines(np.searchsorted(sku, np.arange(count + 1)), day, quantity * UNIT)
    curves = np.cumsum(np.column_stack([np.zeros(count), by_day]), axis=1)
    open_days = np.flatnonzero(np.ones(DAYS) if is_open is None else is_open)
    deliveries = Deliveries(np.zeros(count, np.int64), open_days[np.searchsorted(open_days, np.arange(open_days[-1]))])
    demand = Demand(np.full(count, float(UNIT)), np.arange(count) * curves.shape[1], curves.ravel())
    amounts = ("reorder_point", "maximum", "multiple", "round_up_from")
    policy = policy._replace(
        tier=tiers_of(policy.warehouse), **{name: getattr(policy, name) * UNIT for name in amounts}
    )
    return plan_orders(np.array(stock) * UNIT, dated, demand, deliveries, policy)


def test_a_peak_is_ordered_for_only_once_it_is_within_the_cover():
    by_day = np.ones((3, DAYS))
    by_day[0, 1], by_day[1, 6], by_day[2, 7] = 50, 50, 50  # in the lead time, on the cover's last day, and after it
    orders = plan([10, 10, 10], [], by_day, policy_of(3, lead_days=2, cover_days=5))
    assert (orders.quantity / UNIT).tolist() == [5, 54 - 8, 0]
    assert (orders.steps.lost / UNIT).tolist() == [41, 0, 0]


@pytest.mark.parametrize("seed", range(25))
def test_a_warehouse_foresees_exactly_what_its_stores_go_on_to_order(seed):
    dice, count = np.random.default_rng(seed), 9

    def pick(*among):
        return dice.choice(among, count)

    is_warehouse, is_open = np.arange(count) == 0, dice.random(DAYS) > 0.15
    by_day = (
        dice.poisson(pick(0.05, 0.5, 8)[:, None] * dice.gamma(1, 1, DAYS - 1)) * is_open[1:] * ~is_warehouse[:, None]
    )
    policy = policy_of(
        count,
        by_levels=pick(True, False, False) & ~is_warehouse,
        lead_days=pick(1, 2, 5),
        cover_days=np.where(is_warehouse, 40, pick(0, 3, 14)),
        line_days=pick(0, 28),
        reorder_point=pick(0, 0, 4, 10),
        maximum=pick(0, 0, 12, 60),
        multiple=pick(1, 6, 24),
        round_up_from=pick(0, 3),
        warehouse=np.where(is_warehouse, -1, 0),
        is_warehouse=is_warehouse,
    )
    stock = np.where(is_warehouse, 10**9, pick(0, 5, 100))
    lines = [(sku, dice.integers(1, 70), dice.integers(-20, 40)) for sku in dice.integers(1, count, 8)]
    foreseen = plan(stock, lines, by_day, policy, is_open).store_orders

    ordered = []
    for night in range(foreseen.last_night[0] + 1):
        ahead = [(sku, day - night, quantity) for sku, day, quantity in lines if day > night]
        owed = [(sku, 0, owing) for sku, owing in enumerate(stock) if owing < 0]
        orders = plan(np.maximum(stock, 0), ahead + owed, by_day[:, night:], policy, is_open[night:])
        ordered.append(orders.quantity[1:].sum())
        lines += [
            (sku, night + orders.steps.delivery_day[sku], orders.quantity[sku] // UNIT) for sku in range(1, count)
        ]
        stock = stock - np.clip(stock, 0, by_day[:, night])
        for sku, day, quantity in lines:
            stock[sku] += quantity * (day == night + 1)
    assert sum(ordered[1:]) > 0
    assert foreseen.by_night[1 : len(ordered)].tolist() == ordered[1:]


@pytest.mark.parametrize("seed", range(200))
def test_sharing_in_bulk_gives_what_handing_out_single_packs_does(seed):
    dice, count = np.random.default_rng(seed), 1 + seed % 7
    multiple = dice.choice([1, 1, 6, 50], count)
    need, due = dice.integers(1, 60, count) * multiple, dice.integers(0, 3, count)
    projected, daily = dice.choice([-8, 0, 0, 16, 100], count), dice.choice([1.0, 4, 32], count)
    left, given = int(dice.integers(need.sum())), np.zeros(count, np.int64)
    days, moved = np.sort(dice.integers(0, 14, (count, 2))), dice.choice([0, 0, -300, 40], (count, 2))
    lines = np.arange(count + 1) * 2, days.ravel(), moved.ravel()
    claimants = Claimants(need, multiple, projected, daily, due, due + 10, *lines)
    share_out(claimants, np.arange(count), np.zeros(count, np.int64), np.array([left]), given)

    singly = [0] * count
    while waiting := [store for store in range(count) if singly[store] < need[store] and multiple[store] <= left]:
        store = min(waiting, key=lambda it: (days_of_supply(claimants, it, singly[it]), -need[it], it))
        singly[store] += multiple[store]
        left -= multiple[store]
    assert given.tolist() == singly
