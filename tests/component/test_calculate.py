"""`calculate()` gives the same figures from every kind of input."""

import pytest

from tests.reference.figures import reference
from tests.support.chains import random_chain, to_arrow, write_chain
from tests.support.comparing import assert_same, calculate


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
