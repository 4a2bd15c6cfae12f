"""Summing ledger entries by day changes no figure."""

from datetime import date

import pytest

from replen_actors.base.arrays import plain, sort_rows
from replen_actors.planning.inventory.entries import daily_totals
from replen_actors.planning.pipeline import ItemInput
from replen_actors.planning.rules import Rules
from replen_actors.planning.workings import work_out
from replen_actors.settings.calculation import CalculationSettings
from replen_actors.tables.inputs import LEDGER, TABLES
from tests.support.random_ledger import ledger


@pytest.mark.parametrize("seed", range(5))
def test_daily_totals_and_split_blocks_give_the_same_figures(seed):
    rows = ledger(seed, 3000, 4)
    others = {name: table.schema.empty_table() for name, table in TABLES.items()}
    rules = Rules.resolve(CalculationSettings(), date(2026, 9, 18), {})
    totals = [daily_totals(sort_rows(rows.slice(start, 1000), LEDGER.order)) for start in (0, 1000, 2000)]
    expected, _ = work_out(ItemInput([sort_rows(rows, LEDGER.order)], others), rules).results()
    actual, _ = work_out(ItemInput(totals, others), rules).results()
    assert {name: plain(each) for name, each in actual.items()} == {
        name: plain(each) for name, each in expected.items()
    }
