"""Which `parameters` row gives each SKU each of its values."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import CODE, SCALE, SKU, flags, is_any, numbers, repeated, whole
from replen_actors.base.keys import find, ids_among
from replen_actors.base.weekdays import EVERY_DAY, parse_weekdays
from replen_actors.errors import InputError, did_you_mean
from replen_actors.planning.bad_rows import refuse_rows
from replen_actors.planning.location_groups import GROUP, by_location
from replen_actors.settings.calculation import MAX_DAYS, MAX_SERVICE_LEVEL, MIN_SERVICE_LEVEL, SERVICE_LEVEL_RULE
from replen_actors.tables.inputs import PARAMETERS, missing

ITEM, VARIANT, LOCATION = SKU
CATEGORY = "item_category_code"
OF_VENDOR = "of_vendor"
"""The column that holds the vendor whose terms a row gives, and the vendor that each SKU is bought from."""
SCOPES = (
    (ITEM, VARIANT, LOCATION),
    (ITEM, VARIANT, GROUP),
    (ITEM, LOCATION),
    (ITEM, GROUP),
    (ITEM, VARIANT),
    (ITEM,),
    (OF_VENDOR,),
    (CATEGORY, LOCATION),
    (CATEGORY, GROUP),
    (CATEGORY,),
    (LOCATION,),
    (GROUP,),
    (),
)
"""The sets of columns that a row can fill to say which SKUs it is for. An earlier scope wins over a later one."""
_SCOPE_COLUMNS = (*SKU, CATEGORY, GROUP, OF_VENDOR)
_VENDOR_TERMS = ("lead_time_days", "order_weekdays", "delivery_weekdays", "source", "source_row")


def scope_of(rows: pa.Table) -> np.ndarray:
    """Each row's place in `SCOPES`, or -1 if it fills a set of columns that is no scope.

    A row for a group may also name one of its locations, as `by_location` leaves it.
    """
    places = np.full(1 << len(_SCOPE_COLUMNS), -1)
    for place, scope in enumerate(SCOPES):
        for names in (scope, (*scope, LOCATION) if GROUP in scope else scope):
            places[sum(1 << _SCOPE_COLUMNS.index(name) for name in names)] = place
    filled = (~is_any(rows[name], "") << bit for bit, name in enumerate(_SCOPE_COLUMNS) if name in rows.column_names)
    return places.take(sum(filled))


def in_force(tables: Mapping[str, pa.Table], work_day: int) -> pa.Table:
    """The rows of `parameters` that apply on the work day, by location, and then each vendor's terms as one more
    row."""
    rows = by_location(active_rows(tables["parameters"], work_day), tables["location_groups"])
    rows = rows.append_column(OF_VENDOR, repeated("", len(rows)))
    if not (vendors := tables["vendors"]):
        return rows
    _refuse_long_days(vendors)
    given = {name: vendors[name] for name in _VENDOR_TERMS} | {OF_VENDOR: vendors["vendor_no"]}
    blank = {column.name: missing(column, len(vendors)) for column in PARAMETERS.columns}
    terms = pa.table([(blank | given)[name] for name in rows.column_names], schema=rows.schema)
    return pa.concat_tables([rows, terms]).combine_chunks()


def refuse_bad_rows(rows: pa.Table, profiles: Collection[str]) -> None:
    refuse_rows(
        rows,
        scope_of(rows) < 0,
        ": a row cannot have a variant without an item, or both an item and a category. This one has "
        "item_no '{item_no}', variant_code '{variant_code}' and item_category_code '{item_category_code}'.",
    )
    refuse_rows(
        rows,
        ~is_any(rows["sales_profile"], "", *profiles),
        lambda row: (
            f", column sales_profile: there is no sales profile '{row['sales_profile']}' in the settings. "
            + did_you_mean(row["sales_profile"], profiles)
        ),
    )
    _refuse_long_days(rows)
    has_range = flags(pc.and_(rows["range_from"].is_valid(), rows["range_to"].is_valid()))
    refuse_rows(
        rows,
        has_range & (numbers(rows["range_to"]) < numbers(rows["range_from"])),
        ": the range ends on {range_to}, before it starts on {range_from}. Correct one of the dates.",
    )
    if (has_level := flags(rows["service_level_percent"].is_valid())).any():
        percent = numbers(rows["service_level_percent"]) / SCALE
        is_bad = has_level & (percent != 0) & ((percent < MIN_SERVICE_LEVEL) | (percent > MAX_SERVICE_LEVEL))
        refuse_rows(rows, is_bad, f", column service_level_percent: {SERVICE_LEVEL_RULE}.")


def _refuse_long_days(rows: pa.Table) -> None:
    for name in (name for name in rows.column_names if name.endswith("_days")):
        is_long = flags(pc.greater(rows[name], MAX_DAYS))
        refuse_rows(rows, is_long, f", column {name}: it is at most {MAX_DAYS:,}, not {{{name}}}.")


def refuse_vendor_for_all(rows: pa.Table, items: pa.Table) -> None:
    """A row with a vendor and no scope looks like that vendor's terms, but it would take every item from its own."""
    if not items or not (rows := rows.filter(~is_any(rows["vendor_no"], ""))):
        return
    for row in rows.filter(scope_of(rows) == SCOPES.index(())).to_pylist():
        if others := items.filter(~is_any(items["vendor_no"], "", row["vendor_no"]))[:1].to_pylist():
            raise InputError(
                f"{row['source']}, row {row['source_row']} names no item, category or location, so every item would be "
                f"bought from {row['vendor_no']}, even {others[0]['item_no']}, whose vendor is "
                f"{others[0]['vendor_no']}. vendor_no says where to buy, and does not choose the items. Write that "
                "vendor's terms in the table vendors, or in rows with the item_no or item_category_code of its items. "
                "For items that have no vendor, set vendor_no in [defaults]."
            )


