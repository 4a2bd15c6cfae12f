"""Calculate one item again as its run did, and read one SKU's steps."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

import pyarrow as pa

from replen_actors.base.arrays import SKU, is_any
from replen_actors.base.storage import Storage
from replen_actors.errors import NotFound
from replen_actors.explanations import sales, steps, stock
from replen_actors.explanations.parameters import FOR_FIGURES, FOR_PROPOSALS, parameters
from replen_actors.explanations.published import PublishedItem, alike, as_code, of_sku
from replen_actors.explanations.values import MAX_LISTED, Data, iso, plain_rows
from replen_actors.planning.assortment import SKIPS
from replen_actors.planning.workings import Workings
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from replen_actors.store.manifest import Basis

_ROWS: dict[str, Callable[[Workings], pa.Table]] = {
    "item_quantities": Workings.item_quantities,
    "proposals": Workings.proposals,
    "out_of_stock": Workings.out_of_stock,
}
_PARTS = ("description", "run", "missing", "item_quantities", "sales", "stock", "proposal")


@dataclass(frozen=True)
class _Redone:
    """One result table's rows of the SKU, calculated again."""

    basis: Basis
    work: Workings
    sku: int | None
    published: list[Data]
    differences: list[Data]

    @property
    def run(self) -> Data:
        return {"run_id": self.basis.run_id, "work_date": iso(self.basis.rules.work_day)}


def explain_in(folder: Folder, item: str, location: str, variant: str) -> Data:
    try:
        database = Database.existing(folder)
    except NotFound:
        return _blank(as_code(item), as_code(variant), as_code(location)) | {"missing": {"why": "nothing_run"}}
    with closing(database):
        return explain(Catalog(database, Storage(folder.store)), item, location, variant)


def explain(catalog: Catalog, item: str, location: str, variant: str = "", with_history: bool = False) -> Data:
    """docs/explain.md describes the result."""
    key = as_code(variant), as_code(location)
    for _ in range(2):  # clean-up may overtake a reader, but then there is a newer version to read
        found = PublishedItem(catalog, item)
        with suppress(FileNotFoundError):
            return _blank(found.code, *key) | _explain(found, key, with_history)
    return _blank(found.code, *key) | {"missing": {"why": "input_gone"}}


def _blank(*codes: str) -> Data:
    return dict(zip(SKU, codes, strict=True)) | dict.fromkeys(_PARTS) | {"parameters": [], "warnings": []}


def _explain(item: PublishedItem, key: tuple[str, str], with_history: bool) -> Data:
    warnings: list[Data] = []
    redone = {table: each for table in _ROWS if (each := _redo(item, table, key, warnings))}
    if not redone:
        return {"missing": {"why": "not_calculated" if item.results else "nothing_run"}}
    main = next(iter(redone.values()))
    work, sku = main.work, main.sku
    told: Data = {"description": (item.card() or {}).get("description"), "run": main.run, "warnings": warnings}
    if sku is None:
        told["missing"] = _why_unknown(item, work, *key)
    else:
        told["parameters"] = parameters(work, sku, FOR_FIGURES)
        if work.chosen.skip[sku] >= 0:
            told["missing"] = {"why": "skipped", "because": SKIPS[work.chosen.skip[sku]]}
        elif not work.chosen.is_seen[sku]:
            told["missing"] = {"why": "only_supplies"}
        else:
            told |= {"sales": sales.daily_sales(work, sku), "stock": stock.effective_inventory(work, sku)}
            told |= {"history": sales.history(work, sku)} if with_history else {}
    if "item_quantities" in redone:
        told["item_quantities"] = next(iter(main.published), None)
    if (ordered := redone.get("proposals")) and ordered.sku is not None:
        told["parameters"] = told.get("parameters", []) + parameters(ordered.work, ordered.sku, FOR_PROPOSALS)
        told["proposal"] = {
            "run": ordered.run,
            "row": next(iter(ordered.published), None),
            "why_none": steps.why_none(ordered.work, ordered.sku),
            "steps": steps.steps(ordered.work, ordered.sku),
        }
    return told


def _redo(item: PublishedItem, table: str, key: tuple[str, str], warnings: list[Data]) -> _Redone | None:
    if (own := item.basis(table)) is None:
        return None
    rows = item.rows(table)
    published = plain_rows(rows.take(of_sku(rows, *key)))

    def with_basis(basis: Basis) -> _Redone:
        work = item.workings(basis)
        places, made = of_sku(work.chosen.skus, *key), _ROWS[table](work)
        again = plain_rows(made.take(of_sku(made, *key)))
        return _Redone(basis, work, int(places[0]) if len(places) else None, published, _compare(published, again))

    redone, bases = with_basis(own), item.results[table].bases
    # A run of a few items that made these rows may have left the record. The oldest that has not is the nearest.
    may_be_forgotten = redone.differences and not own.items and len(bases) > 1
    if may_be_forgotten and not (nearest := with_basis(bases[-2])).differences:
        warnings.append({"what": "stand_in", "table": table, "run_id": nearest.basis.run_id})
        return nearest
    if redone.differences:
        warnings.append({"what": "differs", "table": table, "columns": redone.differences})
    return redone


def _compare(published: list[Data], again: list[Data]) -> list[Data]:
    if len(published) != len(again):
        return [{"column": "rows", "published": len(published), "here": len(again)}]
    return [
        {"column": name, "published": value, "here": other[name]}
        for row, other in zip(published, again, strict=True)
        for name, value in row.items()
        if value != other[name]
    ][:MAX_LISTED]


def _why_unknown(item: PublishedItem, work: Workings, variant: str, location: str) -> Data:
    skus = work.chosen.skus
    if not len(skus):
        is_known, near = item.among_items()
        return {"why": "no_entries"} if is_known else {"why": "unknown_item", "choices": near}
    here = skus.filter(is_any(skus["location_code"], location))["variant_code"].to_pylist()
    variants = here or sorted(set(skus["variant_code"].to_pylist()))
    if variant not in variants:
        return {"why": "unknown_variant" if variant else "needs_variant", "choices": variants[:MAX_LISTED]}
    locations = skus.filter(is_any(skus["variant_code"], variant))["location_code"].to_pylist()
    choices = locations if len(locations) <= 10 else alike(location, locations) or locations[:10]
    return {"why": "not_here", "choices": choices, "locations": len(locations)}
