"""Activities as users see them."""

import json
from collections.abc import Container, Mapping
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from replen_actors.errors import NotFound
from replen_actors.jobs.activities.schema import UNFINISHED, activities, results, tallies, troubles
from replen_actors.state.database import Database
from replen_actors.state.statuses import Status

STATUSES = (*UNFINISHED, Status.FINISHED, Status.ERROR)


class ActivityView(BaseModel):
    """An activity as the API returns it."""

    id: int
    kind: str
    key: str | None
    status: Literal["waiting", "ready", "running", "finished", "error"]
    payload: Any
    result: Any = Field(description="What the handler returned")
    error: str | None = Field(description="Why it failed, or why it cannot start")
    attempts: int
    queued_at: float = Field(description="Seconds since 1970, like the other times")
    started_at: float | None
    ended_at: float | None


def _view(row: Mapping[Any, Any]) -> dict[str, Any]:
    shown = {name: row.get(name) for name in ActivityView.model_fields}
    return shown | {name: json.loads(shown[name] or "null") for name in ("payload", "result")}


def get_activity(database: Database, activity_id: int) -> dict[str, Any]:
    with database.read() as connection:
        for table in (activities, results):  # a row moves in this order, so one that moves meanwhile is still found
            if row := connection.execute(sa.select(table).where(table.c.id == activity_id)).mappings().first():
                if row["status"] not in (Status.WAITING, Status.READY):
                    return _view(row)
                trouble = sa.select(troubles.c.message).where(troubles.c.kind == row["kind"])
                return _view(row) | {"error": connection.scalar(trouble)}
    raise NotFound(f"There is no activity {activity_id}, or it is past keep_days.")


def counts_by_kind(database: Database) -> dict[str, dict[str, int]]:
    unfinished = sa.select(activities.c.status, activities.c.kind, sa.func.count())
    ended = sa.select(tallies.c.status, tallies.c.kind, sa.func.sum(tallies.c.number))
    both = sa.union_all(
        unfinished.group_by(activities.c.status, activities.c.kind), ended.group_by(tallies.c.status, tallies.c.kind)
    )
    found: dict[str, dict[str, int]] = {}
    with database.read() as connection:
        for status, kind, number in connection.execute(both):
            if number:
                found.setdefault(kind, dict.fromkeys(STATUSES, 0))[status] = int(number)
    return dict(sorted(found.items()))


def counts(database: Database, kind: str | None = None) -> dict[str, int]:
    """The number of activities in each status, including statuses that have none."""
    chosen = [numbers for name, numbers in counts_by_kind(database).items() if kind in (None, name)]
    return {status: sum(numbers[status] for numbers in chosen) for status in STATUSES}


def failed(database: Database, limit: int) -> list[dict[str, Any]]:
    """The latest activities that ended in an error, newest first."""
    # A literal, because a partial index is not used for a parameter.
    query = sa.select(results).where(sa.text("status = 'error'")).order_by(results.c.ended_at.desc()).limit(limit)
    with database.read() as connection:
        return [_view(row) for row in connection.execute(query).mappings()]


def held_up(database: Database) -> dict[str, str]:
    """By kind, why its handler cannot be called."""
    with database.read() as connection:
        return {row.kind: row.message for row in connection.execute(sa.select(troubles))}


def undefined(counts: Mapping[str, Mapping[str, int]], defined: Container[str]) -> dict[str, str]:
    """Why activities wait, for each kind that is no longer in the settings. `counts` are by kind."""
    why = "It is no longer defined in replen.toml. Its activities, and later ones of their keys, wait until it is."
    return {kind: why for kind, numbers in counts.items() if kind not in defined and numbers[Status.READY]}


def ready(database: Database, at_most: Mapping[str, int]) -> dict[str, int]:
    """By kind, how many could start now, counted no further than `at_most`."""
    query = sa.text(
        "SELECT count(*) FROM (SELECT 1 FROM activities WHERE status = 'ready' AND kind = :kind LIMIT :most) AS found"
    )
    with database.read() as connection:
        return {kind: connection.scalar(query, {"kind": kind, "most": most}) for kind, most in at_most.items()}
