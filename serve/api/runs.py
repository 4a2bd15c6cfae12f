"""The endpoints for runs."""

import time
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Response
from typing_extensions import TypedDict

from replen_actors.errors import InputError
from replen_actors.queue import manager
from replen_actors.queue.runs import get_run, list_runs
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.records import Run, is_over
from serve.security.oauth import Caller
from serve.state import TheService

router = APIRouter()
_NAME = r"^[\w.-]{1,64}$"
RunId = Annotated[str, Path(pattern=_NAME)]


class Runs(TypedDict):
    """A list of runs."""

    runs: list[Run]


@router.post("/jobs/{job}/runs", status_code=202, summary="Queue a run")
def start_run(
    service: TheService,
    caller: Caller,
    response: Response,
    job: str,
    options: RunOptions | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> Run:
    folder, options = service.folder(), options or RunOptions()
    configured = {url for each in folder.settings.jobs.values() if each.notify for url in each.notify.to}
    if not caller.is_operator and not configured.issuperset(options.notify):
        raise InputError("notify: only an address that a job in replen.toml notifies can be chosen.")
    key = caller.own_key(idempotency_key)
    run_id = manager.enqueue(service.database, folder, job, options, time.time(), None, key, caller.name or None)
    service.wake_dispatcher.set()
    response.headers["Location"] = f"/api/v1/runs/{run_id}"
    return get_run(service.database, run_id, time.time())


@router.get("/runs", summary="The latest runs, newest first")
def runs(
    service: TheService,
    job: Annotated[str | None, Query(pattern=_NAME)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Runs:
    return {"runs": list_runs(service.database, job, limit, time.time())}


@router.get("/runs/{run_id}", summary="One run; `latest` names the newest")
def run(
    service: TheService,
    run_id: RunId,
    wait: Annotated[float, Query(ge=0, le=30, description="Seconds to wait for the run to end")] = 0,
) -> Run:
    deadline = time.monotonic() + wait
    with service.run_ended:
        while True:
            found = get_run(service.database, None if run_id == "latest" else run_id, time.time())
            if is_over(found) or (left := deadline - time.monotonic()) <= 0:
                return found
            service.run_ended.wait(min(left, 1))  # runs of other processes end unannounced


@router.post("/runs/{run_id}/cancel", status_code=202, summary="Cancel a run")
def cancel_run(service: TheService, run_id: RunId) -> Run:
    manager.cancel(service.database, run_id, time.time())
    return get_run(service.database, run_id, time.time())
