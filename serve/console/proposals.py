"""The page of order proposals."""

import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import PositiveInt

from replen_actors.errors import InputError, NotFound
from replen_actors.exports.order_files import ITEM_COLUMNS, LAYOUTS
from replen_actors.queue.runs import get_run
from replen_actors.reports.proposals import RELATED_TABLES, ProposalQuery, Proposals
from replen_actors.reports.publication_reader import PublicationReader
from serve.console.pages import render
from serve.console.reports import PAGE_ROWS, download, download_csv, latest
from serve.state import Service, TheService

EXCEL_ROWS = 50_000
"""More would keep a planner waiting, and the service's other requests with them."""
router = APIRouter()
Filters = Annotated[ProposalQuery, Depends()]
"""Each field of the query is a parameter of the page."""
Layout = Literal["csv", "orders", "requisition"]


@router.get("/proposals")
def show(
    request: Request, service: TheService, form: Filters, page: PositiveInt = 1, download: Layout | None = None
) -> Response:
    published = latest(service, "proposals", RELATED_TABLES)
    if published is None:
        return render(request, "proposals.html", published=None)
    shown: dict[str, Any] = {"published": published, "form": form, "excel_rows": EXCEL_ROWS}
    answer = partial(render, request, "proposals.html", without_cover=_without_cover(service, published), **shown)
    try:
        found = Proposals(published, form)
        if download:
            return _download(published, found, download)
    except InputError as error:
        return answer(status_code=400, error=str(error), totals=None)
    rows, start = found.page(page, PAGE_ROWS)
    return answer(error=None, totals=found.totals, rows=rows.to_pylist(), page=start // PAGE_ROWS + 1, size=PAGE_ROWS)


def _without_cover(service: Service, published: PublicationReader) -> int:
    with suppress(NotFound):  # the history may have forgotten the run
        of_all_items = published.manifests["proposals"].bases[-1].run_id
        return int(get_run(service.database, of_all_items, time.time())["summary"].get("without_cover", 0))
    return 0


def _download(published: PublicationReader, found: Proposals, layout: str) -> Response:
    if layout == "csv":
        return download_csv(f"proposals-{published.work_date}.csv", found.described())
    if found.totals.lines > EXCEL_ROWS:
        raise InputError(
            f"{found.totals.lines:,} lines are too many to wait for in Excel; the limit here is {EXCEL_ROWS:,}. "
            f"Filter them, or run `replen export proposals --to {layout}.xlsx --layout {layout}`."
        )
    items = published.items(*ITEM_COLUMNS)
    return download(f"{layout}-{published.work_date}.xlsx", partial(LAYOUTS[layout], found.in_key_order(), items))
