"""What the endpoints work with."""

import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from replen_actors.errors import InputError
from replen_actors.jobs.database import Database
from replen_actors.settings.folder import Folder


@dataclass(frozen=True)
class ServiceConfig:
    path: Path
    database_url: str = field(repr=False)
    operator_token: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    """For the `replen` command, which reads it from a file that only the service's own account can."""
    signing_key: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)


@dataclass(frozen=True)
class Service:
    config: ServiceConfig
    database: Database
    wake_dispatcher: threading.Event
    run_ended: threading.Condition

    def folder(self) -> Folder:
        """The folder with its settings as they are now."""
        folder = Folder.open(self.config.path)
        if folder.database_url != self.config.database_url:
            raise InputError(
                "The state database has moved since the service started. Run `replen down`, then `replen up`."
            )
        return folder


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
