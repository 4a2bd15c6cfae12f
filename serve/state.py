"""The configuration and the shared state of the service, which every endpoint is given."""

import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from replen_actors.actors.activity_pool import ActivityPool
from replen_actors.errors import InputError
from replen_actors.settings.folder import FILE_NAME, Folder
from replen_actors.state.database import Database


@dataclass(frozen=True)
class ServiceConfig:
    """What `replen up` hands to the Serve replica."""

    path: Path
    database_url: str = field(repr=False)
    url: str
    """Where a master on this node reaches the service."""
    dashboard_url: str | None = None
    operator_token: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    """For the `replen` command, which reads it from a file that only the service's own account can read."""


@dataclass
class Service:
    """What the endpoints and the background threads of one replica share."""

    config: ServiceConfig
    database: Database
    wake_dispatcher: threading.Event
    run_ended: threading.Condition
    activities: ActivityPool
    _last_read: tuple[bytes, Folder] | None = None

    def folder(self) -> Folder:
        """The folder with its settings as they are now."""
        file = self.config.path / FILE_NAME
        content = file.read_bytes() if file.exists() else b""
        if not self._last_read or self._last_read[0] != content:
            folder = Folder.open(self.config.path)
            if folder.database_url != self.config.database_url:
                raise InputError(
                    "The state database has moved since the service started. Run `replen down`, then `replen up`."
                )
            self._last_read = content, folder
        return self._last_read[1]

    def last_good_folder(self) -> Folder:
        """The folder with its last valid settings, so that a mistake in them stops no schedule and locks nobody out."""
        try:
            return self.folder()
        except InputError:
            if self._last_read is None:
                raise
            return self._last_read[1]

    def job_names(self) -> list[str]:
        """Empty while the settings have never been readable."""
        try:
            return list(self.last_good_folder().settings.jobs)
        except InputError:
            return []


async def _service(request: Request) -> Service:
    return request.app.state.service


TheService = Annotated[Service, Depends(_service)]
