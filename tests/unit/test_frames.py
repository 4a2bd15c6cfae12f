"""Input that is given as a DataFrame or an Arrow table: its types, its rounding and what is refused."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from replen_actors.ingest.files import BATCH_ROWS
from tests.support.reading import ENTRY, TODAY, calculate, cleaned, ledger, read, refusal


@pytest.mark.parametrize("name", ENTRY)
@pytest.mark.parametrize("values", [[[1]], [{"a": 1}], [b"\xff"], [timedelta(1)]], ids=str)
def test_a_column_of_an_impossible_type_is_refused(name, values):
    assert f"column {name}" in refusal(cleaned, name, values)


ROUNDED = {
    "0.000005": "0.00001",
    "-0.000005": "-0.00001",
    "0.000025": "0.00003",
    "1.000015": "1.00002",
    "-2.675005": "-2.67501",
    "0.0000049": "0",
    "123456789.000005": "123456789.00001",
    "1e3": "1000",
}


@pytest.mark.parametrize("kind", [str, float, Decimal])
def test_quantities_round_half_away_from_zero(kind):
    assert cleaned("quantity", list(map(kind, ROUNDED))) == list(map(Decimal, ROUNDED.values()))


@pytest.mark.parametrize(
    "kind",
    [pa.float32(), pa.decimal32(5, 1), pa.decimal64(18, 1), pa.decimal128(38, 20), pa.decimal256(50, 2)],
    ids=str,
)
def test_quantities_of_any_numeric_type_are_exact(kind):
    assert cleaned("quantity", pa.array(["0.1", "-1234.5"]).cast(kind)) == [Decimal("0.1"), Decimal("-1234.5")]


@pytest.mark.parametrize("kind", [str, Decimal])
def test_a_quantity_of_seventeen_digits_is_exact(kind):
    assert cleaned("quantity", [kind("-999999999999.99901")]) == [Decimal("-999999999999.99901")]


@pytest.mark.parametrize("value", [10**12, -1e12, float("inf"), Decimal(10**12), "999999999999.999995"])
def test_a_quantity_over_the_limit_is_refused(value):
    assert "row 1, column quantity" in refusal(cleaned, "quantity", [value])


def test_a_timestamp_counts_on_the_day_of_its_own_zone():
    late = pa.array([datetime(2026, 9, 17, 23, 30, tzinfo=UTC)])
    assert "Set reading.time_zone" in refusal(cleaned, "posting_date", late)
    assert cleaned("posting_date", pa.array([datetime(2026, 9, 18, tzinfo=UTC)])) == [TODAY]
    assert cleaned("posting_date", late.cast(pa.timestamp("ns", "Asia/Tokyo"))) == [TODAY]
    assert cleaned("posting_date", [datetime(1969, 12, 31, 12)]) == [date(1969, 12, 31)]
    assert cleaned("posting_date", ["2026-09-18T23:30:00Z", "2026-09-18 00:00"]) == [TODAY, TODAY]


def test_a_frame_may_have_an_index_categories_and_mixed_columns():
    frame = pd.DataFrame([ENTRY, ENTRY | {"item_no": 7}]).astype({"entry_type": "category"}).set_index("location_code")
    assert [(row["item_no"], row["location_code"]) for row in read(frame)] == [("A", "S1"), ("7", "S1")]


@pytest.mark.parametrize("count", [11, 185, 2000])
def test_sums_that_would_overflow_are_refused(count):
    large = ledger(quantity=[999_999_999_999] * count)
    lines = large.rename_columns({"quantity": "outstanding_qty_base"})
    for tables in ({"entries": large}, {"unposted_sales": large}, {"purchase_lines": lines}):
        message = refusal(calculate, **tables)
        assert "A" in message and "S1" in message


def test_a_ledger_of_several_batches_adds_up():
    row = np.arange(BATCH_ROWS + 1000)
    row[-1] = 0  # a repeat of the first entry, in another batch
    columns = {"entry_no": row, "item_no": row % 1000, "location_code": row * 0, "entry_type": row * 0}
    days = pa.array((20_600 + row % 97).astype(np.int32)).cast(pa.date32())
    entries = pa.table(columns | {"posting_date": days, "quantity": row % 7})
    found = calculate(entries, parameters=pa.table({"exclude_from_out_of_stock": [True]}))
    totals = np.bincount(row[:-1] % 1000, row[:-1] % 7)
    expected = sorted([str(item), total] for item, total in enumerate(totals))
    assert found.item_quantities[["item_no", "inventory"]].to_numpy().tolist() == expected
    assert found.summary.periods == 0
