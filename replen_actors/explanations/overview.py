"""The published figures of all the SKUs of one item, for the console's item page."""

from dataclasses import dataclass

from replen_actors.explanations.published import PublishedItem
from replen_actors.explanations.records import MissingFigures, TableRow, WhyMissing
from replen_actors.explanations.values import plain_rows
from replen_actors.store.catalog import Catalog

MAX_SKUS = 1000
_COLUMNS = {
    "item_quantities": ("inventory", "effective_inventory", "daily_sales"),
    "forecasts": ("next_7_days",),
    "proposals": ("kind", "source", "quantity"),
}


@dataclass(frozen=True)
class ItemOverview:
    """An item's row in `items`, and the first `MAX_SKUS` of its `count` SKUs."""

    item_no: str
    card: TableRow
    skus: list[TableRow]
    count: int
    missing: MissingFigures | None


def overview(catalog: Catalog, code: str) -> ItemOverview:
    item = PublishedItem(catalog, code)
    skus: dict[tuple[str, str], TableRow] = {}
    for table, columns in _COLUMNS.items():
        for row in plain_rows(item.rows(table).select(["variant_code", "location_code", *columns])):
            skus.setdefault((row["variant_code"], row["location_code"]), {}).update(row)
    missing: MissingFigures | None = None
    if not skus:
        missing = item.why_absent(WhyMissing.NO_ROWS) if item.results else {"why": WhyMissing.NOTHING_RUN}
    listed = [skus[key] for key in sorted(skus)[:MAX_SKUS]]
    return ItemOverview(item.code, item.card() or {}, listed, len(skus), missing)
