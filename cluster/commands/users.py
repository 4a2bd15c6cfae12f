"""Commands for job queue users."""

import json
import sys
from argparse import Namespace
from typing import Any

from cluster.client import ServiceFiles
from cluster.display import print_table
from replen_actors.auth import users
from replen_actors.errors import InputError, NotFound, ReplenError, did_you_mean
from replen_actors.settings.folder import FILE_NAME, Folder
from replen_actors.state.database import Database


def _open(args: Namespace, signs_in: bool = False) -> tuple[Folder, Database]:
    folder = Folder.open(args.folder) if signs_in else Folder.without_secrets(args.folder)
    return folder, Database(folder.database_url)


def _is_in_entra(name: str, folder: Folder) -> bool:
    return name in folder.settings.users and folder.settings.users[name].tenant is not None


def add(args: Namespace) -> None:
    folder, database = _open(args)
    if _is_in_entra(args.name, folder):
        raise InputError(f"{args.name} is an Entra ID user in {FILE_NAME}. Choose another name.")
    user = users.add_user(database, args.name, args.description, args.notify)
    if args.json:
        return print(json.dumps(user))
    print(f"Added {args.name}. The secret is shown only now.")
    return print_table([(name, user[name]) for name in ("client_id", "client_secret")])


def list(args: Namespace) -> None:
    folder, database = _open(args)
    found = users.all_users(database, folder.settings)
    if args.json:
        return print(json.dumps(found))
    rows = ((user["name"], user["kind"], user["client_id"], user["description"]) for user in found)
    return print_table([("Name", "Kind", "Client id", "Description"), *rows])


def remove(args: Namespace) -> None:
    try:
        folder, database = _open(args)
    except InputError as fault:  # locking someone out cannot wait until the settings are mended
        print(f"Warning: {fault}", file=sys.stderr)
        database = Database.existing(folder := Folder.for_database_only(args.folder))
    if (ServiceFiles(folder.path).read() or {}).get("database_id", database.id) != database.id:
        raise InputError(f"The service uses another state database than {FILE_NAME} names now, so nobody was removed.")
    if _is_in_entra(args.name, folder) and all(user["name"] != args.name for user in users.list_users(database)):
        raise InputError(f"{args.name} is an Entra ID user. To lock it out, delete its section in {FILE_NAME}.")
    users.remove_user(database, args.name)
    print(f"Removed {args.name}.")


def _try(name: str, folder: Folder, database: Database, url: str) -> dict[str, Any]:
    import httpx

    from replen_actors.auth.tokens import token_of

    try:
        headers = {"Authorization": f"Bearer {token_of(name, folder, database)}"}
        answer = httpx.get(f"{url}/api/v1/me", headers=headers, timeout=30, trust_env=False)
        body = answer.json()
        error = None if body.get("user") == name else body.get("detail", "The service took it for another user.")
    except ReplenError as refused:
        error = str(refused)
    except (httpx.HTTPError, ValueError):
        error = f"The service at {url} does not answer. See {ServiceFiles(folder.path).log}."
    return {"name": name, "ok": error is None, "error": error}


def test(args: Namespace) -> int:
    folder, database = _open(args, signs_in=True)
    with database.read() as connection:
        known = users.user_names(connection, folder.settings)
    if args.name is not None and args.name not in known:
        raise NotFound(f"There is no user '{args.name}'. {did_you_mean(args.name, known)}")
    if not (service := ServiceFiles(folder.path).read()):
        raise ReplenError("The service is not up. Start it with `replen up`.")
    inbound_only = {name for name, user in folder.settings.users.items() if user.tenant and not user.client_secret}
    names = [args.name] if args.name else sorted(known - inbound_only)
    results = [_try(name, folder, database, service["url"]) for name in names]
    if args.json:
        print(json.dumps(results))
    else:
        untried = [(name, "Not tried, as it has no client_secret") for name in sorted(inbound_only) if not args.name]
        print_table([*((each["name"], each["error"] or "OK") for each in results), *untried])
    return 0 if all(each["ok"] for each in results) else 1
