"""Who is signed in to the console, and whether a form came from one of its own pages."""

import hmac
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs

import jwt
from fastapi import HTTPException, Request, Response

from replen_actors.auth import tokens
from replen_actors.auth.users import Principal
from serve.console.pages import ROOT
from serve.state import Service


@dataclass(frozen=True)
class Session:
    """A sign-in to the console. Whoever followed the link of `replen up` is the operator."""

    caller: Principal
    id: str
    """Every form carries it against cross-site requests, as no other site can read it."""


def _cookie(service: Service) -> str:
    return f"replen_{service.database.id[:12]}"  # the services on one host share their cookies


def session_of(service: Service, request: Request) -> Session:
    if not (token := request.cookies.get(_cookie(service))):
        raise HTTPException(401, "")
    with suppress(jwt.PyJWTError):
        claims = tokens.verify(service.config.path, token, tokens.SESSION)
        with service.database.read() as connection:
            is_signed_out = tokens.is_spent(connection, claims["jti"])
        if not is_signed_out:
            is_user = claims["sub"] != tokens.OPERATOR
            caller = tokens.principal_of(service.database, claims["sub"]) if is_user else Principal("")
            return Session(caller, claims["jti"])
    raise HTTPException(401, "Your session has ended. Sign in again.")


def begin(service: Service, request: Request, response: Response, client_id: str) -> None:
    token = tokens.sign(service.config.path, client_id, time.time(), tokens.SESSION)
    is_tls = request.headers.get("X-Forwarded-Proto", request.scope["scheme"]).startswith("https")
    response.set_cookie(_cookie(service), token, path=ROOT, secure=is_tls, httponly=True, samesite="lax")


def end(service: Service, session: Session, response: Response) -> None:
    tokens.spend(service.database, session.id)
    response.delete_cookie(_cookie(service), path=ROOT)


def refuse_cross_site(request: Request, session: Session | None, body: bytes) -> None:
    """SameSite is not enough: another port of this host is the same site."""
    sent = parse_qs(body.decode(errors="replace")).get("csrf", [""])[0]
    is_ours = not session or hmac.compare_digest(sent.encode(), session.id.encode())
    if not is_ours or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise HTTPException(403, "This form is from another site or an earlier session. Load the page again.")
