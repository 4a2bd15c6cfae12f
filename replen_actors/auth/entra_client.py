"""Get an application's token from Entra ID, by OAuth 2 client credentials."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx

from replen_actors.errors import InputError, ReplenError

_TIMEOUT_SEC = 20


class AuthorityDown(ReplenError):
    """The authority gave no usable answer. Trying again may help."""


@dataclass(frozen=True)
class Token:
    """An access token, and when it expires in seconds since 1970."""

    value: str = field(repr=False)
    expires_at: float


def request_token(authority: str, tenant: str, client_id: str, secret: str, scope: str, now: float) -> Token:
    """Raises `InputError` if the credentials are refused."""
    form = {"grant_type": "client_credentials", "client_id": client_id, "client_secret": secret, "scope": scope}
    url = f"{authority}/{quote(tenant, safe='')}/oauth2/v2.0/token"
    try:
        answer = httpx.post(url, data=form, timeout=_TIMEOUT_SEC)
    except httpx.HTTPError as error:
        raise AuthorityDown(f"{authority} cannot be reached: {error}") from None
    try:
        body = answer.json()
        if answer.is_success:
            return Token(str(body["access_token"]), now + float(body["expires_in"]))
        why = re.split("[\r\n]", body.get("error_description") or body["error"])[0].replace(secret, "***")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise AuthorityDown(f"{authority} answered {answer.status_code}, with no token.") from None
    kind = InputError if answer.status_code in (400, 401, 403) else AuthorityDown
    raise kind(f"{authority} gave client {client_id} no token: {why}")
