"""The endpoints for the queue."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path
from typing_extensions import TypedDict

from replen_actors.queue.entries import get_entry, list_entries, release
from replen_actors.state.records import Entry
from serve.security.oauth import Caller
from serve.state import TheService

router = APIRouter()
EntryId = Annotated[str, Path(pattern=r"^[\w.-]{1,200}$")]


class QueueEntries(TypedDict):
    """The whole queue."""

    entries: list[Entry]


@router.get("/queue", summary="The entries that run, and then the others in the order of their turns")
def entries(service: TheService) -> QueueEntries:
    return {"entries": list_entries(service.database)}


@router.post("/queue/{entry}/start", status_code=202, summary="Start a held entry of your own")
def start_entry(service: TheService, caller: Caller, entry: EntryId) -> Entry:
    if get_entry(service.database, entry)["user"] != caller.name:
        raise HTTPException(403, f"Only its own user may start the entry {entry}.")
    started = release(service.database, entry)
    service.wake_dispatcher.set()
    return started
