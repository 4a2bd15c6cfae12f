"""A Replen folder: its `replen.toml`, and where that puts the input, the store and the database."""

import os
import re
import tomllib
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date, datetime
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from replen_actors.errors import InputError, NotFound, did_you_mean
from replen_actors.settings.activities import Activity, with_built_in
from replen_actors.settings.base import Name, validate
from replen_actors.settings.calculation import CalculationSettings
from replen_actors.settings.jobs import AnyJob, BacktestJob, CalculateJob, Group, Job, JobKind, RunOptions, family_of
from replen_actors.settings.replication import Connection, Kind, Place, Subjob
from replen_actors.settings.users import Entra, User, check_users

FILE_NAME = "replen.toml"
HIDDEN_URL = "hidden://"
"""Stands for the address of a connection that is not going to be used."""


class Settings(CalculationSettings):
    """All of `replen.toml`. Once it is built, every name that it refers to is defined and no journal holds itself."""

    input: str = Field(default="input", min_length=1)
    store: str = Field(default="store", min_length=1)
    database: str | None = Field(default=None, repr=False)
    time_zone: ZoneInfo | None = None
    max_ledger_age_days: int = Field(default=7, ge=0)
    keep_days: float = Field(default=14, ge=0)
    max_sessions: int = Field(default=10, ge=1)
    max_entries_per_user: int = Field(default=5, ge=1)
    jobs: dict[Name, AnyJob] = Field(default={}, validate_default=True)
    groups: dict[Name, Group] = {}
    activities: dict[Name, Activity] = Field(default={}, validate_default=True)
    connections: dict[Name, Connection] = {}
    subjobs: dict[Name, Subjob] = {}
    users: dict[str, User] = {}
    entra: Entra = Entra()

    _add_built_in_activities = field_validator("activities")(with_built_in)
    _check_users = field_validator("users")(check_users)

    @field_validator("jobs")
    @classmethod
    def _add_nightly(cls, jobs: dict[str, Job]) -> dict[str, Job]:
        return {"nightly": CalculateJob()} | jobs

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        def require(key: str, name: str | None, known: Collection[str]) -> None:
            if name and name not in known:
                raise ValueError(f"{key}: '{name}' is not defined. {did_you_mean(name, known)}")

        for name, job in self.jobs.items():
            require(f"jobs.{name}.group", job.group, self.groups)
            require(f"jobs.{name}.activity", getattr(job, "activity", None), self.activities)
            for step in job.named("jobs"):
                require(f"jobs.{name}.jobs", step, self.jobs)
            for each in job.named("subjobs"):
                require(f"jobs.{name}.subjobs", each, self.subjobs)
        hidden = {name for name, each in self.connections.items() if each.url == HIDDEN_URL}
        for name, subjob in self.subjobs.items():
            require(f"subjobs.{name}.from.connection", subjob.source.connection, self.connections)
            require(f"subjobs.{name}.to.connection", subjob.to.connection, self.connections)
            knows_kinds = hidden.isdisjoint((subjob.source.connection, subjob.to.connection))
            if knows_kinds and (why := subjob.unfit_for(self.kind_of(subjob.source), self.kind_of(subjob.to))):
                raise ValueError(f"subjobs.{name}: {why}")
        for (name, one), (other, two) in combinations(self.subjobs.items(), 2):
            if not one.to.connection and (one.source, one.to, one.filters) == (two.source, two.to, two.filters):
                raise ValueError(f"subjobs {name} and {other} would put the same rows in the store twice")
        try:
            TopologicalSorter({name: job.named("jobs") for name, job in self.jobs.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"a journal holds itself: {' > '.join(reversed(error.args[1]))}") from None
        return self

    def kind_of(self, place: Place) -> Kind:
        return self.connections[place.connection].kind if place.connection else "store"

    def company_of(self, connection: Connection) -> str | None:
        """The company that the connection reads: its own, or else that of `[reading]`."""
        return connection.company or self.reading.company

    def writes_store(self, job: Job) -> bool:
        """Whether a run of the job changes the store, and so must hold it."""
        return job.works_on_items or any(self.subjobs[name].to.connection is None for name in job.named("subjobs"))

    def family(self, name: str) -> dict[str, Job]:
        """The job and, for a journal, all the jobs that it runs."""
        return {each: self.job(each) for each in family_of(name, lambda each: self.job(each).named("jobs"))}

    def usable(self, name: str, options: RunOptions) -> RunOptions:
        """The options, with those removed that neither the job nor any of its steps can use."""
        jobs = self.family(name).values()
        declared = {key for job in jobs for key in job.named("args")}
        own = {
            "items": options.items if any(job.works_on_items for job in jobs) else "",
            "workers": options.workers if any(job.takes_workers for job in jobs) else None,
            "reconcile": options.reconcile and any(job.named("subjobs") for job in jobs),
            "args": {key: value for key, value in options.args.items() if key in declared},
        }
        return options.model_copy(update=own)

    def job(self, name: str) -> Job:
        if name == JobKind.BACKTEST:
            return self.jobs.get(name) or BacktestJob()
        if name not in self.jobs:
            raise NotFound(f"There is no job '{name}' in {FILE_NAME}. {did_you_mean(name, self.jobs)}")
        return self.jobs[name]

    def today(self, now: float) -> date:
        return datetime.fromtimestamp(now, self.time_zone).date()


@dataclass(frozen=True)
class Folder:
    """A Replen folder with its validated settings. Commands, the service and runs find everything through one."""

    path: Path
    written: dict[str, Any] = field(repr=False)
    """`replen.toml` before the environment is read into it."""
    settings: Settings
    fault: str | None = None
    """What is wrong with today's `replen.toml`, if a run has fallen back on the settings that it was queued with."""

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls.of(path, read_settings(path))

    @classmethod
    def without_secrets(cls, path: Path) -> Self:
        """For commands that use only store and state database, in a shell that may lack the service's variables."""
        return cls.of(path, hide_secrets(read_settings(path)))

    @classmethod
    def for_database_only(cls, path: Path) -> Self:
        """Reads only the lines that say where the state database is, so that no mistake elsewhere is in the way."""
        try:
            written = read_settings(path)
        except InputError:
            if not path.is_dir():
                raise
            top = re.split(r"(?m)^\s*\[", (path / FILE_NAME).read_text("utf-8-sig", "replace"))[0]
            try:
                written = tomllib.loads("\n".join(re.findall(r"(?m)^\W*?(?:store|database)\b.*", top)))
            except tomllib.TOMLDecodeError:
                raise InputError(f"{FILE_NAME}: mend `store` or `database`, which say where the users are.") from None
        return cls.of(path, {key: written[key] for key in ("store", "database") if key in written})

    @classmethod
    def of(cls, path: Path, written: dict[str, Any]) -> Self:
        return cls(path.resolve(), written, validate(Settings, expand(written), FILE_NAME))

    @property
    def input(self) -> str:
        return self._locate(self.settings.input)

    @property
    def store(self) -> str:
        return self._locate(self.settings.store)

    @property
    def state_file(self) -> Path:
        """Where the state database is, unless `database` says otherwise."""
        return (self.path / "store" if "://" in self.store else Path(self.store)) / "state.db"

    @property
    def database_url(self) -> str:
        return self.settings.database or f"sqlite:///{quote(str(self.state_file))}"

    @property
    def needs_input(self) -> bool:
        """Where subjobs fill the store, there need not be an input folder."""
        return all(subjob.to.connection for subjob in self.settings.subjobs.values())

    def require_input(self) -> None:
        """Refuse a folder that is plainly the wrong one, before a store is made in it."""
        if self.needs_input and "://" not in self.input and not Path(self.input).is_dir():
            raise no_input_folder(self.input)

    def _locate(self, place: str) -> str:
        return place.rstrip("/") if "://" in place else str((self.path / Path(place).expanduser()).resolve())


def hide_secrets(written: dict[str, Any]) -> dict[str, Any]:
    """A copy of the file's tables without the values that may be secret or may need an environment variable."""
    written = deepcopy(written)
    for section, keys in (("jobs", ("notify",)), ("users", ("notify", "client_secret"))):
        for table in tables_of(written, section).values():
            for key in keys:
                table.pop(key, None)
    for table in tables_of(written, "connections").values():
        table.clear()
        table["url"] = HIDDEN_URL
    return written


def tables_of(written: dict[str, Any], section: str) -> dict[str, dict[str, Any]]:
    """The `[section.NAME]` tables. Anything else is left for validation to refuse."""
    found = written.get(section)
    return {name: each for name, each in found.items() if isinstance(each, dict)} if isinstance(found, dict) else {}


def read_settings(path: Path) -> dict[str, Any]:
    """`replen.toml` as it is written, which is empty if there is no such file."""
    if not path.is_dir():
        raise InputError(f"There is no folder {path}. `replen init --dir {path}` makes one.")
    try:
        return tomllib.loads((path / FILE_NAME).read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise InputError(f"{FILE_NAME} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{FILE_NAME}: {error}") from None


def no_input_folder(place: str) -> InputError:
    return InputError(f"There is no input folder {place}. `replen init` says what goes in it.")


def expand(value: Any, origin: str = FILE_NAME) -> Any:
    """Replace each `${NAME}` with that environment variable."""
    if isinstance(value, dict):
        return {key: expand(item, origin) for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item, origin) for item in value]
    if not isinstance(value, str):
        return value
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], value)
    except KeyError as missing:
        raise InputError(f"{origin} needs the environment variable {missing}, which is not set.") from None
