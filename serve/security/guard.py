"""Check every request: the caller is signed in, the body is not too large, and its values can be stored."""

import asyncio
import json
import math
import re
from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve import problems
from serve.console import pages, sessions
from serve.security import oauth
from serve.security.connections import ASSETS, BODY_IS_LATE, BODY_SEC, MAX_BODY_BYTES, announces_too_much

MAX_DEPTH = 32
_OPEN = ("/", "/healthz", "/oauth/token", "/openapi.json", "/docs", pages.SIGN_IN)
"""Every other path needs a token, or in the console a session, so a new endpoint cannot be left open by mistake."""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def guarded(app: ASGIApp) -> ASGIApp:
    """The middleware. It reads the whole body in order to check it, and then replays it to the endpoint."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        if pages.is_console(request):
            send = _with_page_headers(send)
        try:
            unread = [{"type": "http.request", "body": await _admit(request)}]
        except ClientDisconnect:
            return None
        except problems.EXPECTED as error:
            return await (await problems.answer(request, error))(scope, receive, send)

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await app(scope, replay, send)

    return guard


def _with_page_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(pages.HEADERS)
        await send(message)

    return send_with_headers


async def _admit(request: Request) -> bytes:
    path, service, session = pages.path_of(request), request.app.state.service, None
    if path not in _OPEN and not path.startswith((f"{ASSETS}/", f"{pages.STATIC}/")):
        if pages.is_console(request):
            request.state.session = session = await run_in_threadpool(sessions.session_of, service, request)
            request.state.caller = session.caller
        else:
            authorization = request.headers.get("Authorization")
            request.state.caller = await run_in_threadpool(oauth.identify, service, authorization)
    body = await _read(request)
    if pages.is_console(request) and request.method not in ("GET", "HEAD"):
        sessions.refuse_cross_site(request, session, body)
        for name, text in parse_qsl(body.decode(errors="replace")):
            _check(text, (name,))
    for name, text in [("path", path), *request.query_params.multi_items()]:
        _check(text, (name,))
    try:
        _check(json.loads(body), ())
    except RecursionError:
        raise HTTPException(422, f"body: values nest at most {MAX_DEPTH} deep.") from None
    except ValueError:
        pass  # the endpoint knows whether it takes JSON
    return body


async def _read(request: Request) -> bytes:
    too_large = HTTPException(413, f"A request's body has at most {MAX_BODY_BYTES:,} bytes.")
    if announces_too_much(request):
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SEC):  # a proxy that others started has no limit of its own
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, BODY_IS_LATE) from None
    return bytes(body)


def _check(value: Any, place: tuple[str | int, ...]) -> None:
    """Refuse what Python's JSON reader lets through, but PostgreSQL, UTF-8 or a later reader would not take."""

    def refuse(why: str) -> HTTPException:
        return HTTPException(422, f"{'.'.join(map(str, place)) or 'body':.200}: {why}")

    if isinstance(value, str):
        if found := _UNSTORABLE.search(value):
            raise refuse(f"text cannot hold the character U+{ord(found[0]):04X}.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise refuse("a number must be finite.")
    elif isinstance(value, dict | list):
        if len(place) >= MAX_DEPTH:
            raise refuse(f"values nest at most {MAX_DEPTH} deep.")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check(key, place)
            _check(item, (*place, key))
