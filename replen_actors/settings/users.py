"""Job queue users, and the Entra ID that some of them sign in with."""

import re
from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import AfterValidator, Field, field_validator, model_validator

from replen_actors.errors import InputError
from replen_actors.settings.base import Section
from replen_actors.settings.schedules import Schedule

BUILT_IN = "replen"
"""The user of linked jobs that name none."""
PUBLIC_CLOUD = "https://login.microsoftonline.com"


def _guid(text: str) -> str:
    try:
        return str(UUID(text))
    except ValueError:  # without the text, which may be a secret in the wrong place
        raise ValueError("this must be a GUID, as the app registration's overview shows it") from None


Guid = Annotated[str, AfterValidator(_guid)]


class User(Section):
    """`[users.NAME]`: an Entra ID application if it has a tenant, and otherwise the settings of a local user."""

    tenant: Guid | None = None
    client_id: Guid | None = None
    client_secret: str | None = Field(default=None, repr=False)
    notify: str | None = Field(default=None, repr=False)
    listen: Schedule | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.tenant or self.client_id or self.client_secret) and not (self.tenant and self.client_id):
            raise ValueError("an Entra ID user needs both tenant and client_id, and a local user has neither.")
        if self.listen and self.listen.end_after:
            raise ValueError("listen cannot have end_after, as it makes no runs to count. Use end_by.")
        return self


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise InputError("A user's name has up to 64 letters, digits, dots, dashes, underscores or @.")


def check_users(users: dict[str, User]) -> dict[str, User]:
    owners: dict[tuple[str, str | None], str] = {}
    for name, user in users.items():
        check_name(name)
        if user.tenant and name == BUILT_IN:
            raise ValueError(f"{BUILT_IN} is the built-in user, and has no tenant. Choose another name.")
        if user.tenant and (other := owners.setdefault((user.tenant, user.client_id), name)) != name:
            raise ValueError(f"{other} and {name} have the same client_id, so their tokens cannot be told apart.")
    return users


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Entra(Section):
    """`[entra]`: where Entra ID tokens come from, and whom they must be meant for."""

    authority: str = PUBLIC_CLOUD
    audience: str | None = Field(default=None, min_length=1)
    """The App ID URI or client id that stands for this service. By default each user's own."""
    refetch_keys_sec: float = Field(default=30, gt=0)

    @field_validator("authority")
    @classmethod
    def _is_safe(cls, url: str) -> str:
        parts = urlsplit(url)
        is_safe = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
        if not (is_safe and parts.hostname and parts.port != 0 and re.fullmatch(r"[\w.:/\[\]-]+", url, re.ASCII)):
            raise ValueError(f"this must be an https:// address, such as {PUBLIC_CLOUD}")
        return url.rstrip("/")

    def audience_of(self, user: User) -> str:
        return self.audience or str(user.client_id)
