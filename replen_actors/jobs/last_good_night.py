"""Reads from the store what the guards compare: an overview of some input, and the last good night."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from replen_actors.base.arrays import whole
from replen_actors.base.storage import Storage
from replen_actors.ingest.checks.unknown_codes import TYPED
from replen_actors.ingest.checks.unused_vendors import NAMING_VENDORS, with_terms
from replen_actors.planning.night import ORDERING_TERMS, InputOverview, LastGoodNight
from replen_actors.planning.stock_list import NAMING_THE_SHOP
from replen_actors.store.catalog import Catalog
from replen_actors.store.files import read_file, read_rows
from replen_actors.store.index import trading_days_of, workload_of
from replen_actors.store.manifest import DataFile, Manifest, only_files
from replen_actors.tables.inputs import HISTORIES, STOCK_ON_HAND, TABLES

_PLACE = ("source", "source_row")


@dataclass(frozen=True)
class Baseline:
    """The last good night, with the stored tables that belong to it."""

    night: LastGoodNight
    inputs: Mapping[str, Manifest]
    figures: Manifest | None
    """Its `item_quantities`, if they were calculated from this input."""


def baseline_of(catalog: Catalog, published: Mapping[str, Manifest], damaged: Container[str] = ()) -> Baseline | None:
    """That is the latest run of all items that made proposals, or failing that any results.

    Its input is not the store's current one, which a pull may have changed since. But input that a later run accepted
    with --allow-shrink takes its place. The files whose paths are in `damaged` are done without.
    """
    results = (
        published.get(name, Manifest()) for name in ("proposals", "forecasts", "item_quantities", "out_of_stock")
    )
    if not (basis := next((each.bases[-1] for each in results if each.bases), None)):
        return None
    accepted = catalog.accepted_since(basis.run_id)
    inputs = {name: each for name, each in catalog.versions(accepted or basis.inputs).items() if name in TABLES}
    figures = published.get("item_quantities", Manifest())
    are_its_own = not accepted and figures.bases and figures.bases[-1].run_id == basis.run_id
    night = LastGoodNight(basis.rules, _sizes(catalog.store, inputs, damaged), basis.accepted)
    are_sound = not any(file.path in damaged for file in figures.files)
    return Baseline(night, inputs, figures if are_its_own and are_sound else None)


def overview_of(store: Storage, inputs: Mapping[str, Manifest], checks_codes: bool) -> InputOverview:
    """From the files' indexes and a few small tables. A run of a few items must be quick, and checks no codes."""

    def read(name: str, *columns: str) -> pa.Table:
        parts = [
            read_file(store, file, columns=list(dict.fromkeys(columns))) for file in inputs.get(name, Manifest()).files
        ]
        return pa.concat_tables(parts) if parts else pa.table({})

    sizes = _sizes(store, inputs)
    whole_tables = ("closed_days", "events", "location_groups")
    tables = {name: read_rows(store, name, inputs.get(name, Manifest()).files) for name in whole_tables}
    if sizes.rows.get(STOCK_ON_HAND.name):
        tables |= {name: read(name, "location_code") for name in NAMING_THE_SHOP}
        tables[STOCK_ON_HAND.name] = read(STOCK_ON_HAND.name, "location_code", "date")
    tables["parameters"] = read("parameters", "location_code", "calculation_type", *ORDERING_TERMS)
    if not checks_codes:
        return replace(sizes, tables=tables)
    traded_at = [
        whole(each["location_code"]).dictionary
        for each in (*sizes.trading_days, tables.get(STOCK_ON_HAND.name))
        if each
    ]
    known = {
        "items": [
            workload_of(store, files).items for files in _sets_of(inputs, *HISTORIES, STOCK_ON_HAND.name, "items")
        ],
        "locations": traded_at + [workload_of(store, files).items for files in _sets_of(inputs, "locations")],
    }
    for name, columns in TYPED.items():
        if name not in whole_tables:
            tables[name] = read(name, "location_code", *columns, *tables.get(name, pa.table({})).column_names, *_PLACE)
    tables["vendors"] = read_rows(store, "vendors", inputs.get("vendors", Manifest()).files)
    if with_terms(tables["vendors"]):
        for name in NAMING_VENDORS:
            tables[name] = read(name, "vendor_no", *tables.get(name, pa.table({})).column_names)
    return replace(sizes, tables=tables, known_codes=known)


def _sizes(store: Storage, inputs: Mapping[str, Manifest], damaged: Container[str] = ()) -> InputOverview:
    ledger = only_files(_sets_of(inputs, *HISTORIES), lambda file: file.index_path not in damaged)
    days = [trading_days_of(store, files) for files in ledger]
    rows = {name: each.rows for name, each in inputs.items() if each.sources}
    stock_files = inputs.get(STOCK_ON_HAND.name, Manifest()).sources.values()
    return InputOverview(days, rows, stock_list_versions=frozenset(f.stamp for f in stock_files if not f.is_subjob))


def _sets_of(inputs: Mapping[str, Manifest], *names: str) -> list[tuple[DataFile, ...]]:
    return [files for name in names for files in inputs.get(name, Manifest()).sorted_sets]
