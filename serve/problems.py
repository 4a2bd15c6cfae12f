"""Errors as RFC 9457 problem details, or as pages in the console."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from replen_actors.errors import InputError, NotFound, ReplenError
from replen_actors.settings.base import explain
from serve.console.pages import error_page, is_console

EXPECTED = (HTTPException, RequestValidationError, ReplenError, OSError)
_MEDIA_TYPE = "application/problem+json"
_MAX_LINES = 20


class Problem(BaseModel):
    """The body of an error, as RFC 9457 defines it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, with a line for each field that is wrong")


_CONTENT = {_MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The token or the request is wrong", "content": _CONTENT},
    503: {"description": "The database, the store or Entra ID is out of reach. Try again.", "content": _CONTENT},
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    text = detail.encode(errors="replace").decode()  # it may quote input that is not valid Unicode
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=text)
    return JSONResponse(body.model_dump(), status, headers, _MEDIA_TYPE)


def _line(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"body: this is not JSON. {error['ctx']['error']}, at character {error['loc'][-1]}."
    return explain({**error, "loc": error["loc"][1:] or error["loc"]})


async def answer(request: Request, error: Exception) -> Response:
    status, detail = _describe(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    return error_page(request, status, detail, headers) if is_console(request) else problem(status, detail, headers)


def _describe(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError(body=bytes()):
            return (415, "Content-Type: send the body as application/json.")
        case RequestValidationError():
            return (422, "\n".join(map(_line, error.errors()[:_MAX_LINES])))
        case InputError():
            return (404 if isinstance(error, NotFound) else 400, str(error))
    return (503, str(error))


def install(app: FastAPI) -> None:
    for kind in EXPECTED:
        app.add_exception_handler(kind, answer)
