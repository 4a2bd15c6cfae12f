from datetime import timedelta

import pytest

from replen_actors.errors import InputError
from replen_actors.reports import stock_outs
from tests.support.chains import ordering_chain


def test_a_period_is_a_week_by_default_and_stops_at_the_work_date():
    day = ordering_chain(0)[2]
    assert stock_outs.period(day, None, None) == stock_outs.period(day, None, day.max) == (day - timedelta(6), day)
    assert stock_outs.period(day, None, day.min) == (day.min, day.min)
    with pytest.raises(InputError, match="is after the work date"):
        stock_outs.period(day, day + timedelta(1), None)
