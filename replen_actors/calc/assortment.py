"""Which SKUs are calculated, which are skipped and why, and the parameters of each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replen_actors.arrays import coded, flags, is_any, numbers, rank, whole
from replen_actors.calc.keys import KeySpace, distinct, ids_among
from replen_actors.calc.parameters import CATEGORY, Parameters
from replen_actors.calc.rules import Rules


@dataclass(frozen=True)
class Assortment:
    keys: np.ndarray
    skus: pa.Table
    profile: np.ndarray
    has_periods: np.ndarray
    skipped: dict[str, int]


def listed_skus(parameters: pa.Table) -> pa.Table:
    """The rows that name an item and a location, and so can bring a SKU into being."""
    named = ~is_any(parameters["item_no"], "") & ~is_any(parameters["location_code"], "")
    return parameters.select(["item_no", "variant_code", "location_code"]).filter(named)


def choose_skus(
    space: KeySpace,
    seen: np.ndarray,
    listed: np.ndarray,
    parameters: pa.Table,
    tables: Mapping[str, pa.Table],
    rules: Rules,
) -> Assortment:
    """`seen` are the keys with entries or open lines, and `listed` those of `listed_skus`."""
    if len(listed):
        everything = space.skus(np.concatenate([seen, listed]))
        item, is_variant = numbers(everything["item_no"]), numbers(everything["variant_code"]) > 0
        has_variants = np.bincount(item[is_variant], minlength=len(space.names["item_no"])) > 0
        seen = np.concatenate([seen, listed[(is_variant | ~has_variants[item])[len(seen) :]]])
    keys = distinct(np.sort(seen))
    skus = space.skus(keys)

    items, locations = tables["items"], tables["locations"]
    item_row, location_row = _rows_of(items, skus, "item_no"), _rows_of(locations, skus, "location_code")
    categories = whole(items[CATEGORY])
    names, (lookup, blank) = rank([categories.dictionary, pa.array([""])])
    category = coded(np.append(lookup.take(numbers(categories)), blank)[item_row], names)
    values = Parameters(parameters, skus.append_column(CATEGORY, category))

    def flag(name: str) -> np.ndarray:
        return values.flag(name, bool(rules.defaults[name]))

    def of(marks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.append(marks, False)[rows]

    kept, skipped = np.ones(len(keys), bool), {}
    for reason, applies in {
        "blocked item": of(flags(items["blocked"]), item_row),
        "service item": of(is_any(items["type"], "Service"), item_row),
        "non-inventory item": of(is_any(items["type"], "Non-Inventory"), item_row),
        "in-transit location": of(flags(locations["use_as_in_transit"]), location_row),
        "inactive location": of(~flags(locations["active"], blank=True), location_row),
        "excluded from replenishment": flag("exclude_from_replenishment"),
    }.items():
        if count := int(np.count_nonzero(applies & kept)):
            skipped[reason] = count
            kept &= ~applies
    profile = values.choice("sales_profile", list(rules.profiles), str(rules.defaults["sales_profile"]))
    has_periods = ~flag("exclude_from_out_of_stock")
    return Assortment(keys[kept], skus.filter(kept) if skipped else skus, profile[kept], has_periods[kept], skipped)


def _rows_of(table: pa.Table, skus: pa.Table, column: str) -> np.ndarray:
    """For each SKU its row in a table keyed by `column`, or -1."""
    return ids_among(skus[column], whole(table[column]).cast(pa.string()))
