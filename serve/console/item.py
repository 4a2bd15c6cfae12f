"""The page of one item."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from replen_actors.explanations import wording
from serve.api.explain import CODE, catalog_of
from serve.console.item_chart import PERIODS, chart
from serve.console.pages import render, url
from serve.state import TheService

router = APIRouter()


@router.get("/item")
def item_page(
    request: Request,
    service: TheService,
    item: Annotated[str, CODE] = "",
    location: Annotated[str | None, CODE] = None,
    variant: Annotated[str, CODE] = "",
    period: Literal["quarter", "year", "all"] = "quarter",
) -> HTMLResponse:
    # With these comes Numba, which the service loads after it has started.
    from replen_actors.explanations.explanation import explain
    from replen_actors.explanations.overview import overview

    if not item.strip():
        return render(request, "item.html", told=None)
    if location is None:
        told = overview(catalog_of(service), item)
        return _page(request, "item.html", told, why=told["missing"] and wording.why_missing(told))
    told = explain(catalog_of(service), item, location, variant, with_history=True)
    return _page(
        request,
        "item_sku.html",
        told,
        title=wording.title(told | {"description": None}),
        warnings=[wording.warning(each) for each in told["warnings"]],
        summary=wording.summary(told),
        sections=wording.sections(told)[1:],
        chart=chart(told, period) if "history" in told else None,
        periods=PERIODS,
        period=period,
    )


def _page(request: Request, template: str, told: dict[str, Any], **context: Any) -> HTMLResponse:
    status = 404 if told["missing"] and told["missing"]["why"] == "unknown_item" else 200
    return render(request, template, status, told=told, choices=_choices(told), sku_url=_sku_url, **context)


def _sku_url(item: str, variant: str, location: str) -> str:
    """A blank location is a place like any other, and so stays in the address."""
    return url("/item", item=item, variant=variant, location=location) + "&location=" * (not location)


def _choices(told: dict[str, Any]) -> dict[str, str]:
    """The address of each SKU or item that may have been meant."""
    missing = told["missing"] or {}

    def address(choice: str) -> str:
        if missing["why"] == "unknown_item":
            return url("/item", item=choice)
        if missing["why"] == "not_here":
            return _sku_url(told["item_no"], told["variant_code"], choice)
        return _sku_url(told["item_no"], choice, told["location_code"])

    return {choice: address(choice) for choice in missing.get("choices", ())}
