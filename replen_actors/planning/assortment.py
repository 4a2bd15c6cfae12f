"""Which SKUs are calculated, which are skipped and why, and the parameters of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from replen_actors.base.arrays import coded, flags, is_any, numbers, rank, whole
from replen_actors.base.keys import KeySpace, distinct, find, ids_among
from replen_actors.planning.network.tiers import tiers_of
from replen_actors.planning.parameters import CATEGORY, OF_VENDOR, Parameters
from replen_actors.planning.rules import Rules
from replen_actors.tables.inputs import FROM_VENDOR

SKIPS = (
    "blocked item",
    "service item",
    "non-inventory item",
    "in-transit location",
    "inactive location",
    "excluded from replenishment",
)
"""The reasons for which a SKU is not calculated. The first that applies is reported."""
NO_END = 2**31 - 1


@dataclass(frozen=True)
class Assortment:
    """Every SKU that the input knows of, and every warehouse that one of them names.

    They are sorted by item, variant and location. Throughout planning, a SKU is known by its place in this order.
    """

    keys: np.ndarray
    """One integer for each SKU, which sorts as the SKUs do."""
    skus: pa.Table
    """The item, variant and location codes."""
    values: Parameters
    is_seen: np.ndarray
    """False for a warehouse that has no entries or lines of the item, and is here only because stores name it."""
    skip: np.ndarray
    """Why the SKU is skipped, as a place in `SKIPS`. It is -1 for one that is not skipped."""
    item_row: np.ndarray
    """The row of its item in the table `items`, or -1 if there is none."""
    warehouse_key: np.ndarray
    """The key of the same item and variant in the warehouse that supplies it, or -1."""
    vendor: pa.DictionaryArray
    has_left_range: np.ndarray
    """Whether its `range_to` is the work date or earlier."""

    @property
    def is_calculated(self) -> np.ndarray:
        return self.is_seen & (self.skip < 0)

    @property
    def skipped(self) -> dict[str, int]:
        counts = np.bincount(self.skip[self.is_seen & (self.skip >= 0)], minlength=len(SKIPS))
        return {reason: int(count) for reason, count in zip(SKIPS, counts, strict=True) if count}

    @cached_property
    def warehouse(self) -> np.ndarray:
        """The place of the warehouse that supplies each SKU, or -1. A skipped SKU has none."""
        supplied = np.flatnonzero((self.skip < 0) & (self.warehouse_key >= 0))
        places = np.full(len(self.keys), -1)
        places[supplied] = find(self.keys, self.warehouse_key[supplied])
        return places

    @cached_property
    def is_warehouse(self) -> np.ndarray:
        marks = np.zeros(len(self.keys) + 1, bool)  # the extra place takes the mark for -1
        marks[self.warehouse] = True
        return marks[:-1]

    @cached_property
    def tier(self) -> np.ndarray:
        """0 for a shelf, and for a warehouse one more than the highest that it supplies. It is -1 in a circle."""
        return tiers_of(self.warehouse)

    def shelf_value(self, name: str, unset: int = 0) -> np.ndarray:
        """A parameter that describes a shelf, which a warehouse takes only from a row that names its location."""
        return self.values.number(name, unset, local=self.is_warehouse)


def listed_skus(parameters: pa.Table) -> pa.Table:
    """The SKUs of the `parameters` rows that name an item and a location. They are calculated even with no entries."""
    named = ~is_any(parameters["item_no"], "") & ~is_any(parameters["location_code"], "")
    return parameters.select(["item_no", "variant_code", "location_code"]).filter(named)


def named_locations(parameters: pa.Table, locations: pa.Table, rules: Rules) -> list[pa.Array]:
    """Every location code that some `replenish_from` names, and those of `parameters`, which may be new stores."""
    given = (whole(table["replenish_from"]).dictionary for table in (parameters, locations))
    return [*given, whole(parameters["location_code"]).dictionary, pa.array([rules.defaults["replenish_from"] or ""])]


def choose_skus(
    space: KeySpace,
    seen: np.ndarray,
    listed: np.ndarray,
    parameters: pa.Table,
    tables: Mapping[str, pa.Table],
    rules: Rules,
) -> Assortment:
    """`seen` are the keys of the SKUs that have entries or open lines, and `listed` those from `listed_skus`."""
    if len(listed):  # a row with no variant stands for all of an item's variants, and then adds no SKU of its own
        everything = space.skus(np.concatenate([seen, listed]))
        item, is_variant = numbers(everything["item_no"]), numbers(everything["variant_code"]) > 0
        has_variants = np.bincount(item[is_variant], minlength=len(space.names["item_no"])) > 0
        seen = np.concatenate([seen, listed[(is_variant | ~has_variants[item])[len(seen) :]]])
    chosen = _describe(space, distinct(np.sort(seen)), parameters, tables, rules)
    if len(added := _ranges_of_new_stores(chosen, space)):
        chosen = _describe(space, np.union1d(chosen.keys, added), parameters, tables, rules)
    seen = chosen.keys
    while len(unseen := chosen.warehouse_key[(chosen.skip < 0) & (chosen.warehouse_key >= 0) & (chosen.warehouse < 0)]):
        keys = np.sort(np.concatenate([chosen.keys, distinct(np.sort(unseen))]), kind="stable")
        chosen = replace(_describe(space, keys, parameters, tables, rules), is_seen=find(seen, keys) >= 0)
    return chosen


def _ranges_of_new_stores(chosen: Assortment, space: KeySpace) -> np.ndarray:
    """The keys that each location with a `like_location` gets, from the SKUs that its like has in its range."""
    rows, locations = chosen.values.rows, space.names["location_code"]
    rows = rows.filter(
        ~is_any(rows["like_location"], "") & is_any(rows["item_no"], "") & ~is_any(rows["location_code"], "")
    )
    if not rows:
        return chosen.keys[:0]
    location, categories = numbers(chosen.skus["location_code"]), chosen.values.skus[CATEGORY]
    is_carried, found = chosen.is_calculated & ~chosen.has_left_range, []
    for new, like, category in zip(
        ids_among(rows["location_code"], locations),
        ids_among(rows["like_location"], locations),
        rows[CATEGORY].to_pylist(),
        strict=True,
    ):
        marks = is_carried & (location == like) & (is_any(categories, category) if category else True)
        found.append(chosen.keys[marks] + (new - like))
    return np.setdiff1d(np.concatenate(found), chosen.keys)


def _describe(
    space: KeySpace, keys: np.ndarray, parameters: pa.Table, tables: Mapping[str, pa.Table], rules: Rules
) -> Assortment:
    skus, items, locations = space.skus(keys), tables["items"], tables["locations"]
    item_row, location_row = _rows_of(items, skus, "item_no"), _rows_of(locations, skus, "location_code")
    categories = whole(items[CATEGORY])
    names, (lookup, blank) = rank([categories.dictionary, pa.array([""])])
    category = coded(np.append(lookup.take(numbers(categories)), blank)[item_row], names)
    described = skus.append_column(CATEGORY, category)
    known = [whole(table["vendor_no"]).dictionary for table in (parameters, items)]
    vendors = rank([*known, pa.array(["", rules.defaults["vendor_no"] or ""])])[0]
    vendor = coded(
        Parameters(parameters, described, rules.defaults).code("vendor_no", vendors, items, item_row), vendors
    )
    values = Parameters(parameters, described.append_column(OF_VENDOR, vendor), rules.defaults)

    marks = (
        (flags(items["blocked"]), item_row),
        (is_any(items["type"], "Service"), item_row),
        (is_any(items["type"], "Non-Inventory"), item_row),
        (flags(locations["use_as_in_transit"]), location_row),
        (~flags(locations["active"], blank=True), location_row),
    )
    skip = np.where(values.flag("exclude_from_replenishment"), np.int8(len(marks)), np.int8(-1))
    for place, (is_marked, rows) in reversed(list(enumerate(marks))):
        if is_marked.any():
            skip[np.append(is_marked, False)[rows]] = place

    own = numbers(skus["location_code"])
    source = values.code("replenish_from", space.names["location_code"], locations, location_row)
    direct = (
        -1
        if is_any(locations["location_code"], FROM_VENDOR).any()
        else space.names["location_code"].index(FROM_VENDOR).as_py()
    )
    warehouse_key = np.where((source > 0) & (source != own) & (source != direct), keys + (source - own), -1)
    has_left = values.number("range_to", NO_END) <= rules.work_day
    return Assortment(keys, skus, values, np.ones(len(keys), bool), skip, item_row, warehouse_key, vendor, has_left)


def _rows_of(table: pa.Table, skus: pa.Table, column: str) -> np.ndarray:
    """For each SKU its row in a table keyed by `column`, or -1."""
    return ids_among(skus[column], whole(table[column]).cast(pa.string()))
