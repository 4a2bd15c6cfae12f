"""What the pages of stock-outs and proposals share: their tables, and downloads."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

import pyarrow as pa
from fastapi.responses import StreamingResponse

from replen_actors.exports.formats import write_csv
from replen_actors.reports.publication_reader import PublicationReader, open_publication
from serve.api.explain import catalog_of
from serve.state import Service

PAGE_ROWS = 50
_MEDIA_TYPES = {"csv": "text/csv", "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"}


def latest(service: Service, table: str, beside: Iterable[str]) -> PublicationReader | None:
    return open_publication(catalog_of(service), table, beside, time.time())


def download(name: str, write: Callable[[IO[bytes]], None]) -> StreamingResponse:
    """The file is written to disk first, so it takes no memory and a failure cannot cut it short unnoticed."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    write(file)
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Content-Length": str(file.tell())}

    def blocks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 20), b"")

    return StreamingResponse(blocks(), headers=headers, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


def download_csv(name: str, parts: Iterator[pa.Table]) -> StreamingResponse:
    first = next(parts)
    batches = (batch for rows in chain([first], parts) for batch in rows.to_batches())
    return download(name, lambda sink: write_csv(pa.RecordBatchReader.from_batches(first.schema, batches), sink))
