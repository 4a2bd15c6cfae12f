from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replen_actors.base.date_formulas import apply_formula, parse_formula
from replen_actors.errors import InputError

CASES = {
    "1996-05-21": {"CQ+1M-10D": "1996-07-20", "-WD2": "1996-05-14", "CM+30D": "1996-06-30"},
    "2024-01-31": {
        "1M": "2024-02-29",
        "CM": "2024-01-31",
        "D1": "2024-02-01",
        "D31": "2024-03-31",
        "WD1": "2024-02-05",
        "-WD1": "2024-01-29",
        "1Y-1D": "2025-01-30",
    },
    "2024-03-05": {
        "CW": "2024-03-10",
        "-CW": "2024-03-04",
        "CD": "2024-03-05",
        "1Q": "2024-06-05",
        "CQ": "2024-03-31",
        "-CQ": "2024-01-01",
        "CY": "2024-12-31",
        "1M+CM": "2024-04-30",
        "-1D-1M": "2024-02-04",
        "M3": "2025-03-01",
        "Q2": "2024-04-01",
        "-W1": "2024-01-01",
        " < -1d - 1 m > ": "2024-02-04",
        "": "2024-03-05",
        "<>": "2024-03-05",
    },
    "2024-11-30": {"1M": "2024-12-30"},
    "2024-02-29": {"1Y": "2025-02-28"},
}


@pytest.mark.parametrize(("start", "text", "end"), [(d, *case) for d in CASES for case in CASES[d].items()])
def test_formula(start, text, end):
    assert apply_formula(text, date.fromisoformat(start)).isoformat() == end


@pytest.mark.parametrize("text", ["1X", "D", "1", "1.5D", "1D1W", "WD8", "D0", "1D+", "--1D", "<1D", "1 0D"])
def test_bad_formula_is_refused(text):
    with pytest.raises(InputError, match="position"):
        parse_formula(text)


@pytest.mark.parametrize("text", ["9000Y", "-2024Y", "999999999W", "-999999999D"])
def test_result_outside_the_calendar_is_refused(text):
    with pytest.raises(InputError, match="years 1 to 9999"):
        apply_formula(text, date(2024, 3, 5))


@settings(derandomize=True, deadline=None)
@given(st.dates(date(1900, 1, 1), date(2200, 1, 1)), st.sampled_from("DWMQY"))
def test_current_periods_hold_the_day_and_tile_the_calendar(day, unit):
    first, last = apply_formula(f"-C{unit}", day), apply_formula(f"C{unit}", day)
    assert first <= day <= last
    assert apply_formula(f"1{unit}", first) == last + timedelta(1)
