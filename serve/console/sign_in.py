"""Sign in to the console by link or by a user's credentials, and sign out."""

from typing import Annotated

import jwt
from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from replen_actors.auth import tokens
from replen_actors.auth.users import find_user
from serve.console import sessions
from serve.console.pages import ROOT, render, see
from serve.state import TheService

router = APIRouter()


@router.get("/sign-in")
def follow_link(request: Request, service: TheService, token: str = "") -> Response:
    if not token:
        return render(request, "sign_in.html", detail="")
    try:
        claims = tokens.verify(service.config.path, token, tokens.LINK)
    except jwt.PyJWTError:
        raise HTTPException(401, "This link has expired or is not whole. `replen up` prints a new one.") from None
    if not tokens.spend(service.database, claims["jti"]):
        raise HTTPException(401, "This link has been used already. `replen up` prints a new one.")
    sessions.begin(service, request, response := see(""), tokens.OPERATOR)
    return response


@router.post("/sign-in")
def sign_in(
    request: Request,
    service: TheService,
    client_id: Annotated[str, Form()] = "",
    client_secret: Annotated[str, Form()] = "",
    then: Annotated[str, Form(max_length=4000)] = "",
) -> Response:
    if not find_user(service.database, client_id.strip(), client_secret.strip()):
        return render(request, "sign_in.html", 401, detail="No user has this client id and secret.", then=then)
    response = RedirectResponse(then if then.startswith(f"{ROOT}/") else ROOT, 303)
    sessions.begin(service, request, response, client_id.strip())
    return response


@router.post("/sign-out")
def sign_out(request: Request, service: TheService) -> Response:
    sessions.end(service, request.state.session, response := see("/sign-in"))
    return response
