"""The endpoint for tables: pages in key order, all from one version."""

import base64
import io
import json
import time
from collections.abc import Iterable
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Header, Path, Query, Response
from pydantic import BaseModel, Field, TypeAdapter

from replen_actors.base.storage import Storage
from replen_actors.errors import InputError
from replen_actors.exports.formats import write_csv, write_json, write_parquet
from replen_actors.store.catalog import Catalog
from replen_actors.store.reading import scan
from replen_actors.tables.schemas import ORDERS, schema_of
from serve.state import TheService

_PAGE_SEC = 60
"""How long a version is kept for one page. A client that polls would else keep every recalculation's files."""
router = APIRouter()
_FILES = {
    "text/csv": write_csv,
    "application/vnd.apache.parquet": write_parquet,
    "application/x-parquet": write_parquet,
}
# A cursor is a publication, a code of the leading column, and how many rows of that code were sent.
_CURSOR = TypeAdapter(tuple[Annotated[int, Field(gt=0, lt=2**31)], str, Annotated[int, Field(ge=0, lt=2**31)]])


class Page(BaseModel):
    """Some rows of a table, and the cursor for the rest if there are more."""

    rows: list[dict[str, Any]]
    next_cursor: str | None


def _decode(cursor: str) -> tuple[int, str, int]:
    try:
        return _CURSOR.validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        raise InputError("cursor: this is not a next_cursor that the service gave.") from None


def _take(parts: Iterable[pa.Table], schema: pa.Schema, skip: int, count: int) -> pa.Table:
    taken = schema.empty_table()
    for part in parts:
        taken = pa.concat_tables([taken, part.slice(min(skip, len(part)), count - len(taken))])
        skip = max(skip - len(part), 0)
        if len(taken) == count:
            break
    return taken


@router.get(
    "/tables/{table}",
    summary="A page of a table as JSON, or by `Accept` as CSV or Parquet",
    response_model=Page,
    responses={200: {"content": {media_type: {} for media_type in _FILES}}},
)
def read_table(
    service: TheService,
    table: Annotated[str, Path(examples=["item_quantities", "out_of_stock"])],
    items: str = "",
    locations: str = "",
    limit: Annotated[int | None, Query(ge=1, le=1_000_000)] = None,
    cursor: str = "",
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Response:
    schema, catalog = schema_of(table), Catalog(service.database, Storage(service.folder().store))
    media_type = next((name for name in _FILES if name in accept), None)
    limit = limit or (1_000_000 if media_type else 1000)
    publication, start, skip = _decode(cursor) if cursor else (None, "", 0)
    publication, manifest = catalog.pin(table, time.time(), publication=publication, for_sec=_PAGE_SEC)
    rows = _take(scan(catalog.store, table, manifest, items, locations, start), schema, skip, limit + 1)

    page, next_cursor = rows.slice(0, limit), None
    if len(rows) > limit:
        catalog.pin(table, time.time(), publication=publication)
        codes = page[ORDERS[table][0]]
        last = codes[-1].as_py()
        sent = pc.sum(pc.equal(codes, last)).as_py() + (skip if last == start else 0)
        next_cursor = base64.urlsafe_b64encode(_CURSOR.dump_json((publication, last, sent))).decode()

    body = io.BytesIO()
    if media_type:
        _FILES[media_type](page.to_reader(), body)
        headers = {"Next-Cursor": next_cursor} if next_cursor else {}
        return Response(body.getvalue(), media_type=media_type, headers=headers)
    body.write(f'{{"next_cursor": {json.dumps(next_cursor)}, "rows": '.encode())
    write_json(page.to_reader(), body)
    return Response(body.getvalue() + b"}", media_type="application/json")
