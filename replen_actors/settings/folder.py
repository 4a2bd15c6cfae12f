"""A Replen folder: its `replen.toml`, and where that puts the input, the store and the database."""

import os
import re
import tomllib
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from replen_actors.errors import InputError, NotFound, did_you_mean
from replen_actors.settings.base import validate
from replen_actors.settings.calculation import CalculationSettings
from replen_actors.settings.jobs import Job, Name

FILE_NAME = "replen.toml"


class Settings(CalculationSettings):
    input: str = Field(default="input", min_length=1)
    store: str = Field(default="store", min_length=1)
    database: str | None = Field(default=None, repr=False)
    time_zone: ZoneInfo | None = None
    max_ledger_age_days: int = Field(default=7, ge=0)
    keep_days: float = Field(default=14, ge=0)
    max_sessions: int = Field(default=10, ge=1)
    jobs: dict[Name, Job] = Field(default={}, validate_default=True)

    @field_validator("jobs")
    @classmethod
    def _add_nightly(cls, jobs: dict[str, Job]) -> dict[str, Job]:
        return {"nightly": Job()} | jobs

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            raise NotFound(f"There is no job '{name}' in {FILE_NAME}. {did_you_mean(name, self.jobs)}")
        return self.jobs[name]

    def today(self, now: float) -> date:
        return datetime.fromtimestamp(now, self.time_zone).date()


@dataclass(frozen=True)
class Folder:
    path: Path
    text: str
    """`replen.toml` as written. Runs store this, so that secrets from the environment are never stored."""
    settings: Settings

    @classmethod
    def open(cls, path: Path) -> Self:
        if not path.is_dir():
            raise InputError(f"There is no folder {path}. `replen init --dir {path}` makes one.")
        file = path / FILE_NAME
        try:
            text = file.read_text("utf-8-sig") if file.exists() else ""
        except UnicodeDecodeError:
            raise InputError(f"{FILE_NAME} is not UTF-8 text. Save it as UTF-8.") from None
        return cls.with_text(path, text)

    @classmethod
    def with_text(cls, path: Path, text: str) -> Self:
        try:
            given = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{FILE_NAME}: {error}") from None
        return cls(path.resolve(), text, validate(Settings, _expand(given), FILE_NAME))

    @property
    def input(self) -> str:
        return self._locate(self.settings.input)

    @property
    def store(self) -> str:
        return self._locate(self.settings.store)

    @property
    def database_url(self) -> str:
        local_store = self.path / "store" if "://" in self.store else Path(self.store)
        return self.settings.database or f"sqlite:///{quote(str(local_store / 'state.db'))}"

    def require_input(self) -> None:
        """Refuse a folder that is plainly the wrong one, before a store is made in it."""
        if "://" not in self.input and not Path(self.input).is_dir():
            raise no_input_folder(self.input)

    def _locate(self, place: str) -> str:
        return place.rstrip("/") if "://" in place else str((self.path / Path(place).expanduser()).resolve())


def no_input_folder(place: str) -> InputError:
    return InputError(f"There is no input folder {place}. `replen init` says what goes in it.")


def _expand(value: Any) -> Any:
    """Replace each `${NAME}` with that environment variable."""
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    if not isinstance(value, str):
        return value
    try:
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], value)
    except KeyError as missing:
        raise InputError(f"{FILE_NAME} needs the environment variable {missing}, which is not set.") from None
