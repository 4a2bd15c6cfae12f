"""One reader per file format. Each starts the `Cleaner`, and yields raw batches with their row numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from replen_actors.inputs.names import count_known
from replen_actors.inputs.tables import InputTable
from replen_actors.settings.reading import Reading

Batches = Iterator[tuple[pa.Table, np.ndarray]]
TITLE_ROWS = 30
"""How far down a header is looked for."""


def find_header(table: InputTable, rows: Sequence[Sequence[object]], reading: Reading) -> tuple[int, int]:
    """How many columns the likeliest header names, and its position."""
    counts = [count_known(table, [cell for cell in row if isinstance(cell, str)], reading) for row in rows]
    return max(counts, default=0), counts.index(max(counts)) if counts else 0
