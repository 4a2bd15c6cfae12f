"""The console's page of one item, and of one of its SKUs."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from replen_actors.explanations import wording
from replen_actors.explanations.records import MissingFigures, WhyMissing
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
    # These import Numba, which is slow to load, so the service starts without them.
    from replen_actors.explanations.explanation import explain
    from replen_actors.explanations.overview import overview

    if not item.strip():
        return render(request, "item.html", answer=None)
    if location is None:
        found = overview(catalog_of(service), item)
        why = found.missing and wording.why_missing(found.missing, found.item_no)
        return _page(request, "item.html", found.missing, answer=found, why=why, choices=_choices(found.missing))
    answer = explain(catalog_of(service), item, location, variant, with_history=True)
    return _page(
        request,
        "item_sku.html",
        answer["missing"],
        answer=answer,
        choices=_choices(answer["missing"], answer["item_no"], answer["variant_code"], answer["location_code"]),
        title=wording.title(answer | {"description": None}),
        warnings=[wording.warning(each) for each in answer["warnings"]],
        summary=wording.summary(answer),
        sections=wording.sections(answer)[1:],
        chart=chart(answer, period),
        periods=PERIODS,
        period=period,
    )


def _page(request: Request, template: str, missing: MissingFigures | None, **context: Any) -> HTMLResponse:
    status = 404 if missing and missing["why"] == WhyMissing.UNKNOWN_ITEM else 200
    return render(request, template, status, sku_url=_sku_url, **context)


def _sku_url(item: str, variant: str, location: str) -> str:
    """`url` drops blank values, but a blank location must stay: without it the page lists all locations."""
    return url("/item", item=item, variant=variant, location=location) + "&location=" * (not location)


def _choices(missing: MissingFigures | None, item: str = "", variant: str = "", location: str = "") -> dict[str, str]:
    """The address of each item, location or variant that the user may have meant."""
    if not missing or "choices" not in missing:
        return {}
    if missing["why"] == WhyMissing.UNKNOWN_ITEM:
        return {choice: url("/item", item=choice) for choice in missing["choices"]}
    if missing["why"] == WhyMissing.NOT_HERE:
        return {choice: _sku_url(item, variant, choice) for choice in missing["choices"]}
    return {choice: _sku_url(item, choice, location) for choice in missing["choices"]}
