"""Builds the explanation of one SKU, by calculating its item again from the input and rules of its run."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from replen_actors.base.arrays import is_any
from replen_actors.base.codes import as_code
from replen_actors.base.storage import Storage
from replen_actors.errors import DamagedFile, NotFound
from replen_actors.explanations import forecast, sales, steps, stock
from replen_actors.explanations.likes import like_of
from replen_actors.explanations.parameters import FOR_FIGURES, FOR_PROPOSALS, parameters
from replen_actors.explanations.published import PublishedItem, alike, of_sku
from replen_actors.explanations.records import (
    ColumnDifference,
    ExplainedRun,
    Explanation,
    ExplanationWarning,
    MissingFigures,
    TableRow,
    WarningKind,
    WhyMissing,
)
from replen_actors.explanations.values import MAX_LISTED, iso, plain_rows
from replen_actors.explanations.vendor_minimum import proposals_with_decision
from replen_actors.planning.assortment import SKIPS
from replen_actors.planning.workings import Workings
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.store.catalog import Catalog
from replen_actors.store.manifest import Basis

_TABLES = ("item_quantities", "proposals", "out_of_stock", "forecasts")
"""The first of these that is published gives the SKU's figures."""
_FIGURES: dict[str, Callable[[Workings], pa.Table]] = {
    "item_quantities": Workings.item_quantities,
    "out_of_stock": Workings.out_of_stock,
    "forecasts": Workings.forecasts,
}
_ADDED_LATER = ("safety_stock", "pulled_forward")
"""Rows that release 0.1.0 published have no value in these columns."""


@dataclass(frozen=True)
class _Redone:
    """One result table's rows of the SKU, calculated again."""

    basis: Basis
    work: Workings
    sku: int | None
    published: list[TableRow]
    differences: list[ColumnDifference]

    @property
    def run(self) -> ExplainedRun:
        return {"run_id": self.basis.run_id, "work_date": iso(self.basis.rules.work_day)}


def explain_in(folder: Folder, item: str, location: str, variant: str) -> Explanation:
    """Explain a SKU straight from a folder's database and store, with no service."""
    try:
        database = Database.existing(folder)
    except NotFound:
        return _empty(item, variant, location, {"why": WhyMissing.NOTHING_RUN})
    with closing(database):
        return explain(Catalog(database, Storage(folder.store)), item, location, variant)


def explain(catalog: Catalog, item: str, location: str, variant: str = "", with_history: bool = False) -> Explanation:
    """Explain a SKU's published figures, or why it has none. The command, the API and the console all call this."""
    for _ in range(2):  # clean-up may delete files while they are read, but then there is a newer version to read
        found = PublishedItem(catalog, item)
        try:
            return _fill_in(_empty(item, variant, location), found, with_history)
        except FileNotFoundError:
            continue
        except DamagedFile as error:
            if catalog.store.exists(error.path):
                raise
    return _empty(item, variant, location, {"why": WhyMissing.INPUT_GONE})


def _empty(item: str, variant: str, location: str, missing: MissingFigures | None = None) -> Explanation:
    return {
        "item_no": as_code(item),
        "variant_code": as_code(variant),
        "location_code": as_code(location),
        "description": None,
        "run": None,
        "missing": missing,
        "item_quantities": None,
        "sales": None,
        "forecast": None,
        "like": None,
        "planned_demand": [],
        "stock": None,
        "proposal": None,
        "parameters": [],
        "warnings": [],
    }


