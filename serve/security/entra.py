"""Check the tokens that Entra ID gave to applications."""

import time
from functools import lru_cache
from typing import Any

import jwt

from replen_actors.auth.entra_client import AuthorityDown
from replen_actors.settings.folder import Settings
from replen_actors.settings.users import PUBLIC_CLOUD

_CLOCK_SKEW_SEC = 60
_TIMEOUT_SEC = 5


class _Keys(jwt.PyJWKClient):
    """PyJWT limits its fetches only after one that succeeded. This also pauses after one that failed."""

    _tried_at = float("-inf")

    def fetch_data(self) -> Any:
        if time.monotonic() > self._tried_at + self.cooldown_duration:
            try:
                return super().fetch_data()
            except (jwt.PyJWTError, OSError, ValueError):
                self._tried_at = time.monotonic()
        raise AuthorityDown(f"The token cannot be checked, as {self.uri} gives no keys. Try again shortly.")


@lru_cache(256)
def _keys(authority: str, tenant: str, refetch_sec: float) -> _Keys:
    return _Keys(f"{authority}/{tenant}/discovery/v2.0/keys", timeout=_TIMEOUT_SEC, cooldown_duration=refetch_sec)


def entra_user(settings: Settings, token: str) -> str:
    """Whose token this is. Raises `jwt.PyJWTError`."""
    # These claims only choose the user, so that keys are fetched for configured tenants alone.
    said = jwt.decode(token, options={"verify_signature": False})
    is_v2, entra = str(said.get("iss")).endswith("/v2.0"), settings.entra
    caller = said.get("tid"), said.get("azp" if is_v2 else "appid")
    name = next(
        (name for name, user in settings.users.items() if user.tenant and (user.tenant, user.client_id) == caller), None
    )
    if name is None:
        raise jwt.InvalidTokenError("No user has its tenant and client id")
    user = settings.users[name]
    tenant, audience = str(user.tenant), entra.audience_of(user).removeprefix("api://")
    v2_issuers = [f"{authority}/{tenant}/v2.0" for authority in (entra.authority, PUBLIC_CLOUD)]
    claims = jwt.decode(
        token,
        _keys(entra.authority, tenant, entra.refetch_keys_sec).get_signing_key_from_jwt(token),
        ["RS256"],
        audience=[audience, f"api://{audience}"],
        issuer=v2_issuers if is_v2 else f"https://sts.windows.net/{tenant}/",
        leeway=_CLOCK_SKEW_SEC,
        options={"require": ["exp", "nbf"]},
    )
    if "scp" in claims:
        raise jwt.InvalidTokenError("It was given to a person, not to an application")
    return name
