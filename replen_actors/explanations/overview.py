"""All the SKUs of one item, as published."""

from replen_actors.explanations.published import PublishedItem
from replen_actors.explanations.values import Data, plain_rows
from replen_actors.store.catalog import Catalog

MAX_SKUS = 1000
_FIGURES = ("inventory", "effective_inventory", "daily_sales")


def overview(catalog: Catalog, code: str) -> Data:
    item = PublishedItem(catalog, code)
    skus: dict[tuple[str, str], Data] = {}
    for table, columns in (("item_quantities", _FIGURES), ("proposals", ("kind", "source", "quantity"))):
        for row in plain_rows(item.rows(table).select(["variant_code", "location_code", *columns])):
            skus.setdefault((row["variant_code"], row["location_code"]), {}).update(row)
    missing: Data | None = None
    if not item.results:
        missing = {"why": "nothing_run"}
    elif not skus:
        is_known, near = item.among_items()
        missing = {"why": "no_rows"} if is_known else {"why": "unknown_item", "choices": near}
    return {
        "item_no": item.code,
        "card": item.card() or {},
        "skus": [skus[key] for key in sorted(skus)[:MAX_SKUS]],
        "count": len(skus),
        "missing": missing,
    }
