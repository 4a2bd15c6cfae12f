"""Limits on the connections to Serve's proxy, where nobody has shown a token yet.

As it comes, the proxy takes headers of any size, and gives a request one of the replica's slots before its body has
arrived. With these limits only a whole request gets a slot. When too much is waiting on slow callers, the connection
that has waited longest is closed, so they crowd out each other and not a caller who sends and reads promptly.
"""

import asyncio
from functools import partial
from typing import Any

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from serve.problem_details import problem

MAX_HEADER_BYTES = 64 << 10
MAX_BODY_BYTES = 1 << 20
MAX_BYTES_OF_ALL_BODIES = 32 << 20
MAX_SLOW_SENDERS = 500
MAX_SLOW_READERS = 200
MAX_SLOW_READERS_OF_ASSETS = 8
"""These are the only large answers that need no token, and the proxy holds all of an answer that is not read."""
ASSETS = "/docs/assets"
BODY_SEC = 60
BODY_IS_LATE = f"A request's body must arrive within {BODY_SEC} s."
PROXY_ENVIRONMENT = {"RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": f"{__name__}.install"}


def install() -> None:
    """The proxy calls this before it starts its server, for which Ray 2.61 has no settings."""
    limits = {"http": LimitedConnection, "ws": "none", "h11_max_incomplete_event_size": MAX_HEADER_BYTES}
    uvicorn.Config = partial(uvicorn.Config, **limits)  # type: ignore[misc, assignment, arg-type]


class _WaitingLine(dict["LimitedConnection", None]):
    """Connections that the proxy waits on, the oldest first. When it is full, the oldest is closed."""

    def __init__(self, most: int) -> None:
        self._most = most

    def join(self, connection: "LimitedConnection") -> None:
        self[connection] = None
        if len(self) > self._most:
            next(iter(self)).drop()


class LimitedConnection(H11Protocol):
    """One HTTP connection. All of a proxy's run in one thread, and share the class's attributes."""

    _senders, _readers = _WaitingLine(MAX_SLOW_SENDERS), _WaitingLine(MAX_SLOW_READERS)
    _readers_of_assets = _WaitingLine(MAX_SLOW_READERS_OF_ASSETS)
    _bytes_of_all_bodies = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._proxy, self.app = self.app, self._admit
        self._body = bytearray()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._senders.join(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._leave_lines()

    def on_response_complete(self) -> None:
        self._forget_body()
        if not self.transport.is_closing():
            self._senders.join(self)  # it waits for the next request
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._join_readers()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._leave_readers()

    def drop(self) -> None:
        self._leave_lines()
        self.transport.abort()

    def _join_readers(self) -> None:
        (self._readers_of_assets if f"{ASSETS}/" in self.scope["path"] else self._readers).join(self)

    def _leave_readers(self) -> None:
        self._readers.pop(self, None)
        self._readers_of_assets.pop(self, None)

    def _leave_lines(self) -> None:
        self._senders.pop(self, None)
        self._leave_readers()
        self._forget_body()

    def _forget_body(self) -> None:
        LimitedConnection._bytes_of_all_bodies -= len(self._body)
        self._body.clear()

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hand a request on to the proxy once it is whole."""
        if (
            sum(len(name) + len(value) for name, value in scope["headers"]) + len(scope["query_string"])
            > MAX_HEADER_BYTES
        ):
            return await problem(400, f"A request's headers have at most {MAX_HEADER_BYTES:,} bytes.")(
                scope, receive, send
            )
        try:
            async with asyncio.timeout(BODY_SEC):
                await self._read_body(Request(scope, receive))
        except ClientDisconnect:
            return None
        except TimeoutError:
            return await problem(408, BODY_IS_LATE, {"Connection": "close"})(scope, receive, send)
        self._senders.pop(self, None)
        if self.flow.write_paused:  # the caller has not read its last answer yet
            self._join_readers()
        unread: list[Message] = [{"type": "http.request", "body": bytes(self._body), "more_body": False}]

        async def replay() -> Message:
            if unread:
                return unread.pop()
            while (message := await receive())["type"] != "http.disconnect":
                pass  # this is the rest of a body that will be refused
            return message

        return await self._proxy(scope, replay, send)

    async def _read_body(self, request: Request) -> None:
        """It reads no further than the guard needs in order to refuse the request."""
        lacks_token = request.scope["path"].startswith("/api/v1/") and "Authorization" not in request.headers
        if lacks_token or announces_too_much(request):
            return
        async for part in request.stream():
            if self.transport.is_closing():
                break
            self._body += part
            LimitedConnection._bytes_of_all_bodies += len(part)
            while self._bytes_of_all_bodies > MAX_BYTES_OF_ALL_BODIES:
                next((each for each in self._senders if each._body), self).drop()
            if len(self._body) > MAX_BODY_BYTES:
                break
        if self.transport.is_closing():
            raise ClientDisconnect


def announces_too_much(request: Request) -> bool:
    return float(request.headers.get("Content-Length", 0)) > MAX_BODY_BYTES
