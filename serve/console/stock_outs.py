"""The page of stock-outs."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, PositiveInt

from replen_actors.base.filters import quote
from replen_actors.errors import InputError
from replen_actors.reports.publication_reader import Edition
from replen_actors.reports.stock_outs import BESIDE, Question, View, all_stock_outs, period, stock_outs
from serve.console import BLANK_IS_NONE, render
from serve.console.reports import PAGE_ROWS, download_csv, latest
from serve.state import TheService

router = APIRouter()


class Form(BaseModel):
    view: View = "ongoing"
    first: Annotated[date | None, BLANK_IS_NONE] = None
    last: Annotated[date | None, BLANK_IS_NONE] = None
    items: str = ""
    locations: str = ""
    page: PositiveInt = 1
    download: Literal["csv"] | None = None


@router.get("/stock-outs")
def show(request: Request, service: TheService, form: Annotated[Form, Query()]) -> Response:
    edition = latest(service, "out_of_stock", BESIDE)
    if edition is None:
        return render(request, "stock_outs.html", edition=None)
    try:
        return _answer(request, edition, form)
    except InputError as error:
        return render(request, "stock_outs.html", 400, edition=edition, form=form, asked=form, error=str(error))


def _answer(request: Request, edition: Edition, form: Form) -> Response:
    asked = Question(form.view, *period(edition.work_date, form.first, form.last), form.items, form.locations)
    if form.download:
        return download_csv(f"stock-outs-{asked.view}-{asked.last}.csv", all_stock_outs(edition, asked))
    found, quantities = stock_outs(edition, asked, form.page, PAGE_ROWS), edition.manifests.get("item_quantities")
    return render(
        request,
        "stock_outs.html",
        edition=edition,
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
