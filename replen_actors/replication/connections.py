"""Builds connectors from settings, and keeps the secrets of connections out of error messages."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pyarrow as pa

from replen_actors.errors import DamagedFile, DiskFull, DoubtfulInput, InputError, ReplenError, StartOver, describe
from replen_actors.replication.connectors.folder import FileFolder
from replen_actors.replication.connectors.odata import ODataService
from replen_actors.replication.connectors.sql import SqlDatabase
from replen_actors.settings.folder import Folder, Settings
from replen_actors.settings.replication import Connection

_CHOOSING = ("host", "port", "dbname", "database", "service", "tenant", "company")


def connect(folder: Folder, name: str) -> SqlDatabase | ODataService | FileFolder:
    """The connector of a named connection. It opens nothing until it is used."""
    connection = folder.settings.connections[name]
    if connection.kind == "sql":
        return SqlDatabase.of(name, connection, folder)
    return (ODataService if connection.kind == "odata" else FileFolder).of(name, connection, folder)


def origin_of(settings: Settings, name: str | None) -> str:
    """Text that changes when a connection points at other data, but not for a new user, password or driver."""
    if name is None:
        return "store"
    connection = settings.connections[name]
    place, _, options = re.sub(r"^[\w+]+://([^/]*@)?", "", connection.url).partition("?")
    pairs = parse_qsl(options)
    choosing = sorted(pair for pair in pairs if pair[0].lower() in _CHOOSING)
    choosing += [("schemas", each) for _, value in pairs for each in re.findall(r"search_path=(\S+)", value)]
    company = (settings.company_of(connection) or "").casefold()
    return repr((place.rstrip("/"), choosing, connection.tenant, company))


def secrets_of(connection: Connection) -> list[str]:
    """Each secret, in each spelling that a driver might repeat."""
    rest = connection.url.partition("://")[2]
    password = rest.rpartition("@")[0].partition(":")[2]
    options = [value for key, value in parse_qsl(urlsplit(f"//?{rest.partition('?')[2]}").query) if _is_secret(key)]
    found = [connection.client_secret, password, unquote(password), *options]
    return [spelling for secret in filter(None, found) for spelling in (secret, quote(secret, safe=""))]


def _is_secret(option: str) -> bool:
    return any(word in option.lower() for word in ("pass", "pwd", "secret", "token", "key", "sig", "odbc_connect"))


@contextmanager
def naming(subjob: str, secrets: Sequence[str]) -> Iterator[None]:
    """Turn any error into a `ReplenError` that names the subjob and has no secret.

    The original error is not chained, because its traceback might show a secret.
    """
    try:
        yield
    except (DamagedFile, DiskFull):  # these name only a path, and the engine acts on their types
        raise
    except Exception as error:
        message = describe(error)
        for secret in sorted(secrets, key=len, reverse=True):
            message = message.replace(secret, "***")
        kind: type[ReplenError] = InputError if isinstance(error, InputError | pa.ArrowInvalid) else ReplenError
        kind = type(error) if isinstance(error, StartOver | DoubtfulInput) else kind
        name = f"Subjob {subjob}: "
        raise kind(name + message.removeprefix(name)[:2000]) from None