def _fill_in(answer: Explanation, item: PublishedItem, with_history: bool) -> Explanation:
    key = answer["variant_code"], answer["location_code"]
    redone = {table: each for table in _TABLES if (each := _redo(item, table, key, answer["warnings"]))}
    if not redone:
        return answer | {"missing": {"why": WhyMissing.NOT_CALCULATED if item.results else WhyMissing.NOTHING_RUN}}
    main = next(iter(redone.values()))
    work, sku = main.work, main.sku
    answer |= {"description": (item.card() or {}).get("description"), "run": main.run}
    if sku is None:
        answer["missing"] = _why_unknown(item, work, *key)
    else:
        answer["parameters"] = parameters(work, sku, FOR_FIGURES)
        if work.chosen.skip[sku] >= 0:
            answer["missing"] = {"why": WhyMissing.SKIPPED, "because": SKIPS[work.chosen.skip[sku]]}
        elif not work.chosen.is_seen[sku]:
            answer["missing"] = {"why": WhyMissing.ONLY_SUPPLIES}
        else:
            answer |= {"sales": sales.daily_sales(work, sku), "stock": stock.effective_inventory(work, sku)}
            if with_history:
                answer["history"] = sales.history(work, sku)
    if "item_quantities" in redone:
        answer["item_quantities"] = next(iter(main.published), None)
    if (ordered := redone.get("proposals")) and ordered.sku is not None:
        answer["parameters"] += parameters(ordered.work, ordered.sku, FOR_PROPOSALS)
        row = next(iter(ordered.published), None)
        answer["proposal"] = {
            "run": ordered.run,
            "row": row,
            "why_none": None if row and row["pulled_forward"] else steps.why_none(ordered.work, ordered.sku),
            "steps": steps.steps(ordered.work, ordered.sku, row),
        }
    # The order must add up, so its own run's forecast is shown even if another run has published a later one.
    published = redone.get("forecasts")
    if (ahead := ordered or published) and ahead.sku is not None:
        row = next(iter(published.published), None) if published and published.run == ahead.run else None
        answer["forecast"] = forecast.forecast_of(ahead.work, ahead.sku, ahead.run, row)
        answer["like"] = like_of(ahead.work, ahead.sku)
        answer["planned_demand"] = forecast.planned_days(ahead.work, ahead.sku, answer["forecast"])
    return answer


def _redo(item: PublishedItem, table: str, key: tuple[str, str], warnings: list[ExplanationWarning]) -> _Redone | None:
    if (own := item.basis(table)) is None:
        return None
    rows = item.rows(table)
    published = plain_rows(rows.take(of_sku(rows, *key)))

    def with_basis(basis: Basis) -> _Redone:
        work = item.workings(basis)
        places, row = of_sku(work.chosen.skus, *key), next(iter(published), None)
        made = proposals_with_decision(work, key, row) if table == "proposals" else _FIGURES[table](work)
        again = plain_rows(made.take(of_sku(made, *key)))
        return _Redone(basis, work, int(places[0]) if len(places) else None, published, _compare(published, again))

    redone, bases = with_basis(own), item.results[table].bases
    # Only the latest runs of a few items stay on record. If a forgotten one made these rows, then the oldest that is
    # still on record probably had the most similar input.
    may_be_forgotten = redone.differences and not own.items and len(bases) > 1
    if may_be_forgotten and not (nearest := with_basis(bases[-2])).differences:
        warnings.append({"what": WarningKind.STAND_IN, "table": table, "run_id": nearest.basis.run_id})
        return nearest
    if redone.differences:
        warnings.append({"what": WarningKind.DIFFERS, "table": table, "columns": redone.differences})
    return redone


def _compare(published: list[TableRow], again: list[TableRow]) -> list[ColumnDifference]:
    if len(published) != len(again):
        return [{"column": "rows", "published": len(published), "here": len(again)}]
    return [
        ColumnDifference(column=name, published=value, here=other[name])
        for row, other in zip(published, again, strict=True)
        for name, value in row.items()
        if value != other[name] and not (value is None and name in _ADDED_LATER)
    ][:MAX_LISTED]


def _why_unknown(item: PublishedItem, work: Workings, variant: str, location: str) -> MissingFigures:
    skus = work.chosen.skus
    if not len(skus):
        return item.why_absent(WhyMissing.NO_ENTRIES)
    here = skus.filter(is_any(skus["location_code"], location))["variant_code"].to_pylist()
    variants = here or sorted(set(skus["variant_code"].to_pylist()))
    if variant not in variants:
        why = WhyMissing.UNKNOWN_VARIANT if variant else WhyMissing.NEEDS_VARIANT
        return {"why": why, "choices": variants[:MAX_LISTED]}
    locations = skus.filter(is_any(skus["variant_code"], variant))["location_code"].to_pylist()
    choices = locations if len(locations) <= 10 else alike(location, locations) or locations[:10]
    return {"why": WhyMissing.NOT_HERE, "choices": choices, "locations": len(locations)}
