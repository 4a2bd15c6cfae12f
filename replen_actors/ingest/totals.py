"""Tells rows of data from the empty rows, repeated headers and totals that reports put among them."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import flags, numbers, value_type, whole
from replen_actors.ingest.values import trimmed
from replen_actors.tables.inputs import PARAMETERS, UNIT_COLUMNS, InputTable

TOTAL = re.compile(r"(?i)^\W*(grand |sub)?(total[est]?|sum(me|ma)?|gesamt\w*|totaal|i alt|samtals)\b")
"""Matches the label of a row of totals, in several languages."""
ONLY_TOTAL = TOTAL.pattern + r"\W*$"
_AFTER_LABEL = re.compile(r"(?i)\W*((for|in|of) )?\S*\W*")
"""Matches what may follow the label, such as the unit in "Total for PCS"."""
_MIN_ADDENDS = 3
"""With fewer numbers than this, one may well be the sum of the others by chance."""


def cells_of(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A column's distinct texts, trimmed, and each row's id among them.

    For a column that is not text, the result only tells blank cells from others.
    """
    kind = value_type(column.type)
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return pa.array(["\0", ""]), flags(column.is_null(nan_is_null=True)).view(np.int8)
    encoded = pc.dictionary_encode(whole(column))
    text = pa.concat_arrays([trimmed(encoded.dictionary).fill_null(""), pa.array([""])])
    return text, numbers(encoded.indices.cast(pa.int32()).fill_null(len(text) - 1))


def are_labels(text: pa.Array) -> np.ndarray:
    """Which texts read like the label of a total."""
    found = flags(pc.match_substring_regex(text, TOTAL.pattern)).copy()  # a superset: Arrow's \b is ASCII only
    labels = map(TOTAL.match, text.filter(found).to_pylist())
    found[found] = [bool(label and _AFTER_LABEL.fullmatch(label.string, label.end())) for label in labels]
    return found


def data_rows(
    table: InputTable,
    raw: pa.Table,
    headers: Mapping[str, str],
    says_total: Callable[[str, pa.Array, np.ndarray], np.ndarray],
    may_end_in_total: bool,
) -> np.ndarray:
    """Which rows hold data. `headers` has each column's header, and the last two arguments are the `Cleaner`'s."""
    empty, is_header, unnamed, no_integers, no_options = (np.ones(len(raw), bool) for _ in range(5))
    labelled, plainly_labelled, undated = (np.zeros(len(raw), bool) for _ in range(3))
    for column in table.columns:
        if not (header := headers.get(column.name)):
            continue
        text, ids = cells_of(raw[header])
        blank = flags(pc.equal(text, "")).take(ids)
        empty &= blank
        is_header &= flags(pc.equal(text, header.strip())).take(ids)
        if column.kind == "quantity" or column.name == UNIT_COLUMNS[0].name:  # there may be a total for each unit
            continue
        total = says_total(column.name, text, ids)
        labelled |= total
        if total.any():
            is_word = pc.and_(pc.match_substring_regex(text, ONLY_TOTAL), pc.invert(pc.utf8_is_upper(text)))
            plainly_labelled |= total & flags(is_word).take(ids)
        if column.kind == "integer":
            no_integers &= blank | total
        else:
            unnamed &= blank | total
        if column.kind == "date" and column.never_blank:
            undated |= blank | total
        if column.kind == "option":
            no_options &= blank | total

    needs_values = any(column.never_blank for column in table.columns)
    is_total = labelled & ((undated & no_options) | (unnamed & (no_integers | needs_values | plainly_labelled)))
    # In `parameters`, "TOTAL" with a number of days may also be an item or a brand. Then only the sum tells.
    for row in np.flatnonzero(labelled & unnamed & ~is_total):
        is_total[row] = _addends(table, raw, headers, ~is_total, int(row)) > 0
    # A total may have no label, or have it in a column that is not read. That is accepted only after the last data.
    named = np.flatnonzero(~unnamed | ~no_integers)
    if may_end_in_total and len(named) and needs_values:
        is_total[named[-1] + 1 :] = True
    return ~(empty | is_header | is_total)


def ends_in_unlabelled_total(raw: pa.Table, headers: Mapping[str, str]) -> bool:
    """Whether the last row of `parameters` only sums those above it. Taken as data, it would apply to every SKU."""
    others = (c.name for c in PARAMETERS.columns if c.kind not in ("integer", "quantity") and c.name in headers)
    if not raw or any(trimmed(whole(raw[headers[name]][-1:]).cast(pa.string()))[0].is_valid for name in others):
        return False
    return _addends(PARAMETERS, raw, headers, np.ones(len(raw), bool), len(raw) - 1) >= _MIN_ADDENDS


def _addends(table: InputTable, raw: pa.Table, headers: Mapping[str, str], among: np.ndarray, row: int) -> int:
    """How many numbers above it add up to the whole numbers in `row`. It is 0 if one of those is not such a sum."""
    count = 0
    for column in table.columns:
        if column.kind in ("integer", "quantity") and column.name in headers:
            text = trimmed(whole(raw[headers[column.name]][: row + 1].filter(among[: row + 1])).cast(pa.string()))
            *above, own = (int(each) if each and each.isdecimal() else None for each in text.to_pylist())
            if own and text.null_count == [*above, own].count(None):
                if own != sum(filter(None, above)):
                    return 0
                count += sum(map(bool, above))
    return count
