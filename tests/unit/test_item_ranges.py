import random

import numpy as np
import pyarrow as pa
import pytest

from replen_actors.base.filters import parse_filter
from replen_actors.engine import balancing
from replen_actors.errors import InputError
from replen_actors.settings.jobs import LinkedJobSettings
from replen_actors.store import item_ranges
from replen_actors.store.files import selected
from replen_actors.store.index import Workload


def workload(rows):
    return Workload(pa.array(sorted(rows), pa.string()), np.array([rows[item] for item in sorted(rows)], np.int64))


def items_of(share):
    return share.work.items.to_pylist()


def filtered(*filters):
    linked = [LinkedJobSettings(id=f"job{n}", filter=text) for n, text in enumerate(filters)]
    return balancing.by_filters(item_ranges.narrow(workload(dict.fromkeys("ABCDEFGH", 1)), ""), linked)


@pytest.mark.parametrize("seed", range(200))
def test_every_item_is_in_exactly_one_share_and_one_chunk(seed):
    dice = random.Random(seed)
    codes = ("".join(dice.choices("019ABÉ .*?|&'()<=@", k=dice.randint(0, 4))).strip() for _ in range(seed % 50))
    work = workload({code: dice.choice([1, 2, 30, 1000]) for code in codes})
    everything = item_ranges.narrow(work, dice.choice(["", "", "0..A", "<>1*", "A*|9*"]))
    weights = [dice.choice([0.01, 1, 1, 3, 100]) for _ in range(dice.randint(1, 8))]
    shares = item_ranges.split(everything, weights)
    chunks = [chunk for share in shares for chunk in item_ranges.in_chunks(share, dice.choice([1, 40, 10**6]))]

    def chosen(mask):
        return [item for item in work.items.filter(mask).to_pylist() if item]

    for parts in (shares, chunks):
        assert [item for part in parts for item in items_of(part)] == items_of(everything)
        for part in parts:
            assert chosen(selected(part.selection, work.items)) == items_of(part)
    for share, weight in zip(shares, weights, strict=True):
        assert chosen(parse_filter(share.filter).mask(work.items)) == items_of(share), share.filter
        assert abs(share.rows - everything.rows * weight / sum(weights)) <= everything.work.rows.max(initial=0) + 1e-6


def test_shares_follow_rows_and_not_the_count_of_items():
    shares = item_ranges.split(item_ranges.narrow(workload({"A": 90, "B": 10, "C": 10, "D": 10}), ""), [3, 1])
    assert [(share.filter, share.rows) for share in shares] == [("..A", 90), ("B..", 30)]


def test_own_filters_are_used_as_written():
    assert [(share.filter, "".join(items_of(share))) for share in filtered("a|H", "B..G", "X")] == [
        ("a|H", "AH"),
        ("B..G", "BCDEFG"),
        ("X", ""),
    ]


def test_an_overlap_is_refused_with_examples():
    with pytest.raises(InputError, match="job1 and job2 overlap: both take C, D"):
        filtered("A", "B..D", "C..")


def test_a_gap_is_refused_with_examples():
    with pytest.raises(InputError, match="gap: none takes B, C, D, E, F and 1 more"):
        filtered("A", "H")
