"""Gives each SKU one integer key, so that tables can be joined and sorted by SKU in NumPy."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import SKU, coded, numbers, rank, whole


class KeySpace:
    """The SKU keys of several tables. Equal SKUs get equal keys, and keys sort as the SKUs do.

    Keys from different key spaces cannot be compared. `more_locations` are codes that need an id though no row has
    them.
    """

    def __init__(self, tables: Sequence[pa.Table], more_locations: Sequence[pa.Array] = ()) -> None:
        self.names: dict[str, pa.Array] = {}
        """By SKU column, its codes in order. The blank code is always there, and so has id 0."""
        self.keys = [np.zeros(len(table), np.int64) for table in tables]
        """The key of each row of each table."""
        for column in SKU:
            arrays = [whole(table[column]) for table in tables]
            more = more_locations if column == "location_code" else ()
            self.names[column], lookups = rank([*(array.dictionary for array in arrays), *more, pa.array([""])])
            for keys, array, lookup in zip(self.keys, arrays, lookups, strict=False):
                keys *= len(self.names[column])
                keys += lookup.take(numbers(array))

    def skus(self, keys: np.ndarray) -> pa.Table:
        """The item, variant and location that each key stands for."""
        rest, location = np.divmod(keys, len(self.names["location_code"]))
        item, variant = np.divmod(rest, len(self.names["variant_code"]))
        ids = (item, variant, location)
        return pa.table({name: coded(each, self.names[name]) for name, each in zip(SKU, ids, strict=True)})


def distinct(ordered: np.ndarray) -> np.ndarray:
    """A sorted array without its repeats."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return ordered[first]


def find(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key among the `ordered` ones, or -1."""
    if not len(ordered):
        return np.full(len(wanted), -1)
    places = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[places] == wanted, places, -1)


def ids_among(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> np.ndarray:
    """The position of each row's code among `names`, or -1."""
    array = whole(column)
    return numbers(pc.index_in(array.dictionary, names).fill_null(-1)).take(numbers(array))


def spans_of(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay spans of these lengths end to end. For each place, which span it is in and how far into it."""
    span = np.repeat(np.arange(len(lengths)), lengths)
    return span, np.arange(len(span)) - (np.cumsum(lengths) - lengths)[span]
