"""The body of an error. Serve's proxy uses this module too, so it imports nothing of the app."""

from collections.abc import Mapping
from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    """The body of an error, as RFC 9457 defines it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, with a line for each field that is wrong")


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    text = detail.encode(errors="replace").decode()  # it may quote input that is not valid Unicode
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=text)
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)
