"""Detects ledger entries that were exported twice, when they have no entry numbers to show it."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import SKU, day_from_number, numbers, whole
from replen_actors.errors import InputError

Digests = dict[int, tuple[int, int]]
"""By day, the number of entries and the sum of their hashes."""
_CHANCE_ROWS = 5
"""Fewer equal entries than this may be chance."""


def second_export_error(one: str, other: str, detail: str, key: str) -> InputError:
    return InputError(
        f"{one} and {other} repeat each other's rows ({detail}), which would then count twice. "
        f"Remove the older export{f', or export both with {key}' if key else ''}."
    )


def day_digests(ledger: pa.Table) -> Digests:
    """Digests of the entries that have no entry number. They do not depend on the order of the rows."""
    if not ledger["entry_no"].null_count:
        return {}
    rows = ledger.filter(ledger["entry_no"].is_null())
    hashes = numbers(rows["quantity"]).astype(np.uint64)
    for column in (whole(rows[name]) for name in (*SKU, "entry_type")):
        by_code = np.array([zlib.crc32(code.encode()) for code in column.dictionary.to_pylist()], np.uint64)
        hashes = (hashes ^ by_code[numbers(column)]) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    days = numbers(rows["posting_date"])
    offsets = days - days.min()
    counts, sums = np.bincount(offsets), np.bincount(offsets, hashes & np.uint64(2**30 - 1))  # exact as floats
    return {int(day + days.min()): (int(counts[day]), int(sums[day])) for day in np.flatnonzero(counts)}


def add_digests(parts: Iterable[Digests]) -> Digests:
    total: Digests = {}
    for part in parts:
        for day, (count, hashes) in part.items():
            count_so_far, hashes_so_far = total.get(day, (0, 0))
            total[day] = (count_so_far + count, hashes_so_far + hashes)
    return total


def refuse_doubled_days(by_source: Mapping[str, Digests]) -> None:
    """Refuse two sources that hold exactly the same entries for some days."""
    first_with: dict[tuple[int, tuple[int, int]], str] = {}
    shared: Counter[tuple[str, str]] = Counter()
    for source, digests in by_source.items():
        for day, digest in digests.items():
            if (other := first_with.setdefault((day, digest), source)) != source:
                shared[other, source] += digest[0]
                if shared[other, source] >= _CHANCE_ROWS or digests == by_source[other]:
                    raise second_export_error(other, source, f"all those of {day_from_number(day)}", "Entry No.")
