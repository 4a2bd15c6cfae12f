import numpy as np

from replen_actors.reports.ranking import smallest


def test_the_smallest_are_the_start_of_a_stable_sort():
    keys = np.random.default_rng(3).integers(0, 9, 200)
    for count in (1, 7, 50, 199, 200, 500, None):
        assert smallest(keys, count).tolist() == sorted(range(200), key=keys.__getitem__)[:count]
