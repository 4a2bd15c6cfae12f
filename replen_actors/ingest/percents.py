"""Reads columns of percentages, in which 20 and 20% are the same, and 0.2 could mean either 20% or a fifth of 1%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import SCALE, flags, numbers
from replen_actors.ingest.bad_values import refuse
from replen_actors.ingest.conventions import Convention
from replen_actors.ingest.totals import cells_of
from replen_actors.ingest.values import clean
from replen_actors.tables.inputs import Column

_SIGN = r"(\d)\s*%(\)?)$"


def without_percent_signs(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _SIGN, r"\1\2")


def clean_percents(raw: pa.ChunkedArray, column: Column, convention: Convention, is_percent: np.ndarray) -> pa.Array:
    """`is_percent` says which rows hold a percentage. The others hold a quantity."""
    text, ids = cells_of(raw)
    has_sign = flags(pc.match_substring_regex(text, _SIGN)).take(ids)
    refuse(has_sign & ~is_percent, "only a row of type percent takes a percentage")
    if has_sign.any():
        raw = pa.chunked_array([without_percent_signs(text).take(ids)])
    values = clean(raw, column, convention)
    if column.largest_fraction:
        size = np.abs(numbers(values)) * flags(values.is_valid()) * (is_percent & ~has_sign)
        all_look_like_fractions = size.max() <= column.largest_fraction * SCALE
        refuse(
            (size > 0) & ((size < SCALE) | all_look_like_fractions),
            "it may be a fraction, as spreadsheets store 95% as 0.95. Write 95 or 95% for that, "
            "and add the % sign if so small a percentage is meant",
        )
    return values
