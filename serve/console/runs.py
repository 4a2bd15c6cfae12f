"""The pages of runs: the latest, a form to start one, and each one's progress."""

import hashlib
import secrets
import time
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response

from replen_actors.errors import InputError
from replen_actors.queue import accepting, manager
from replen_actors.queue.runs import get_run, list_runs, timeline, unfinished_runs
from replen_actors.settings.base import validate
from replen_actors.settings.jobs import RunOptions
from replen_actors.state.records import is_over
from serve.api.runs import RunId
from serve.console.pages import render, see
from serve.security.oauth import Caller
from serve.state import Service, TheService

LATEST = 15
router = APIRouter()
Text = Annotated[str, Form()]


def _runs_page(request: Request, service: Service, status_code: int = 200, **form: str) -> Response:
    now = time.time()
    return render(
        request,
        "runs.html",
        status_code,
        unfinished=unfinished_runs(service.database, LATEST, now),
        ended=[run for run in list_runs(service.database, None, 2 * LATEST, now) if is_over(run)][:LATEST],
        jobs=service.job_names(),
        form={"job": "nightly", "work_date": "", "items": "", "error": "", "key": secrets.token_hex(8)} | form,
        dashboard_url=service.config.dashboard_url,
    )


@router.get("")
@router.get("/")
@router.get("/runs")
def runs(request: Request, service: TheService) -> Response:
    return _runs_page(request, service)


@router.post("/runs")
def start(
    request: Request, service: TheService, caller: Caller, job: Text, key: Text, work_date: Text = "", items: Text = ""
) -> Response:
    # The same form sent twice is one run.
    once = hashlib.sha256(repr((caller.name, key, job, work_date, items)).encode()).hexdigest()
    try:
        options = validate(RunOptions, {"work_date": work_date or None, "items": items.strip()}, "The run")
        user = caller.name or None
        run_id = manager.enqueue(service.database, service.folder(), job, options, time.time(), None, once, user)
    except InputError as error:
        return _runs_page(request, service, 400, job=job, work_date=work_date, items=items, error=str(error))
    service.wake_dispatcher.set()
    return see(f"/runs/{run_id}")


@router.get("/runs/{run_id}")
def run(request: Request, service: TheService, run_id: RunId) -> Response:
    found = get_run(service.database, run_id, time.time())
    lanes = timeline(service.database, run_id)
    spans = [span for lane in lanes.values() for span in lane]
    first, last = min((span.start for span in spans), default=0), max((span.end for span in spans), default=0)
    chart: dict[str, Any] = {"lanes": lanes, "start": first, "seconds": max(last - first, 0.001)}
    return render(
        request,
        "run.html",
        run=found,
        is_over=is_over(found),
        can_accept=found["job"] in service.job_names() and accepting.can_accept(service.database, run_id),
        chart=chart,
        dashboard_url=service.config.dashboard_url,
    )


@router.post("/runs/{run_id}/accept")
def accept(service: TheService, caller: Caller, run_id: RunId) -> Response:
    again = accepting.accept(service.database, service.folder(), run_id, time.time(), caller.name or None)
    service.wake_dispatcher.set()
    return see(f"/runs/{again}")


@router.post("/runs/{run_id}/cancel")
def cancel(service: TheService, run_id: RunId) -> Response:
    manager.cancel(service.database, run_id, time.time())
    return see(f"/runs/{run_id}")
