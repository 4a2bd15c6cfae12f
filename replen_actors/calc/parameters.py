"""Which `parameters` row gives each SKU each of its values."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from replen_actors.arrays import CODE, SKU, flags, is_any, numbers, whole
from replen_actors.calc.keys import find, ids_among
from replen_actors.errors import InputError, did_you_mean

ITEM, VARIANT, LOCATION = SKU
CATEGORY = "item_category_code"
SCOPES = (
    (ITEM, VARIANT, LOCATION),
    (ITEM, LOCATION),
    (ITEM, VARIANT),
    (ITEM,),
    (CATEGORY, LOCATION),
    (CATEGORY,),
    (LOCATION,),
    (),
)
"""From the most particular to the most general."""


def scope_of(rows: pa.Table) -> np.ndarray:
    """Each row's place in SCOPES, or -1."""
    columns = (*SKU, CATEGORY)
    places = np.full(1 << len(columns), -1)
    for place, scope in enumerate(SCOPES):
        places[sum(1 << columns.index(name) for name in scope)] = place
    return places.take(sum(~is_any(rows[name], "") << bit for bit, name in enumerate(columns)))


def refuse_bad_rows(rows: pa.Table, profiles: Collection[str]) -> None:
    def refuse(bad: np.ndarray, why: str) -> None:
        if bad.any():
            row = rows.slice(int(bad.argmax()), 1).to_pylist()[0]
            hint = did_you_mean(row["sales_profile"], profiles)
            raise InputError(f"{row['source']}, row {row['source_row']}{why.format(hint=hint, **row)}")

    refuse(
        scope_of(rows) < 0,
        ": a row cannot have a variant without an item, or both an item and a category. This one has "
        "item_no '{item_no}', variant_code '{variant_code}' and item_category_code '{item_category_code}'.",
    )
    refuse(
        ~is_any(rows["sales_profile"], "", *profiles),
        ", column sales_profile: there is no sales profile '{sales_profile}' in the settings. {hint}",
    )


def active_rows(rows: pa.Table, work_day: int) -> pa.Table:
    """The rows that apply on the work day."""
    started = flags(rows["active_from"].is_null()) | (numbers(rows["active_from"]) <= work_day)
    ended = flags(rows["active_to"].is_valid()) & (numbers(rows["active_to"]) < work_day)
    active = started & ~ended
    return rows if active.all() else rows.filter(active)


class Parameters:
    def __init__(self, rows: pa.Table, skus: pa.Table) -> None:
        """`rows` are active ones. `skus` has the SKU columns and the category, each free of repeated codes."""
        self._rows, self._skus, self._count = rows, skus, len(skus)

    def deciding_rows(self, name: str) -> np.ndarray:
        """For each SKU the row that gives this value, or -1."""
        deciding = np.full(self._count, -1)
        column = self._rows[name]
        given = np.flatnonzero(~is_any(column, "") if column.type == CODE else flags(column.is_valid()))
        if not len(given):
            return deciding
        rows = self._rows.select([*SKU, CATEGORY, "active_from"]).take(given)
        scopes = scope_of(rows)
        since = np.where(flags(rows["active_from"].is_valid()), numbers(rows["active_from"]), -(2**30))
        for place in np.flatnonzero(np.bincount(scopes))[::-1]:
            chosen = np.flatnonzero(scopes == place)
            row_keys, sku_keys = self._keys(rows.take(chosen), SCOPES[place])
            newest_first = np.lexsort((-since[chosen], row_keys))
            match = find(row_keys[newest_first], sku_keys)
            deciding = np.where(match >= 0, given[chosen[newest_first]][match], deciding)
        return deciding

    def flag(self, name: str, default: bool) -> np.ndarray:
        return np.append(flags(self._rows[name]), default)[self.deciding_rows(name)]

    def choice(self, name: str, among: Sequence[str], default: str) -> np.ndarray:
        """Each SKU's value as a position in `among`."""
        places = ids_among(self._rows[name], pa.array(among))
        return np.append(places, among.index(default))[self.deciding_rows(name)]

    def _keys(self, rows: pa.Table, scope: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        row_keys, sku_keys = np.zeros(len(rows), np.int64), np.zeros(self._count, np.int64)
        for name in scope:
            codes = whole(self._skus[name])
            width = len(codes.dictionary) + 1  # one more, for codes that no SKU has
            row_keys = row_keys * width + ids_among(rows[name], codes.dictionary) + 1
            sku_keys = sku_keys * width + numbers(codes) + 1
        return row_keys, sku_keys
