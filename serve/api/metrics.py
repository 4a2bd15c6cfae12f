"""The endpoint for Prometheus. Every figure is read from the state database, so a restart loses none."""

import sqlalchemy as sa
from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from replen_actors.jobs.activities.views import counts_by_kind
from replen_actors.state.database import Database
from replen_actors.state.schema import queue, runs
from replen_actors.state.statuses import Status
from serve.state import TheService

router = APIRouter()
_IS_LAST_SUCCESS = runs.c.number.in_(
    sa.select(sa.func.max(runs.c.number)).where(runs.c.status == Status.FINISHED).group_by(runs.c.job)
)
_GAUGES: dict[str, tuple[str, sa.Select]] = {  # a query gives the labels, then the value
    "runs": (
        "Runs in the history",
        sa.select(runs.c.job, runs.c.status, sa.func.count()).group_by(runs.c.job, runs.c.status),
    ),
    "queue_depth": ("Queued runs that are not running", sa.select(sa.func.count()).where(~queue.c.leased)),
    "last_success_timestamp_seconds": (
        "When the job last finished",
        sa.select(runs.c.job, runs.c.ended_at).where(_IS_LAST_SUCCESS),
    ),
    "last_success_duration_seconds": (
        "How long the job's last finished run took",
        sa.select(runs.c.job, runs.c.ended_at - sa.func.coalesce(runs.c.started_at, runs.c.ended_at)).where(
            _IS_LAST_SUCCESS
        ),
    ),
}


def exposition(database: Database) -> bytes:
    registry = CollectorRegistry()
    with database.read() as connection:
        for name, (meaning, query) in _GAUGES.items():
            rows = connection.execute(query)
            # Prometheus keeps the label `job` for what it scrapes.
            names = ["job_name" if key == "job" else key for key in rows.keys()][:-1]  # noqa: SIM118
            gauge = Gauge(f"replen_{name}", meaning, names, registry=registry)
            for *labels, value in rows:
                (gauge.labels(*labels) if labels else gauge).set(value)
    activities = Gauge("replen_activities", "Activities", ["kind", "status"], registry=registry)
    for kind, counts in counts_by_kind(database).items():
        for status, count in counts.items():
            activities.labels(kind, status).set(count)
    return generate_latest(registry)


@router.get("/metrics", summary="Figures for Prometheus", response_class=PlainTextResponse)
def metrics(service: TheService) -> PlainTextResponse:
    return PlainTextResponse(exposition(service.database), media_type=CONTENT_TYPE_PLAIN_0_0_4)
