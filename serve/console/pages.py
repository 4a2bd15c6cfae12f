"""Turn a template into a response."""

from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BeforeValidator

from replen_actors.errors import InputError
from serve.console import formats

ROOT = "/console"
STATIC = f"{ROOT}/static"
SIGN_IN = f"{ROOT}/sign-in"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)
"""A form sends its empty fields too."""


def path_of(request: Request) -> str:
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", "").rstrip("/"))


def is_console(request: Request) -> bool:
    return f"{path_of(request)}/".startswith(f"{ROOT}/")


def url(path: str, /, **query: Any) -> str:
    """A page's address, without the empty parameters. It names no host, so it is right behind a proxy too."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{ROOT}{path}{'?' * bool(given)}{given}"


@jinja2.pass_context
def _here(context: jinja2.runtime.Context, /, **changes: Any) -> str:
    """This page's address with other parameters."""
    request = context["request"]
    return url(path_of(request).removeprefix(ROOT), **{**request.query_params, **changes})


@jinja2.pass_context
def _moment(context: jinja2.runtime.Context, seconds: float | None) -> str:
    return formats.moment(seconds, context["zone"])


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("serve.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"url": url, "here": _here}
_FILTERS = (formats.number, formats.quantity, formats.day, formats.duration, formats.words, formats.in_console_words)
_TEMPLATES.filters |= {each.__name__: each for each in _FILTERS} | {"moment": _moment}


def render(request: Request, template: str, /, status_code: int = 200, **context: Any) -> HTMLResponse:
    service, session = request.app.state.service, getattr(request.state, "session", None)
    frame = {"request": request, "path": path_of(request), "session": session, "zone": None, "settings_error": None}
    if session:
        try:
            service.folder()
        except InputError as error:
            frame["settings_error"] = str(error)
        with suppress(InputError):
            frame["zone"] = service.last_good_folder().settings.time_zone
    page = _TEMPLATES.get_template(template).render(frame | context)
    return HTMLResponse(page.encode(errors="replace"), status_code)


def see(path: str, /, **query: Any) -> RedirectResponse:
    return RedirectResponse(url(path, **query), 303)


def error_page(request: Request, status: int, detail: str, headers: Mapping[str, str] | None) -> HTMLResponse:
    if status == 401:
        return render(request, "sign_in.html", status, detail=detail)
    response = render(request, "error.html", status, title=HTTPStatus(status).phrase.capitalize(), detail=detail)
    response.headers.update(headers or {})
    return response
