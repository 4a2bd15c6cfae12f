"""Refuses a row of a hand-kept table whose values make no sense together."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from replen_actors.errors import InputError


def refuse_rows(rows: pa.Table, is_bad: np.ndarray, why: str | Callable[[dict[str, Any]], str]) -> None:
    """Names the file and row of the first bad one. `why` follows that, and may hold its values, as in `{item_no}`."""
    if is_bad.any():
        row = rows.slice(int(is_bad.argmax()), 1).to_pylist()[0]
        reason = why.format(**row) if isinstance(why, str) else why(row)
        raise InputError(f"{row['source']}, row {row['source_row']}{reason}".rstrip())
