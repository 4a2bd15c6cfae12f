"""One reader for each file format. Each calls `Cleaner.begin`, and yields raw batches with their row numbers."""

from collections import Counter
from collections.abc import Generator, Sequence

import numpy as np
import pyarrow as pa

from replen_actors.ingest.names import count_known
from replen_actors.settings.reading import Reading
from replen_actors.tables.inputs import InputTable

Batches = Generator[tuple[pa.Table, np.ndarray], None, None]
TITLE_ROWS = 30
"""How many rows at the top of a file are searched for the header."""


def find_header(table: InputTable, rows: Sequence[Sequence[object]], reading: Reading) -> tuple[float, int]:
    """The score and the position of the row that is most likely the header.

    The score is the number of the table's columns that the row names. If no row names any, it is below 1.
    """
    counts = [count_known(table, [cell for cell in row if isinstance(cell, str)], reading) for row in rows]
    return (max(counts), counts.index(max(counts))) if any(counts) else _header_by_shape(rows)


def _header_by_shape(rows: Sequence[Sequence[object]]) -> tuple[float, int]:
    """Guess that the header is the first row that spans the table. More rows of its length score higher."""
    filled = [[place for place, cell in enumerate(row, 1) if str(cell).strip()] for row in rows]
    widths = Counter(places[-1] for places in filled if len(places) > 1)
    usual = max(widths, key=lambda width: (widths[width], width), default=1)
    for number, (row, places) in enumerate(zip(rows, filled, strict=True)):
        if places and places[-1] >= usual and len(places) * 2 > usual:
            has_words = any(isinstance(cell, str) and any(map(str.isalpha, cell)) for cell in row)
            alike = sum(len(each) == len(row) for each in rows[number:]) if len(row) > 1 and has_words else 0
            return 1 - 1 / (1 + alike + min(len(row), 999) / 1000), number
    return 0, 0
