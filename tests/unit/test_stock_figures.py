"""Stock figures and daily sales, against the reference and against cases with literal answers."""

import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from tests.reference.figures import reference
from tests.support.chains import random_chain, to_arrow
from tests.support.comparing import assert_same, calculate

TODAY = date(2026, 9, 18)
SKU = {"item_no": "A", "variant_code": "", "location_code": "S1"}


def product(tables, settings, work_date):
    return calculate({name: to_arrow(rows) for name, rows in tables.items()}, settings, work_date)


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_the_reference_in_any_row_order(seed):
    tables, settings, work_date = random_chain(seed)
    shuffled = {name: random.Random(seed).sample(rows, len(rows)) for name, rows in tables.items()}
    assert_same(product(shuffled, settings, work_date), reference(tables, settings, work_date))


def ago(days):
    return TODAY - timedelta(days)


def entry(days_ago, quantity, kind=None):
    kind = kind or ("Sale" if Decimal(quantity) < 0 else "Purchase")
    return SKU | {"posting_date": ago(days_ago), "entry_type": kind, "quantity": Decimal(quantity)}


@pytest.fixture(params=[product, reference])
def worked(request):
    """Cases with literal answers hold the reference to account as well as the product."""

    def run(entries, settings=None, **tables):
        result = request.param({"item_ledger_entries": entries, **tables}, settings or {}, TODAY)
        periods = [(p["date_out_of_stock"], p["date_in_stock"], p["days_out"]) for p in result.out_of_stock]
        return result.item_quantities[0], periods

    return run


def test_fractions_cancel_exactly(worked):
    row, periods = worked([entry(5, "0.1"), entry(4, "0.2"), entry(3, "-0.3")])
    assert (row["inventory"], periods) == (0, [(ago(3), None, 4)])


def test_period_counts_both_ends_and_ignores_a_dip_within_a_day(worked):
    row, periods = worked([entry(9, 1), entry(8, -1), entry(8, 1), entry(6, -1), entry(4, 5), entry(-1, -5)])
    assert (row["inventory"], row["days_out_of_stock"], periods) == (5, 3, [(ago(6), ago(4), 3)])


def test_default_profile_weighs_recent_weeks_most(worked):
    row, _ = worked([entry(90, 500), entry(21, -42), entry(22, -21), entry(56, -56), entry(0, -9)])
    assert row["daily_sales"] == Decimal("2.05")  # 2 * 75% + 1 * 15% + 4 * 10%
    assert (row["sales_date_from"], row["sales_date_to"], row["no_of_sales_dates"]) == (ago(56), ago(1), 56)


@pytest.mark.parametrize(("floor", "expected"), [(True, "0.1"), (False, "0")])
def test_floor_keeps_the_sale_that_empties_the_shelf(worked, floor, expected):
    row, _ = worked([entry(10, 1), entry(5, -1)], {"calculation": {"sales_floor": floor}})
    assert (row["daily_sales_in_stock"], row["daily_sales"]) == (0, Decimal(expected))


def test_closed_days_leave_the_divisor_only(worked):
    row, _ = worked([entry(4, 50), entry(3, -2), entry(2, -3)], closed_days=[{"date": ago(2)}])
    assert (row["daily_sales_in_stock"], row["daily_sales_plain"]) == (Decimal("2.5"), Decimal("1.66667"))


@pytest.mark.parametrize(("sales", "expected"), [(999, "99.9"), (1000, "200")])
def test_busy_location_is_closed_until_it_reports(worked, sales, expected):
    row, _ = worked([entry(10, 5000), *[entry(6, -1)] * sales])
    assert row["daily_sales_plain"] == Decimal(expected)


def test_effective_inventory(worked):
    row, _ = worked(
        [entry(3, 100)],
        unposted_sales=[SKU | {"quantity": 1}],
        purchase_lines=[
            SKU | {"document_type": kind, "outstanding_qty_base": quantity}
            for kind, quantity in [("Order", 40), ("Return Order", 2), ("Quote", 1000)]
        ],
        sales_lines=[SKU | {"outstanding_qty_base": 4}],
        assembly_lines=[SKU | {"remaining_qty_base": 8}],
    )
    assert (row["inventory"], row["effective_inventory"]) == (99, 125)
