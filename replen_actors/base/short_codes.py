"""Dictionary-encode a long column of short texts, over twice as fast as Arrow's hashing of any text."""

import numpy as np
import pyarrow as pa
from numba import njit

_LONGEST = 15
"""The longest text, in bytes, that fits in two 64-bit words together with its length."""
_BITS = 17
"""The hash table has 2 ** _BITS slots, and is never more than half full."""
_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


@njit(nogil=True, cache=True)
def _assign_ids(
    offsets: np.ndarray, words: np.ndarray, table: np.ndarray, firsts: np.ndarray, found: int, ids: np.ndarray, row: int
) -> int:
    """Write the id of each text of one chunk into `ids`, starting at `row`.

    `table` is an open-addressing hash table whose slots hold a text's two words and its id. `firsts` gets the row in
    which each text first occurs. Returns the number of distinct texts `found` so far, or -1 if a text is too long or
    the table is full.
    """
    for place in range(len(offsets) - 1):
        start, length = np.uint64(offsets[place] - offsets[0]), np.uint64(offsets[place + 1] - offsets[place])
        if length > _LONGEST:
            return -1
        head = min(length, np.uint64(8))
        low = words[start] & _MASKS[head]
        high = words[start + np.uint64(8)] & _MASKS[length - head] | (length + np.uint64(1)) << np.uint64(56)
        slot = ((low ^ high) * np.uint64(0x9E3779B97F4A7C15) + high * np.uint64(0xC2B2AE3D27D4EB4F)) >> np.uint64(
            64 - _BITS
        )
        while table[slot, 0] != low or table[slot, 1] != high:
            if not table[slot, 1]:
                if found == len(firsts):
                    return -1
                table[slot, 0], table[slot, 1], table[slot, 2], firsts[found] = low, high, found, row + place
                found += 1
                break
            slot = (slot + np.uint64(1)) & np.uint64((1 << _BITS) - 1)
        ids[np.uint64(row + place)] = table[slot, 2]
    return found


def encode(column: pa.ChunkedArray) -> tuple[pa.Array, pa.Array] | None:
    """The distinct texts in order of first use, and each row's id. None if the texts are too long or too many."""
    table, firsts = np.zeros((1 << _BITS, 3), np.uint64), np.empty(1 << (_BITS - 1), np.int64)
    ids, found, row = np.empty(len(column), np.int32), 0, 0
    for chunk in filter(len, column.chunks):
        _, offset_bytes, text = chunk.buffers()
        width = np.int64 if pa.types.is_large_string(chunk.type) else np.int32
        offsets = np.frombuffer(offset_bytes, width)[chunk.offset : chunk.offset + len(chunk) + 1]
        padded = np.concatenate(
            [np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]], np.zeros(16, np.uint8)]
        )
        words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)  # the eight bytes that start at each byte
        if (found := _assign_ids(offsets, words, table, firsts, found, ids, row)) < 0:
            return None
        row += len(chunk)
    ends = np.cumsum([len(chunk) for chunk in column.chunks])
    own = np.split(firsts[:found], np.searchsorted(firsts[:found], ends[:-1]))
    distinct = [chunk.take(rows - end + len(chunk)) for chunk, rows, end in zip(column.chunks, own, ends, strict=True)]
    return pa.concat_arrays(distinct), pa.array(ids)
