"""The pages of the queue, schedules, activities and history."""

import json
import time
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response

from replen_actors.jobs.activities import views
from replen_actors.queue import entries, manager
from replen_actors.queue.runs import list_runs, statistics
from replen_actors.queue.schedules import upcoming
from replen_actors.settings.activities import RECALCULATE
from replen_actors.settings.jobs import Priority
from replen_actors.settings.notify import Ending
from replen_actors.state.statuses import Status
from serve.api.queue import EntryId
from serve.api.runs import RunId
from serve.console import formats
from serve.console.pages import BLANK_IS_NONE, render, see
from serve.security.oauth import Caller
from serve.state import Service, TheService

ROWS, STATISTICS_OF = 50, 2000
router = APIRouter()


@router.get("/queue")
def queue_page(request: Request, service: TheService, page: Annotated[int, Query(ge=1, le=10**6)] = 1) -> Response:
    listed = entries.list_entries(service.database)
    shown, paging = listed[(page - 1) * ROWS : page * ROWS], (page, ROWS, len(listed))
    return render(request, "queue.html", entries=shown, paging=paging, priorities=get_args(Priority), now=time.time())


def _own_entry(service: TheService, caller: Caller, entry: EntryId) -> str:
    if not caller.is_operator and entries.get_entry(service.database, entry)["user"] != caller.name:
        raise HTTPException(403, f"Only its own user or the operator may change the entry {entry}.")
    return entry


OwnEntry = Annotated[str, Depends(_own_entry)]


def _changed(service: Service) -> Response:
    service.wake_dispatcher.set()
    return see("/queue")


@router.post("/queue/{entry}/hold")
def hold(service: TheService, entry_id: OwnEntry) -> Response:
    manager.set_hold(service.database, entry_id, True)
    return _changed(service)


@router.post("/queue/{entry}/release")
def release(service: TheService, entry_id: OwnEntry) -> Response:
    entries.release(service.database, entry_id)
    return _changed(service)


@router.post("/queue/{entry}/priority")
def set_priority(service: TheService, entry_id: OwnEntry, priority: Annotated[Priority, Form()]) -> Response:
    manager.set_priority(service.database, entry_id, priority)
    return _changed(service)


@router.post("/queue/{run_id}/cancel")
def cancel(service: TheService, run_id: RunId) -> Response:
    manager.cancel(service.database, run_id, time.time())
    return _changed(service)


@router.get("/schedules")
def schedules(request: Request, service: TheService) -> Response:
    found = upcoming(service.database, service.last_good_folder(), time.time())
    return render(request, "schedules.html", schedules=found)


@router.get("/activities")
def activities(request: Request, service: TheService) -> Response:
    failed, counts = views.failed(service.database, ROWS), views.counts_by_kind(service.database)
    undefined = views.undefined(counts, service.last_good_folder().settings.activities)
    held_up = views.held_up(service.database) | undefined
    failed = [each | {"payload": json.dumps(each["payload"], ensure_ascii=False)} for each in failed]
    return render(request, "activities.html", counts=counts, statuses=views.STATUSES, held_up=held_up, failed=failed)


@router.get("/history")
def history(
    request: Request,
    service: TheService,
    job: str = "",
    status: Annotated[Ending | None, BLANK_IS_NONE] = None,
    before: str = "",
) -> Response:
    runs = list_runs(service.database, job, ROWS + 1, time.time(), Status(status) if status else None, before)
    return render(
        request,
        "history.html",
        runs=runs[:ROWS],
        older=runs[ROWS - 1]["run_id"] if runs[ROWS:] else None,
        statistics=statistics(service.database, job, STATISTICS_OF),
        statistics_of=STATISTICS_OF,
        jobs=sorted({*service.job_names(), RECALCULATE, job} - {""}),
        endings={ending: formats.words(ending) for ending in get_args(Ending)},
        job=job,
        status=status,
        before=before,
    )
