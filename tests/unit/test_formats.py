import csv
import io
import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from replen_actors.exports.formats import WRITERS

QUANTITIES = ["0", "100", "0.00001", "-0.00001", "-10", "10.5", "9999999999999.99999"]
TEXTS = ["0070", "a,b", 'say "hi"', "two\nlines", "tab\there", "ÉCLAIR\\", ""]
ROWS = pa.table(
    {
        "text": TEXTS,
        "quantity": pa.array(map(Decimal, QUANTITIES), pa.decimal128(18, 5)),
        "day": [date(2026, 9, 18)] * 6 + [None],
        "days": [0, 10, 100, -1, 5, 6, None],
    }
)


def written(rows, ending):
    sink = io.BytesIO()
    WRITERS[ending](rows.to_reader(3), sink)
    return sink.getvalue()


@pytest.mark.parametrize(("ending", "delimiter"), [(".csv", ","), (".tsv", "\t")])
def test_text_files_keep_every_digit_and_character(ending, delimiter):
    rows = list(csv.DictReader(io.StringIO(written(ROWS, ending).decode(), newline=""), delimiter=delimiter))
    assert [row["text"] for row in rows] == TEXTS
    assert [row["quantity"] for row in rows] == QUANTITIES
    assert [row["day"] for row in rows] == ["2026-09-18"] * 6 + [""]
    assert [row["days"] for row in rows] == ["0", "10", "100", "-1", "5", "6", ""]


def test_csv_quotes_only_where_needed_and_defuses_formulas():
    rows = pa.table({"text": ["plain", "a,b", "=1+1"], "flag": [True, False, None]})
    assert written(rows, ".csv") == b'text,flag\nplain,true\n"a,b",false\n\'=1+1,\n'


def test_json_keeps_every_digit_and_character():
    expected = [row | {"day": row["day"] and row["day"].isoformat()} for row in ROWS.to_pylist()]
    assert json.loads(written(ROWS, ".json"), parse_float=Decimal) == expected
    assert [json.loads(line, parse_float=Decimal) for line in written(ROWS, ".jsonl").splitlines()] == expected


def test_parquet_keeps_the_types():
    assert pq.read_table(pa.BufferReader(written(ROWS, ".parquet"))).equals(ROWS)


def test_a_table_without_rows_is_still_a_valid_file():
    empty = ROWS.slice(0, 0)
    assert [written(empty, ending) for ending in (".csv", ".json", ".jsonl")] == [
        b"text,quantity,day,days\n",
        b"[]\n",
        b"",
    ]
