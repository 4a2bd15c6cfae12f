"""The endpoint that explains a SKU's figures."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from replen_actors.base.storage import Storage
from replen_actors.store.catalog import Catalog
from serve.state import Service, TheService

router = APIRouter()
CODE = Query(max_length=200)


def catalog_of(service: Service) -> Catalog:
    """The catalog under the last valid settings, as a mistake in `replen.toml` does not change what is published."""
    return Catalog(service.database, Storage(service.last_good_folder().store))


@router.get("/explain", summary="The arithmetic behind one SKU's published figures, or why it has none")
def explain_sku(
    service: TheService, item: Annotated[str, CODE], location: Annotated[str, CODE], variant: Annotated[str, CODE] = ""
) -> dict[str, Any]:
    from replen_actors.explanations.explanation import explain  # with it comes Numba

    return dict(explain(catalog_of(service), item, location, variant))
