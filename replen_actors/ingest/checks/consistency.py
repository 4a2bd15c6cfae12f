"""Checks that compare tables: codes that lost their leading zeros, missing variant columns, and units of measure."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replen_actors.base.arrays import QUANTITY, SCALE, flags, from_numbers, is_any, numbers, rank, whole
from replen_actors.base.keys import find, ids_among
from replen_actors.errors import InputError

LOCATION_COLUMNS = ("location_code", "transfer_from_code", "transfer_to_code", "replenish_from")


def codes_in(tables: Mapping[str, pa.Table], *columns: str) -> dict[str, pa.Array]:
    """By table, the codes in whichever of these `columns` it has."""
    found = {
        name: [chunk.dictionary for column in columns if column in rows.schema.names for chunk in rows[column].chunks]
        for name, rows in tables.items()
        if rows
    }
    return {name: pa.concat_arrays(parts) for name, parts in found.items() if parts}


def refuse_lost_zeros(kind: str, codes_by_place: Mapping[str, pa.Array]) -> None:
    """Refuse codes that differ only in leading zeros, such as 007 in one table and 7 in another.

    If a single table holds all the spellings, they are taken to be different codes.
    """
    if len(codes_by_place) < 2 or not any(pc.any(pc.starts_with(own, "0")).as_py() for own in codes_by_place.values()):
        return
    codes = pc.unique(pa.concat_arrays(list(codes_by_place.values())))
    codes = codes.filter(pc.ascii_is_decimal(codes))
    stripped = pc.dictionary_encode(pc.utf8_ltrim(codes, "0"))
    if len(stripped.dictionary) == len(codes):
        return
    ids = numbers(stripped)
    spellings = np.bincount(ids)
    has = {place: flags(pc.is_in(codes, own)) for place, own in codes_by_place.items()}
    most = np.max([np.bincount(ids[mask], minlength=len(spellings)) for mask in has.values()], axis=0)
    if len(split := np.flatnonzero(most < spellings)):
        named = (
            f"'{codes[code]}' in {next(place for place in has if has[place][code])}"
            for code in np.flatnonzero(ids == split[0])
        )
        raise InputError(
            f"The {kind} codes {' and '.join(named)} match only without their leading zeros, which Excel strips. "
            "Export the codes as text, or set reading.leading_zeros_matter = true if they really differ."
        )


def items_with_variants(skus: pa.Table) -> pa.Array:
    return whole(pc.unique(skus["item_no"].filter(~is_any(skus["variant_code"], ""))).cast(pa.string()))


def refuse_hidden_variants(lines: pa.Table, variant_items: Callable[[], pa.Array]) -> None:
    """Refuse lines that were exported without a variant column, if their item is kept by variant."""
    hidden = ~flags(lines["variant_shown"])
    if hidden.any() and (bad := hidden & (ids_among(lines["item_no"], variant_items()) >= 0)).any():
        line = lines.slice(int(bad.argmax()), 1).to_pylist()[0]
        raise InputError(
            f"{line['source']} has no Variant Code column, but the ledger keeps item {line['item_no']} "
            f"(row {line['source_row']}) by variant. Show that column on the page, and export again."
        )


def in_base_units(lines: pa.Table, quantity: str, tables: Mapping[str, pa.Table]) -> pa.Array:
    """The lines' column `quantity`, converted to base units.

    A line's factor is its own, or else that in `item_units_of_measure`, or else 1 if it has no unit or the base unit.
    """
    quantities, given = whole(lines[quantity]), whole(lines["qty_per_unit_of_measure"])
    factors = np.where(flags(given.is_valid()), numbers(given), 0)
    has_unit = ~is_any(lines["unit_of_measure_code"], "")
    if not has_unit.any() and not factors.any():
        return quantities
    units, items = tables["item_units_of_measure"], tables["items"]
    listed = _rows_with(lines, units, "code")
    factors = np.where(factors > 0, factors, np.append(numbers(units["qty_per_unit_of_measure"]), 0)[listed])
    factors[(factors <= 0) & (~has_unit | (_rows_with(lines, items, "base_unit_of_measure") >= 0))] = SCALE
    wide = pa.decimal128(18, 5)
    exact = pc.multiply(quantities.cast(wide), from_numbers(factors, QUANTITY).cast(wide))
    too_large = np.abs(numbers(quantities) / SCALE * factors / SCALE) >= 10**12
    if (bad := (factors <= 0) | too_large).any():
        line = lines.slice(int(bad.argmax()), 1).to_pylist()[0]
        why = (
            "in base units that passes 10^12" if too_large[bad.argmax()] else "nothing says how many base units that is"
        )
        raise InputError(
            f"{line['source']}, row {line['source_row']}: item {line['item_no']} is counted in "
            f"{line['unit_of_measure_code']}, and {why}. Add Qty. per Unit of Measure to the export, add the table "
            "item_units_of_measure or the items' base units, or set reading.lines_in_base_units = true."
        )
    return pc.round(exact, 5, round_mode="half_towards_infinity").cast(wide)


def _rows_with(lines: pa.Table, table: pa.Table, unit_column: str) -> np.ndarray:
    """For each line, the row of `table` with its item and unit, or -1."""
    keys = [np.zeros(len(lines), np.int64), np.zeros(len(table), np.int64)]
    for pair in ((lines["item_no"], table["item_no"]), (lines["unit_of_measure_code"], table[unit_column])):
        names, lookups = rank([whole(column).dictionary for column in pair])
        keys = [key * len(names) + ids[numbers(column)] for key, ids, column in zip(keys, lookups, pair, strict=True)]
    order = np.argsort(keys[1])
    return np.append(order, -1)[find(keys[1][order], keys[0])]
