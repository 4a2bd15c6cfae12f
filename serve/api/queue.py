"""The endpoints for the queue."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path

from replen_actors.queue.entries import Entry, get_entry, list_entries, release
from serve.api import models
from serve.security.oauth import Caller
from serve.state import TheService

router = APIRouter()
EntryId = Annotated[str, Path(pattern=r"^[\w.-]{1,200}$")]


@router.get(
    "/queue",
    response_model=models.Entries,
    summary="The entries that run, and then the others in the order of their turns",
)
def entries(service: TheService) -> dict[str, list[Entry]]:
    return {"entries": list_entries(service.database)}


@router.post(
    "/queue/{entry}/start", status_code=202, response_model=models.Entry, summary="Start a held entry of your own"
)
def start_entry(service: TheService, caller: Caller, entry: EntryId) -> Entry:
    if get_entry(service.database, entry)["user"] != caller:
        raise HTTPException(403, f"Only its own user may start the entry {entry}.")
    started = release(service.database, entry)
    service.wake_dispatcher.set()
    return started
