"""Sorts and pages rows that are spread over several tables, without joining the tables into one."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import plain

_BATCH_ROWS = 1 << 16


def smallest(keys: np.ndarray, count: int | None) -> np.ndarray:
    """The first `count` row numbers of a stable sort, without sorting the rest."""
    if count is None or count >= len(keys):
        return np.argsort(keys, kind="stable")
    limit = np.partition(keys, count - 1)[count - 1]
    under = np.flatnonzero(keys < limit)
    ties = np.flatnonzero(keys == limit)[: count - len(under)]
    return np.concatenate([under[np.argsort(keys[under], kind="stable")], ties])


def pick(parts: Sequence[pa.Table], rows: np.ndarray, schema: pa.Schema) -> pa.Table:
    """Take `rows`, which are numbered as if the `parts` were one table, and return them in plain types."""
    starts, order = np.cumsum([0, *map(len, parts)]), np.argsort(rows)
    by_part = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
    taken = [
        plain(part.take(own - start)) for part, own, start in zip(parts, by_part, starts, strict=False) if len(own)
    ]
    return pa.concat_tables(taken).take(np.argsort(order)).cast(schema) if taken else schema.empty_table()


def batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Split row numbers into batches. There is always at least one, so that an empty download has a header."""
    return (rows[start : start + _BATCH_ROWS] for start in range(0, len(rows) or 1, _BATCH_ROWS))


def page_span(page: int, size: int, count: int) -> slice:
    """The rows of a page. A page past the end gives the last one, as a link may be older than the latest run."""
    start = min(page - 1, max(count - 1, 0) // size) * size
    return slice(start, start + size)
