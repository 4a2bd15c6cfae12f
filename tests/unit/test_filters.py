import pickle
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replen_actors.base.filters import OneOf, parse_filter, quote, range_filter
from replen_actors.errors import InputError

CODES = ["", "10", "10000", "100000", "10043", "377", "9", "A.1", "AB", "AB7", "LOG. EST.", "O'NEIL", "P8"]
codes = st.text("AB1É .'&|()<>=*?@%_\\\n", max_size=4).map(str.strip)
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def matches(text, values=CODES):
    mask = parse_filter(text).mask(pa.array(values))
    return [value for value, kept in zip(values, mask, strict=True) if kept]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", CODES),
        ("377", ["377"]),
        ("= 377 ", ["377"]),
        ("10000..10042", ["10000", "100000"]),
        ("..10", ["", "10"]),
        ("P8..", ["P8"]),
        ("9|ab", ["9", "AB"]),
        ("9|AB*&<>AB", ["9", "AB7"]),
        ("(9|AB*)&<>9", ["AB", "AB7"]),
        (">10043&<=9", ["377", "9"]),
        (">=377&<9", ["377"]),
        ("??", ["10", "AB", "P8"]),
        ("1*&<>*0", ["10043"]),
        ("@ab", ["AB"]),
        ("'@ab*'", ["AB", "AB7"]),
        ("''", [""]),
        ("<>''", CODES[1:]),
        ("'A.1'..'A.9'", ["A.1"]),
        ("LOG. EST.", ["LOG. EST."]),
        ("'o''neil'", ["O'NEIL"]),
        ("A.*", ["A.1"]),
    ],
)
def test_codes(text, expected):
    assert matches(text) == expected


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("9..10", [8, 9, 10, 100], [9, 10]),
        (">1.5|-1", [-1, 1, 2, None], [-1, 2]),
        ("0.1|>2", [0.1, 0.2, 2.5], [0.1, 2.5]),
        ("1.5", [Decimal("1.50"), Decimal("1.51")], [Decimal("1.5")]),
        ("2026-01-02..|''", [date(2026, 1, 1), date(2026, 1, 2), None], [date(2026, 1, 2), None]),
        ("yes", [True, False], [True]),
        ("0|false", [True, False], [False]),
        ("''", ["A", None], [None]),
    ],
)
def test_other_types_compare_by_value(text, values, expected):
    assert matches(text, values) == expected


@pytest.mark.parametrize(("text", "value"), [("x", 1), ("1*", 1), ("nan", 1), ("2", True), ("1", date.min)])
def test_literal_of_the_wrong_type_is_refused(text, value):
    with pytest.raises(InputError, match="is not"):
        matches(text, [value])


def test_chunked_dictionary_column():
    column = pa.chunked_array([["A", "B"], ["A"]]).dictionary_encode()
    assert parse_filter("a*").mask(column).tolist() == [True, False, True]


def test_literals_are_upper_cased_like_codes():
    assert matches("maß", [pc.utf8_upper("maß").as_py(), "MASS"]) == [pc.utf8_upper("maß").as_py()]


@pytest.mark.parametrize(
    ("text", "position"),
    [("a|", 3), ("(a", 3), ("a)", 2), ("a|'b", 3), ("..", 3), ("1..2..3", 5), (">1..2", 3), ("a\udcff", 2)],
)
def test_syntax_error_shows_its_position(text, position):
    with pytest.raises(InputError, match=f"position {position}:"):
        parse_filter(text)


def test_size_limits():
    assert matches("(" * 50 + "9" + ")" * 50) == ["9"]
    with pytest.raises(InputError, match="nest"):
        parse_filter("(" * 51 + "9" + ")" * 51)
    with pytest.raises(InputError, match="100,000"):
        parse_filter("9" * 100_001)


def test_long_list_is_one_lookup():
    tree = parse_filter("|".join(map(str, range(10_000))))
    assert isinstance(tree, OneOf)
    assert pickle.loads(pickle.dumps(tree)) == tree


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", (None, None)),
        ("AB*", ("AB", "AC")),
        ("*A", (None, None)),
        ("B..D|A", ("A", "D")),
        ("B..&..D&<>C", ("B", "D")),
        ("A|C..", ("A", None)),
    ],
)
def test_bounds(text, expected):
    assert parse_filter(text).bounds() == expected


def test_range_filter_reads_naturally():
    ends = [(None, None), ("1", "1"), (None, "7"), ("", "A B")]
    assert [range_filter(*pair) for pair in ends] == ["", "1", "..7", "''..'A B'"]


@seeded
@given(st.none() | codes, st.none() | codes, st.lists(codes, min_size=1))
def test_range_filter_takes_any_code_literally(first, last, others):
    values = [*others, first or "", last or ""]
    inside = [v for v in values if (first is None or first <= v) and (last is None or v <= last)]
    assert matches(range_filter(first, last), values) == inside
    assert set(matches(range_filter(others[0], others[0]), values)) == {others[0]}


@seeded
@given(st.lists(codes.filter(lambda code: not set(code) & set("*?@")), min_size=1))
def test_quote_round_trips(values):
    assert set(matches(quote(values[0]), values)) == {values[0]}


terms = st.builds(lambda sign, code: sign + quote(code), st.sampled_from(["", "<>", "<", ">=", ".."]), codes)
filters = st.recursive(terms, lambda inner: st.builds("({}{}{})".format, inner, st.sampled_from("&|"), inner))


@seeded
@given(filters, st.lists(codes, min_size=1))
def test_no_match_lies_outside_the_bounds(text, values):
    low, high = parse_filter(text).bounds()
    assert all((low is None or low <= v) and (high is None or v <= high) for v in matches(text, values))
