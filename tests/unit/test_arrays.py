import numpy as np
import pytest

from replen_actors.base.arrays import sort_order


@pytest.mark.parametrize("bits", [1, 12, 30])
def test_keys_of_any_width_sort_stably(bits):
    keys = list(np.random.default_rng(bits).integers(-(2**bits), 2**bits, (3, 70_000)))
    assert sort_order(keys).to_pylist() == np.lexsort(keys[::-1]).tolist()
