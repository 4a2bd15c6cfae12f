"""The connector for Business Central's OData web services, which are a source only."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self
from urllib.parse import quote, urlencode, urlsplit

import pyarrow as pa

from replen_actors.errors import InputError
from replen_actors.replication.connectors.odata import conditions, metadata
from replen_actors.replication.connectors.odata.client import ODataClient, Refused, require_safe
from replen_actors.replication.connectors.odata.parsing import parse_page
from replen_actors.replication.ports import Query, Source
from replen_actors.settings.folder import Folder
from replen_actors.settings.replication import Connection
from replen_actors.store.manifest import Span

_ROOT = re.compile(r"(?P<service>.*?)(?P<company>/compan(?:y|ies)\(.*\))?/*", re.IGNORECASE)


@dataclass(frozen=True)
class ODataService(Source):
    """An OData service as a source. Each table is a page that Business Central publishes as a web service."""

    client: ODataClient
    service: str
    company: str
    """The part of the path that names the company, which follows `service`."""
    options: str = ""
    """The address's own query, such as the tenant of a server on premises."""

    @classmethod
    def of(cls, name: str, connection: Connection, folder: Folder) -> Self:
        authority = (connection.authority or folder.settings.entra.authority).rstrip("/")
        require_safe(connection.url, f"connections.{name}.url")
        require_safe(authority, f"connections.{name}.authority")
        address, _, options = connection.url.partition("?")
        root = _ROOT.fullmatch(address.replace("#", "%23"))
        assert root
        named = f"/Company({quote(conditions.text(connection.company), safe=chr(39))})" if connection.company else ""
        credentials = (connection.tenant or "", connection.client_id or "", connection.client_secret or "")
        client = ODataClient(name, urlsplit(address).netloc, authority, *credentials)
        return cls(client, root["service"], root["company"] or named, options)

    def schema(self, table: str) -> pa.Schema:
        return self._page(table)[1]

    def read(self, query: Query) -> Iterator[pa.Table]:
        schema = self.schema(query.table)
        requests = conditions.requests(query, schema)
        narrowing = conditions.narrowing(query, schema)
        wanted = query.fields or tuple(schema.names)
        for request in requests:
            fields = tuple(dict.fromkeys((*wanted, *request.tested)))
            pages = self._pages(query.table, fields, filter=" and ".join(filter(None, (request.condition, narrowing))))
            try:
                first = next(pages)
            except Refused:  # a page cannot be filtered by a field that it computes
                if not narrowing:
                    raise
                pages, narrowing = self._pages(query.table, fields, filter=request.condition), ""
                first = next(pages)
            yield from (request.own(rows).select(wanted) for rows in chain([first], pages))

    def highest(self, table: str, counter: str) -> int | None:
        return self._first(table, counter, orderby=f"{counter} desc")

    def block_ends(self, table: str, counter: str, span: Span, rows: int, count: int) -> list[int]:
        """Each block spans `rows` counter values, starting at the next value that a row has."""
        (first, last), kind = span, self.schema(table).field(counter).type
        ends: list[int] = []
        while first <= last and len(ends) < count:
            rest = conditions.between(counter, kind, (first, last))
            found = self._first(table, counter, filter=rest, orderby=counter) if last - first >= rows else None
            ends.append(last if found is None else min(max(found, first) + rows - 1, last))
            first = ends[-1] + 1
        return ends

    def _first(self, table: str, counter: str, **options: str) -> int | None:
        if not pa.types.is_integer(self.schema(table).field(counter).type):
            raise InputError(f"the counter '{counter}' must hold whole numbers.")
        pages = self._pages(table, (counter,), top="1", **options)
        return next((rows[counter][0].as_py() for rows in pages if rows), None)

    def _page(self, table: str) -> tuple[str, pa.Schema]:
        return metadata.find_page(self.client, self._address("/$metadata"), table)

    def _address(self, path: str, query: str = "") -> str:
        return f"{self.service}{path}?{'&'.join(filter(None, (self.options, query)))}".rstrip("?")

    def _pages(self, table: str, fields: tuple[str, ...], **options: str) -> Iterator[pa.Table]:
        name, schema = self._page(table)
        asked = {f"${key}": value for key, value in ({"select": ",".join(fields)} | options).items() if value}
        address = self._address(f"{self.company}/{quote(name)}", urlencode(asked, safe="$,()'", quote_via=quote))
        try:
            yield from self.client.pages(address, partial(parse_page, name, pa.schema(map(schema.field, fields))))
        except Refused:
            metadata.forget()  # the page may have changed
            raise
