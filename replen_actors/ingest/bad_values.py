"""The error for a value that cannot be read."""

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import flags


class BadValue(Exception):
    """Gives the value's position in its array. `Cleaner` turns it into an error that names file, row and column."""

    def __init__(self, index: int, why: str) -> None:
        self.index, self.why = index, why


def refuse(bad: np.ndarray | pa.Array, why: str) -> None:
    """Raise `BadValue` for the first row that is marked as `bad`, if there is one."""
    mask = bad if isinstance(bad, np.ndarray) else flags(bad)
    if mask.any():
        raise BadValue(int(mask.argmax()), why)
