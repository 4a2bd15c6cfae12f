"""OAuth 2 client credentials: issue tokens to job queue users, and check them."""

import hmac
import time
from typing import Annotated, Any, Literal, NotRequired

import jwt
from fastapi import APIRouter, Depends, Form, HTTPException, Request
from fastapi.openapi.models import OAuthFlowClientCredentials, OAuthFlows
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials, HTTPBearer, OAuth2
from fastapi.security.utils import get_authorization_scheme_param
from typing_extensions import TypedDict

from replen_actors.auth import tokens
from replen_actors.auth.users import Principal, find_user
from serve.security.entra import entra_user
from serve.state import Service, TheService


class Identity(TypedDict):
    """Whose token a request carried. The name is empty for the operator."""

    user: str


class Grant(TypedDict):
    """A new bearer token."""

    access_token: str
    token_type: Literal["Bearer"]
    expires_in: int


class GrantRefused(TypedDict):
    """An error in the form of RFC 6749."""

    error: str
    error_description: NotRequired[str]


router = APIRouter()
identity_router = APIRouter()
_BASIC = HTTPBasic(scheme_name="client", description="For /oauth/token alone", auto_error=False)
_FLOWS = OAuthFlows(clientCredentials=OAuthFlowClientCredentials(tokenUrl="oauth/token"))
SCHEMES = [
    Depends(OAuth2(flows=_FLOWS, scheme_name="user", description="From `replen users add`", auto_error=False)),
    Depends(HTTPBearer(scheme_name="token", description="One you have, such as Entra ID's", auto_error=False)),
]
"""These describe the ways to sign in. The guard does the checking."""
_ANSWERS: dict[int | str, Any] = {200: {"model": Grant}, 400: {"model": GrantRefused}, 401: {"model": GrantRefused}}


@router.post("/oauth/token", summary="Exchange a user's client id and secret for a bearer token", responses=_ANSWERS)
def issue_token(
    service: TheService,
    basic: Annotated[HTTPBasicCredentials | None, Depends(_BASIC)],
    grant_type: Annotated[str, Form(examples=["client_credentials"])] = "",
    client_id: Annotated[str, Form()] = "",
    client_secret: Annotated[str, Form()] = "",
) -> JSONResponse:
    # OAuth clients expect the errors of RFC 6749 here, not problem details.
    if grant_type != "client_credentials":
        return JSONResponse({"error": "unsupported_grant_type", "error_description": "Use client_credentials."}, 400)
    if basic:
        client_id, client_secret = basic.username, basic.password
    if not find_user(service.database, client_id, client_secret):
        return JSONResponse({"error": "invalid_client"}, 401, {"WWW-Authenticate": "Basic"})
    token = tokens.sign(service.config.path, client_id, time.time())
    body = {"access_token": token, "token_type": "Bearer", "expires_in": tokens.TOKEN_SEC}
    return JSONResponse(body, headers={"Cache-Control": "no-store"})


def identify(service: Service, authorization: str | None) -> Principal:
    """Whose bearer token is in this `Authorization` header."""
    scheme, token = get_authorization_scheme_param(authorization)
    if scheme.lower() != "bearer" or not token:
        raise HTTPException(401, "Send a bearer token, such as /oauth/token gives.", {"WWW-Authenticate": "Bearer"})
    if hmac.compare_digest(token.encode(), service.config.operator_token.encode()):
        return Principal("")
    try:
        if jwt.get_unverified_header(token).get("alg") == tokens.ALGORITHM:
            return tokens.principal_of(service.database, tokens.verify(service.config.path, token, tokens.API)["sub"])
        return Principal(entra_user(service.last_good_folder().settings, token))
    except jwt.PyJWTError as error:
        challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
        raise HTTPException(401, f"The token is refused: {error!s:.200}.", challenge) from None


async def _caller(request: Request) -> Principal:
    return request.state.caller


Caller = Annotated[Principal, Depends(_caller)]
"""Gives an endpoint the caller whom the guard identified."""


@identity_router.get("/me", summary="Whose token this is")
async def me(caller: Caller) -> Identity:
    return {"user": caller.name}
