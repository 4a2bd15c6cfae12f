"""Signed tokens: users' bearer tokens, and the console's sign-in links and sessions."""

import os
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import jwt
import sqlalchemy as sa

from replen_actors.auth.users import BUILT_IN, Principal, client_id_of, find_user
from replen_actors.base.home import home_of, make_home
from replen_actors.errors import InputError
from replen_actors.settings.folder import Folder
from replen_actors.state.database import Database
from replen_actors.state.schema import spent_tokens

TOKEN_SEC = 3600
ALGORITHM = "HS256"
API, LINK, SESSION = "replen", "replen-link", "replen-console"
"""The audiences. A token is accepted only by the audience that it was signed for."""
LIFE_SEC = {API: TOKEN_SEC, LINK: 600, SESSION: 12 * 3600}
OPERATOR = ""
"""The subject of the operator's sign-in links and sessions, in place of a client id."""


def _signing_key(path: Path) -> jwt.Key:
    """The key is read each time, so that deleting the file ends every token at once."""
    file = home_of(path) / "signing.key"
    if not file.exists():
        with tempfile.NamedTemporaryFile("w", dir=make_home(path)) as draft, suppress(FileExistsError):
            print(secrets.token_hex(32), end="", file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, file)  # it appears whole, and the first to make it wins
    if len(key := file.read_text()) < 64:
        raise InputError(f"{file} is damaged. Delete it, and a new one is made.")
    return jwt.Key.load(key, ALGORITHM)


def sign(path: Path, client_id: str, now: float, audience: str = API) -> str:
    claims = {"sub": client_id, "aud": audience, "exp": int(now) + LIFE_SEC[audience]}
    if audience != API:
        claims["jti"] = secrets.token_hex(12)
    return jwt.encode(claims, _signing_key(path), ALGORITHM)


def verify(path: Path, token: str, audience: str) -> dict[str, str]:
    """Return the token's claims. Raises `jwt.InvalidTokenError`."""
    return jwt.decode(token, _signing_key(path), [ALGORITHM], audience=audience, options={"require": ["exp", "sub"]})


def spend(database: Database, token_id: str) -> bool:
    """End a sign-in link or a session for good. Returns False if it was spent already."""
    with database.write() as connection:
        if was_unspent := not is_spent(connection, token_id):
            connection.execute(spent_tokens.insert(), {"id": token_id})
        return was_unspent


def is_spent(connection: sa.Connection, token_id: str) -> bool:
    return connection.execute(spent_tokens.select().where(spent_tokens.c.id == token_id)).first() is not None


def sign_in_link(path: Path, url: str, now: float) -> str:
    return f"{url}/console/sign-in?token={sign(path, OPERATOR, now, LINK)}"


def principal_of(database: Database, client_id: str) -> Principal:
    """The user behind a verified token. It is looked up every time, so a removed user is locked out at once."""
    if name := BUILT_IN if client_id == BUILT_IN else find_user(database, client_id):
        return Principal(name)
    raise jwt.InvalidTokenError("Its user was removed")


def token_of(user: str, folder: Folder, database: Database) -> str:
    """A token that the folder's service accepts as this user's."""
    entra, found = folder.settings.entra, folder.settings.users.get(user)
    if not (found and found.tenant and found.client_id):
        return sign(folder.path, BUILT_IN if user == BUILT_IN else client_id_of(database, user), time.time())
    if not found.client_secret:
        raise InputError(f"Replen cannot sign in as {user}. Set users.{user}.client_secret in replen.toml.")
    from replen_actors.auth.entra_client import request_token

    scope = f"{entra.audience_of(found)}/.default"
    return request_token(entra.authority, found.tenant, found.client_id, found.client_secret, scope, time.time()).value
