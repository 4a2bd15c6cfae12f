"""Job queue users. Only a hash of each secret is stored."""

import hashlib
import hmac
import secrets
import uuid
from dataclasses import dataclass

import sqlalchemy as sa

from replen_actors.base.channels import refuse_bad_address
from replen_actors.errors import InputError, NotFound, did_you_mean
from replen_actors.settings.folder import Settings
from replen_actors.settings.users import BUILT_IN, check_name
from replen_actors.state.database import Database
from replen_actors.state.schema import users


@dataclass(frozen=True)
class Principal:
    """Who is calling the service. The guard identifies one for every request that needs a token or a session."""

    name: str
    """A user's name. It is empty for the operator, who can read the folder's `.replen` and so needs no user."""

    @property
    def is_operator(self) -> bool:
        return not self.name

    def own_key(self, idempotency_key: str | None) -> str | None:
        """The key as it is stored, so that two callers who choose the same one do not collide."""
        return idempotency_key and f"{self.name} {idempotency_key}"


def user_names(connection: sa.Connection, settings: Settings) -> set[str]:
    """Everyone whom a linked job may name."""
    in_entra = (name for name, user in settings.users.items() if user.tenant)
    return {BUILT_IN, *in_entra, *connection.scalars(sa.select(users.c.name))}


def _hash(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add_user(database: Database, name: str, description: str, notify: str | None = None) -> dict[str, str]:
    """Add a local user and return its credentials. The secret cannot be read again."""
    check_name(name)
    if name == BUILT_IN:
        raise InputError(f"{BUILT_IN} is the built-in user. Choose another name.")
    if not description.isprintable():
        raise InputError("--description: this must be one line of printable text.")
    if notify is not None:
        if not notify.isprintable():
            raise InputError("--notify: this must be one line of printable text.")
        refuse_bad_address(notify)
    credentials = {"name": name, "client_id": str(uuid.uuid4())}
    secret = secrets.token_hex(32)
    with database.write() as connection:
        if connection.execute(sa.select(users).where(users.c.name == name)).first():
            raise InputError(f"User {name} exists. For a new secret, first run `replen users remove {name}`.")
        details = {"description": description, "notify": notify, "secret_sha256": _hash(secret)}
        connection.execute(users.insert(), credentials | details)
    return credentials | {"client_secret": secret}


def list_users(database: Database) -> list[dict[str, str]]:
    query = sa.select(*users.c["name", "client_id", "description"]).order_by(users.c.name)
    with database.read() as connection:
        return [dict(row) for row in connection.execute(query).mappings()]


def all_users(database: Database, settings: Settings) -> list[dict[str, str]]:
    """The local users, then those of Entra ID."""
    return [user | {"kind": "local"} for user in list_users(database)] + [
        {"name": name, "client_id": str(user.client_id), "description": f"Tenant {user.tenant}", "kind": "entra"}
        for name, user in sorted(settings.users.items())
        if user.tenant
    ]


def client_id_of(database: Database, name: str) -> str:
    known = {user["name"]: user["client_id"] for user in list_users(database)}
    if name not in known:
        raise NotFound(f"There is no user '{name}'. {did_you_mean(name, known)}")
    return known[name]


def remove_user(database: Database, name: str) -> None:
    if name == BUILT_IN:
        raise InputError(f"{BUILT_IN} is the built-in user. It has no secret, and cannot be removed.")
    client_id = client_id_of(database, name)
    with database.write() as connection:
        connection.execute(users.delete().where(users.c.client_id == client_id))


def find_user(database: Database, client_id: str, secret: str | None = None) -> str | None:
    """The name of the user with this client id, and with this secret if one is given."""
    if not client_id.isprintable():
        return None
    with database.read() as connection:
        user = connection.execute(sa.select(users).where(users.c.client_id == client_id)).first()
    if user is None or (secret is not None and not hmac.compare_digest(user.secret_sha256, _hash(secret))):
        return None
    return str(user.name)
