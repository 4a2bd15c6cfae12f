"""The built-in activity, `recalculate`. All that are waiting become one run, and one such run is queued at a time."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from replen_actors.base.filters import MAX_LENGTH, parse_filter
from replen_actors.errors import InputError
from replen_actors.jobs.activities import claims
from replen_actors.jobs.activities.claims import ActivityClaim, Ending
from replen_actors.jobs.activities.schema import activities
from replen_actors.jobs.activities.sql import transaction
from replen_actors.queue import manager
from replen_actors.settings.activities import RECALCULATE
from replen_actors.settings.folder import Folder
from replen_actors.settings.jobs import CalculateJob, RunOptions
from replen_actors.state.database import Database
from replen_actors.state.schema import runs
from replen_actors.state.statuses import INPUT_CAUSES, Cause, Status

_MERGE_AT_MOST = 10_000
_OURS = activities.c.kind == RECALCULATE
_RUNNING = sa.select(activities).where(activities.c.status == Status.RUNNING, _OURS).order_by(activities.c.id)
_OPEN = sa.select(activities.c.worker).where(activities.c.status == Status.RUNNING, _OURS).limit(1)
_other = activities.alias()
_BEHIND_ANOTHER_KIND = sa.exists().where(
    _other.c.key == activities.c.key, _other.c.id < activities.c.id, _other.c.kind != RECALCULATE
)
_DUE = (
    sa.select(activities.c.id, activities.c.payload)
    .where(activities.c.status.in_((Status.WAITING, Status.READY)), _OURS, ~_BEHIND_ANOTHER_KIND)
    .order_by(activities.c.id)
    .limit(_MERGE_AT_MOST)
)


def items_of(payload: Any) -> str:
    """The payload's filter, which is tried out here so that it cannot fail the run that it shares with others."""
    import pyarrow as pa

    items = payload.get("items") if isinstance(payload, dict) and len(payload) == 1 else None
    if not isinstance(items, str) or not items.strip() or "\0" in items:
        raise InputError('recalculate takes just {"items": FILTER}, as in {"items": "1000..1999|2500"}.')
    parse_filter(items).mask(pa.array([""]))
    return items


def is_settled(database: Database, max_attempts: int, now: float) -> bool:
    """Give the activities of a run that has ended its outcome. Returns False while the run is going."""
    with database.read() as connection:
        if (run_id := connection.scalar(_OPEN)) is None:
            return True
        run = connection.execute(sa.select(*runs.c["status", "error", "cause", "ended_at"]).where(runs.c.id == run_id))
        status, error, cause, ended_at = run.first() or (
            Status.ERROR,
            "Its run is past keep_days.",
            Cause.INTERRUPTED,
            now,
        )
    if ended_at is None:
        return False
    with transaction(database) as sql:
        held = [ActivityClaim.of(row) for row in sql.connection.execute(_RUNNING.where(activities.c.worker == run_id))]
        may_retry = status in (Status.ERROR, Status.TIMED_OUT) and cause not in INPUT_CAUSES
        failure = None if status == Status.FINISHED else f"Run {run_id}: {error or status}"
        over = [claim for claim in held if not may_retry or claim.attempt >= max_attempts]
        claims.end(sql, over, Ending(json.dumps({"run_id": run_id}), failure), now)
        for claim in held if may_retry else ():
            claims.release(sql, claim)
    return True


def start(database: Database, folder: Folder, now: float) -> str | None:
    """Queue a run for the waiting activities, and return its id."""
    with database.write() as connection:
        if connection.scalar(_OPEN) or not (due := connection.execute(_DUE).all()):
            return None
        ids, items = _merge(due)
        run_id = manager.add(connection, _with_job(folder), RECALCULATE, RunOptions(items=items), now)
        claimed = {"status": Status.RUNNING, "worker": run_id, "started_at": now, "attempts": activities.c.attempts + 1}
        connection.execute(activities.update().where(activities.c.id.in_(ids)).values(claimed))
        return run_id


def _merge(due: Sequence[sa.Row]) -> tuple[list[int], str]:
    """The ids of as many activities as fit in one filter, and that filter. `|` binds least, so it needs no brackets."""
    ids, length = [], -1
    filters: dict[str, None] = {}
    for row in due:
        if (items := json.loads(row.payload)["items"]) not in filters:
            if (length := length + 1 + len(items)) > MAX_LENGTH:
                break
            filters[items] = None
        ids.append(row.id)
    return ids, "|".join(filters)


def _with_job(folder: Folder) -> Folder:
    """The folder with a copy of `nightly` as job `recalculate`, which shares no schedule, history or chunks."""
    nightly, jobs = folder.settings.job("nightly"), folder.written.get("jobs", {})
    written = jobs.get("nightly", {}) if isinstance(nightly, CalculateJob) else {}
    job = nightly.model_copy(update={"schedule": None, "notify": None}) if written else CalculateJob()
    written = {key: value for key, value in written.items() if key not in ("schedule", "notify")}
    settings = folder.settings.model_copy(update={"jobs": folder.settings.jobs | {RECALCULATE: job}})
    return replace(folder, written=folder.written | {"jobs": jobs | {RECALCULATE: written}}, settings=settings)
