"""A run's progress as Ray metrics, which Prometheus sees with the prefix `ray_`."""

from functools import cache

from ray.util.metrics import Gauge

from replen_actors.state.records import LinkedJobReport

GAUGES = {
    "replen_items_done": "Items that the linked job has finished",
    "replen_items_total": "Items that the linked job has to do",
    "replen_attempts": "The linked job's attempt, from 1",
    "replen_heartbeat_age_seconds": "Time since the running linked job was last heard",
    "replen_rows_per_second": "Ledger rows that the linked job works through per second",
}


@cache
def _gauges() -> list[Gauge]:
    return [Gauge(name, description, ("job_name", "linked_job")) for name, description in GAUGES.items()]


def observe(job: str, linked_jobs: list[LinkedJobReport]) -> None:
    for linked in linked_jobs:
        rate = linked["rows_done"] / linked["seconds"] if linked["seconds"] else 0
        age = linked["heartbeat_age_sec"] or 0
        values = linked["items_done"], linked["items_total"], linked["attempts"], age, rate
        for gauge, value in zip(_gauges(), values, strict=True):
            gauge.set(value, {"job_name": job, "linked_job": linked["id"]})
