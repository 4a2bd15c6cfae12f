"""Compare the figures of `calculate()` with those of the reference."""

import replen_actors
from tests.reference.figures import Expected


def calculate(inputs, settings, work_date):
    result = replen_actors.calculate(work_date=work_date, settings=settings, **inputs)
    tables = (result.arrow[name].to_pylist() for name in ("item_quantities", "out_of_stock"))
    return Expected(*tables, skipped=sum(result.summary.skipped.values()))


def assert_same(actual, expected):
    for name in ("item_quantities", "out_of_stock"):
        # Row by row, so that a failure shows the columns that differ.
        for got, wanted in zip(getattr(actual, name), getattr(expected, name), strict=True):
            assert {column: got[column] for column in wanted} == wanted
    assert actual.skipped == expected.skipped
