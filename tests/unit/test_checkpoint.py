import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from replen_actors.replication.checkpoint import Checkpoint, without


def values_in(spans):
    return {value for first, last, *_ in spans for value in range(first, last + 1)}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sets(st.integers(0, 30)), st.lists(st.integers(0, 30)))
def test_gaps_are_the_values_that_no_row_has(looked_at, seen):
    spans = without([(0, 30)], np.array(sorted(set(range(31)) - looked_at), np.int64))
    assert values_in(spans) == looked_at
    assert values_in(without(spans, np.array([n for n in seen if n in looked_at], np.int64))) == looked_at - set(seen)


def test_a_gap_keeps_its_age_as_it_fills():
    checkpoint = Checkpoint(counter=20, gaps=((3, 9, 100.0), (15, 15, 200.0)))
    assert checkpoint.gaps_after([(3, 9), (21, 30)], [(3, 4), (22, 22)], 300) == (
        (3, 4, 100),
        (15, 15, 200),
        (22, 22, 300),
    )
