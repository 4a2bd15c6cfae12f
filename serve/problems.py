"""Errors as RFC 9457 problem details, and the limit on a request's size."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replen_actors.errors import InputError, NotFound, ReplenError
from replen_actors.settings.base import explain

MAX_BODY_BYTES = 1 << 20


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    text = detail.encode(errors="replace").decode()  # it may quote input that is not valid Unicode
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": text}
    return JSONResponse(body, status, headers, "application/problem+json")


async def _answer(request: Request, error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case RequestValidationError():
            return problem(422, "\n".join(explain({**each, "loc": each["loc"][1:]}) for each in error.errors()))
        case InputError():
            return problem(404 if isinstance(error, NotFound) else 400, str(error))
    return problem(503, str(error))


def _limit_body(app: ASGIApp) -> ASGIApp:
    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, f"A request's body has at most {MAX_BODY_BYTES:,} bytes.")
            return message

        await app(scope, counted, send)

    return limited


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, ReplenError, OSError):
        app.add_exception_handler(kind, _answer)
    app.add_middleware(_limit_body)
