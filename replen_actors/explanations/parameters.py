"""The value of each parameter for one SKU, and the row or setting that it comes from."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from replen_actors.explanations.records import ParameterOrigin, TableRow
from replen_actors.explanations.values import plain_rows, units
from replen_actors.planning.location_groups import GROUP
from replen_actors.planning.methods import all_methods
from replen_actors.planning.parameters import OF_VENDOR
from replen_actors.planning.workings import Workings
from replen_actors.settings.calculation import CALCULATION_TYPES, Defaults
from replen_actors.tables.inputs import PARAMETER_VALUES, SCOPE

_KINDS = {column.name: column.kind for column in PARAMETER_VALUES}
FOR_FIGURES = ("sales_profile", "exclude_from_replenishment", "exclude_from_out_of_stock")
FOR_PROPOSALS = tuple(name for name in _KINDS if name not in FOR_FIGURES)
_MASTERS = {"replenish_from": ("locations", "location_code"), "vendor_no": ("items", "item_no")}
"""The parameters that master data can also set, each with that table and its key."""


def parameters(work: Workings, sku: int, names: Iterable[str]) -> list[ParameterOrigin]:
    return [_origin(work, sku, name) for name in names]


def _origin(work: Workings, sku: int, name: str) -> ParameterOrigin:
    def found(value: Any, origin: str, row: TableRow | None = None) -> ParameterOrigin:
        file, number = (row["source"], row["source_row"]) if row else (None, None)
        return {"name": name, "file": file, "row": number, "scope": {}, "value": value, "from": origin}

    values, is_local = work.chosen.values, _is_local(work, sku, name)
    if (place := values.deciding_rows(name, work.chosen.is_warehouse if is_local else None)[sku]) >= 0:
        row = plain_rows(values.rows.slice(place, 1))[0]
        if vendor := row[OF_VENDOR]:
            return found(row[name], "vendors", row) | {"scope": {"vendor_no": vendor}}
        scope = {column: row[column] for column in (*SCOPE, "active_from", "active_to") if row[column]}
        if GROUP in scope:  # the planner wrote the group, and not this one of its locations
            del scope["location_code"]
        return found(row[name], "parameters", row) | {"scope": scope}
    default = work.rules.defaults.get(name)
    if is_local and (default is not None or values.deciding_rows(name)[sku] >= 0):
        return found(CALCULATION_TYPES[0] if name == "calculation_type" else None, "not_for_warehouses")
    if name in _MASTERS:
        table, key = _MASTERS[name]
        rows = work.tables[table]
        place = rows[key].cast(pa.string()).index(work.chosen.skus[key][sku].as_py()).as_py()
        if place >= 0 and (row := plain_rows(rows.slice(place, 1))[0])[name]:
            return found(row[name], table, row)
    value = units(default) if default is not None and _KINDS[name] == "quantity" else default
    return found(value, "built_in" if default == getattr(Defaults(), name, None) else "defaults")


def _is_local(work: Workings, sku: int, name: str) -> bool:
    """Whether the SKU is a warehouse that takes this parameter only from a row that names its location."""
    if not work.chosen.is_warehouse[sku]:
        return False
    if name == "calculation_type":
        return (
            work.terms.policy.by_levels[sku]
            or all_methods()[work.chosen.values.choice(name, CALCULATION_TYPES)[sku]].by_levels
        )
    if name == "stock_cover_days":
        return bool(work.chosen.values.deciding_rows(name, work.chosen.is_warehouse)[sku] >= 0)
    return name in ("safety_stock", "initial_quantity") or any(name in method.needs_one_of for method in all_methods())
