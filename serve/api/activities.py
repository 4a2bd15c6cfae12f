"""The endpoints for activities."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, HTTPException, Path, Query
from pydantic import BaseModel, Field

from replen_actors.jobs.activities import intake, views
from replen_actors.jobs.activities.claims import LAST_ID
from replen_actors.settings.base import Name
from serve.security.oauth import Caller
from serve.state import TheService

RETRY_AFTER_SEC = 5
router = APIRouter()


class Queued(BaseModel):
    """The activities that a request queued."""

    ids: list[int] = Field(description="In the order of the request")


class ActivityCounts(BaseModel):
    """How many activities have each status."""

    waiting: int = Field(description="Behind an earlier activity with the same key")
    ready: int
    running: int
    finished: int
    error: int


@router.post(
    "/activities",
    status_code=202,
    summary="Queue activities: all of them, or none",
    responses={429: {"description": "The queue of a kind is full. Try again after `Retry-After` seconds."}},
)
def queue_activities(
    service: TheService,
    caller: Caller,
    new: Annotated[list[intake.NewActivity], Body(max_length=intake.MAX_PER_REQUEST)],
    idempotency_key: Annotated[str | None, Header(max_length=200, pattern=r"^[^\x00]*$")] = None,
) -> Queued:
    key, kinds = caller.own_key(idempotency_key), service.last_good_folder().settings.activities
    try:
        ids = intake.add(service.database, kinds, new, time.time(), key)
    except intake.QueueFull as error:
        raise HTTPException(429, str(error), {"Retry-After": str(RETRY_AFTER_SEC)}) from None
    service.activities.wake.set()
    return Queued(ids=ids)


@router.get("/activities/counts", summary="How many activities have each status")
def count_activities(service: TheService, kind: Annotated[Name | None, Query()] = None) -> ActivityCounts:
    return ActivityCounts(**views.counts(service.database, kind))


@router.get("/activities/{activity_id}", summary="One activity", response_model=views.ActivityView)
def activity(service: TheService, activity_id: Annotated[int, Path(ge=0, le=LAST_ID)]) -> dict[str, Any]:
    return views.get_activity(service.database, activity_id)
