"""A value that cannot be read, known by its position until the reader can name its file and row."""

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import flags


class BadValue(Exception):
    def __init__(self, index: int, why: str) -> None:
        self.index, self.why = index, why


def refuse(bad: np.ndarray | pa.Array, why: str) -> None:
    mask = bad if isinstance(bad, np.ndarray) else flags(bad)
    if mask.any():
        raise BadValue(int(mask.argmax()), why)
