"""The settings that a run is queued with, and what it takes from `replen.toml` only when it starts."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from replen_actors.errors import InputError
from replen_actors.settings.folder import HIDDEN_URL, Folder, hide_secrets, read_settings, tables_of
from replen_actors.settings.jobs import JobKind, family_of

Written = dict[str, Any]
_PRIVATE = ("database", "users", "connections")
"""Keys that may hold a secret. A run stores only that they were there."""


def as_stored(folder: Folder) -> str:
    """The settings as TOML to store with a run. They hold no secret, from the file or from the environment."""
    jobs = folder.written.get("jobs", {})
    silent = {name: {key: value for key, value in job.items() if key != "notify"} for name, job in jobs.items()}
    return tomli_w.dumps(folder.written | {"jobs": silent} | {key: True for key in _PRIVATE if key in folder.written})


def for_run(path: Path, text: str, job: str) -> Folder:
    """The folder as a run of `job` sees it: the stored settings `text`, with the secrets of today's file.

    A mistake in today's file stops only a run that needs a secret from it.
    """
    stored = tomllib.loads(text)
    private = [key for key in _PRIVATE if stored.pop(key, None)]
    defined = stored.get("jobs", {})
    family = family_of(job, lambda each: defined.get(each, {}).get("jobs", ()))
    jobs = {name: defined[name] for name in family if name in defined}  # any other is built in
    subjobs = {name: stored["subjobs"][name] for each in jobs.values() for name in each.get("subjobs", ())}
    needed = _connections(subjobs)

    def beside(others: Written, today: Written) -> Folder:
        # The store keeps the rows of any subjob that was defined then or is now, under its new name if it has one.
        now = others.get("subjobs", {})
        then = {name: each for name, each in stored.get("subjobs", {}).items() if each not in now.values()}
        every = then | now | subjobs
        hints = {
            name: {"kind": JobKind.REPLICATE, "subjobs": each["subjobs"]}
            for name, each in others.get("jobs", {}).items()
            if each.get("subjobs") and name not in family
        }
        known = tables_of(today, "connections")
        connections = {
            name: {"url": HIDDEN_URL, "format": known.get(name, {}).get("format", "csv")}
            for name in _connections(every) - needed
        }
        connections |= {name: known[name] for name in needed & known.keys()}
        secrets = {key: today[key] for key in private if key in today}
        return Folder.of(path, stored | secrets | {"jobs": hints | jobs, "subjobs": every, "connections": connections})

    try:
        today = read_settings(path)
        try:
            Folder.of(path, hide_secrets(today))  # so that only well-formed tables are looked into
            return beside(today, today)
        except InputError as error:
            return replace(beside(stored, today), fault=str(error))
    except InputError as error:
        if needed or "database" in private:
            raise
        folder = beside(stored, {})
        if any(each.users for each in folder.settings.jobs.values()):
            raise
        return replace(folder, fault=str(error))


def _connections(subjobs: Written) -> set[str]:
    places = (subjob[side] for subjob in subjobs.values() for side in ("from", "to"))
    return {place["connection"] for place in places if isinstance(place, dict) and "connection" in place}
