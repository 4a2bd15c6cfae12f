"""The page of stock-outs."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, PositiveInt

from replen_actors.base.filters import quote
from replen_actors.errors import InputError
from replen_actors.reports.publication_reader import PublicationReader
from replen_actors.reports.stock_outs import RELATED_TABLES, StockOutQuery, View, all_stock_outs, period, stock_outs
from serve.console.pages import BLANK_IS_NONE, render
from serve.console.reports import PAGE_ROWS, download_csv, latest
from serve.state import TheService

router = APIRouter()


class StockOutsForm(BaseModel):
    """The page's query parameters."""

    view: View = "ongoing"
    first: Annotated[date | None, BLANK_IS_NONE] = None
    last: Annotated[date | None, BLANK_IS_NONE] = None
    items: str = ""
    locations: str = ""
    page: PositiveInt = 1
    download: Literal["csv"] | None = None


@router.get("/stock-outs")
def show(request: Request, service: TheService, form: Annotated[StockOutsForm, Query()]) -> Response:
    published = latest(service, "out_of_stock", RELATED_TABLES)
    if published is None:
        return render(request, "stock_outs.html", published=None)
    try:
        return _answer(request, published, form)
    except InputError as error:
        return render(request, "stock_outs.html", 400, published=published, form=form, asked=form, error=str(error))


def _answer(request: Request, published: PublicationReader, form: StockOutsForm) -> Response:
    asked = StockOutQuery(form.view, *period(published.work_date, form.first, form.last), form.items, form.locations)
    if form.download:
        return download_csv(f"stock-outs-{asked.view}-{asked.last}.csv", all_stock_outs(published, asked))
    found, quantities = stock_outs(published, asked, form.page, PAGE_ROWS), published.manifests.get("item_quantities")
    return render(
        request,
        "stock_outs.html",
        published=published,
        form=form,
        asked=asked,
        error=None,
        sales_date=quantities and quantities.work_date,
        counts=found.counts,
        locations=[row | {"filter": quote(row["location_code"])} for row in found.by_location.to_pylist()],
        rows=found.rows.to_pylist(),
        page=found.start // PAGE_ROWS + 1,
        size=PAGE_ROWS,
    )
