"""`calculate()` gives the same figures from every kind of input."""

import pickle

import pytest

import replen_actors
from tests.reference.figures import reference
from tests.support.chains import random_chain, to_arrow, write_chain
from tests.support.comparing import assert_same, calculate
from tests.support.order_cases import TODAY, entry


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("source", ["csv", "parquet", "pandas"])
def test_every_kind_of_input_gives_the_same(tmp_path, source, seed):
    tables, settings, work_date = random_chain(seed)
    if source == "pandas":
        inputs = {name: to_arrow(rows).to_pandas() for name, rows in tables.items()}
    else:
        write_chain(tmp_path, tables, settings, format=source)
        inputs = {path.stem: path for path in (tmp_path / "input").iterdir()}
    assert_same(calculate(inputs, settings, work_date), reference(tables, settings, work_date))


def test_a_forecast_that_nothing_orders_by_is_made_only_when_it_is_read():
    ledger = to_arrow([entry("S", -30, "Purchase", 900), *(entry("S", -back, "Sale", -10) for back in range(30))])
    result = replen_actors.calculate(item_ledger_entries=ledger, work_date=TODAY)
    assert result.forecasts["next_7_days"].tolist() == [70]
    assert pickle.loads(pickle.dumps(result)).arrow["forecasts"] == result.arrow["forecasts"]
