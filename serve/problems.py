"""Errors as RFC 9457 problem details, or as pages in the console."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from replen_actors.errors import InputError, NotFound, ReplenError
from replen_actors.settings.base import explain
from serve.console.pages import error_page, is_console
from serve.problem_details import MEDIA_TYPE, Problem, problem

EXPECTED = (HTTPException, RequestValidationError, ReplenError, OSError)
_MAX_LINES = 20


_CONTENT = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The token or the request is wrong", "content": _CONTENT},
    503: {"description": "The database, the store or Entra ID is out of reach. Try again.", "content": _CONTENT},
}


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