def active_rows(rows: pa.Table, work_day: int) -> pa.Table:
    """The rows that apply on the work day."""
    started = flags(rows["active_from"].is_null()) | (numbers(rows["active_from"]) <= work_day)
    ended = flags(rows["active_to"].is_valid()) & (numbers(rows["active_to"]) < work_day)
    active = started & ~ended
    return rows if active.all() else rows.filter(active)


class Parameters:
    """Looks up a parameter for all SKUs at once. Each takes it from the narrowest scope that gives it a value."""

    def __init__(self, rows: pa.Table, skus: pa.Table, defaults: Mapping[str, Any]) -> None:
        """`rows` are those `in_force`. `skus` also has the category and vendor, and no dictionary repeats a code."""
        self.rows, self.skus, self._count, self._defaults = rows, skus, len(skus), defaults
        self._decided: dict[bytes, np.ndarray] = {}

    def deciding_rows(self, name: str, local: np.ndarray | None = None) -> np.ndarray:
        """For each SKU the row that gives this value, or -1.

        The SKUs that `local` marks take only rows that name their location.
        """
        column = self.rows[name]
        given = ~is_any(column, "") if column.type == CODE else flags(column.is_valid())
        deciding = self._decide(given)
        if local is None or not local.any() or not given.any():
            return deciding
        return np.where(local, self._decide(given & ~is_any(self.rows[LOCATION], "")), deciding)

    def _decide(self, is_given: np.ndarray) -> np.ndarray:
        # Columns that are filled in the same rows have the same deciding rows, so these are looked for only once.
        if (pattern := np.packbits(is_given).tobytes()) not in self._decided:
            self._decided[pattern] = self._most_particular(np.flatnonzero(is_given))
        return self._decided[pattern]

    def _most_particular(self, given: np.ndarray) -> np.ndarray:
        deciding = np.full(self._count, -1)
        if not len(given):
            return deciding
        rows = self.rows.select([*_SCOPE_COLUMNS, "active_from"]).take(given)
        scopes = scope_of(rows)
        since = np.where(flags(rows["active_from"].is_valid()), numbers(rows["active_from"]), -(2**30))
        for place in np.flatnonzero(np.bincount(scopes))[::-1]:
            chosen = np.flatnonzero(scopes == place)
            scope = tuple(LOCATION if name == GROUP else name for name in SCOPES[place])
            row_keys, sku_keys = self.keys(rows.take(chosen), scope)
            # The newest row wins. Then the smaller of two groups does, which `by_location` has put first.
            winner_first = np.lexsort((-since[chosen], row_keys))
            match = find(row_keys[winner_first], sku_keys)
            deciding = np.where(match >= 0, given[chosen[winner_first]][match], deciding)
        return deciding

    def _values(self, name: str, by_row: np.ndarray, default: Any, local: np.ndarray | None = None) -> np.ndarray:
        if self.rows[name].null_count == len(self.rows):
            return np.full(self._count, default)
        return np.append(by_row, default)[self.deciding_rows(name, local)]

    def flag(self, name: str) -> np.ndarray:
        return self._values(name, flags(self.rows[name]), self._defaults[name])

    def number(self, name: str, unset: int = 0, local: np.ndarray | None = None) -> np.ndarray:
        """Days, a date, or a quantity in units of 0.00001. `local` SKUs do not take it from `[defaults]`."""
        default = unset if self._defaults.get(name) is None else self._defaults[name]
        values = self._values(name, numbers(self.rows[name]).astype(np.int64, copy=False), default, local)
        if local is not None and default != unset:
            values[local & (self.deciding_rows(name, local) < 0)] = unset
        return values

    def weekdays(self, name: str) -> np.ndarray:
        """Each SKU's set of weekdays as bits. It is every day if nothing sets it."""
        texts = whole(self.rows[name])
        by_row = np.array([parse_weekdays(text) for text in texts.dictionary.to_pylist()], np.int64)[numbers(texts)]
        return self._values(name, by_row, parse_weekdays(self._defaults[name] or "") or EVERY_DAY)

    def choice(self, name: str, among: Sequence[str], local: np.ndarray | None = None) -> np.ndarray:
        """Each SKU's value as a place in `among`. A `local` SKU with no row for its location gets the first."""
        places = self._values(
            name, ids_among(self.rows[name], pa.array(among)), among.index(self._defaults[name]), local
        )
        return places if local is None else places * ~(local & (self.deciding_rows(name, local) < 0))

    def code(self, name: str, among: pa.Array, master: pa.Table, master_row: np.ndarray) -> np.ndarray:
        """Each SKU's vendor or warehouse, as a place in `among`, which is sorted and starts with the blank code.

        Where no row gives it, it comes from the SKU's row in `master` (items or locations), and else from `[defaults]`.
        """
        default = among.index(self._defaults[name] or "").as_py()
        own = ids_among(master[name], among)
        inherited = np.append(np.where(own > 0, own, default), default)[master_row]
        if not self.rows:
            return inherited
        deciding = self.deciding_rows(name)
        return np.where(deciding >= 0, ids_among(self.rows[name], among)[deciding], inherited)

    def keys(self, rows: pa.Table, scope: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """A number for each row and for each SKU, which are equal where they agree in the columns of `scope`."""
        row_keys, sku_keys = np.zeros(len(rows), np.int64), np.zeros(self._count, np.int64)
        for name in scope:
            codes = whole(self.skus[name])
            width = len(codes.dictionary) + 1  # one more, for codes that no SKU has
            row_keys = row_keys * width + ids_among(rows[name], codes.dictionary) + 1
            sku_keys = sku_keys * width + numbers(codes) + 1
        return row_keys, sku_keys
