"""Queues activities. A request is queued whole or not at all."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from replen_actors.errors import InputError, ReplenError, did_you_mean
from replen_actors.jobs.activities.recalculate import items_of
from replen_actors.jobs.activities.schema import UNFINISHED, activities, requests
from replen_actors.jobs.activities.sql import Sql, transaction
from replen_actors.settings.activities import RECALCULATE, Activity
from replen_actors.settings.base import Name, Section
from replen_actors.state.database import Database
from replen_actors.state.statuses import Status

MAX_PER_REQUEST = 10_000
MAX_DEPTH = 100


class QueueFull(ReplenError):
    """The request would take a kind of activity past its `max_queued`. It can be sent again later."""


class NewActivity(Section):
    """One activity in a request."""

    kind: Name = Field(description="`recalculate`, or a name under `[activities]` in replen.toml")
    key: Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")] | None = Field(
        default=None, description="Activities with the same key run one at a time, in order"
    )
    payload: Any = Field(default=None, description='What the handler gets. For `recalculate`: `{"items": FILTER}`')


def as_json(value: Any) -> str:
    """The value as JSON that both databases store and every JSON reader accepts. Raises ValueError if there is none."""
    try:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"))
        if "\\ud" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("it holds text that is not valid Unicode") from None
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if text.count("[") + text.count("{") > MAX_DEPTH and _nests_deeper(value, MAX_DEPTH):
        raise ValueError(f"it nests more than {MAX_DEPTH} deep")
    return text


def _nests_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_nests_deeper(part, depth - 1) for part in parts)


def _checked(kinds: Mapping[str, Activity], index: int, new: NewActivity) -> dict[str, Any]:
    if new.kind not in kinds:
        raise InputError(f"{index}.kind: there is no activity '{new.kind}'. {did_you_mean(new.kind, kinds)}")
    try:
        payload = as_json(new.payload)
    except ValueError as error:
        raise InputError(f"{index}.payload: {error}") from None
    if new.kind == RECALCULATE:
        try:
            items_of(new.payload)
        except InputError as error:
            raise InputError(f"{index}.payload.items: {error}") from None
    return {"kind": new.kind, "key": new.key, "payload": payload}


def add(
    database: Database,
    kinds: Mapping[str, Activity],
    new: Sequence[NewActivity],
    now: float,
    idempotency_key: str | None = None,
) -> list[int]:
    """Queue the activities, and return their ids in order once they are on disk."""
    rows = [_checked(kinds, index, each) for index, each in enumerate(new)]
    if not rows:
        return []
    digest = idempotency_key and hashlib.sha256(repr(rows).encode()).hexdigest()
    keys = {each.key for each in new if each.key}
    with transaction(database) as sql:
        # Ids are drawn under the keys' locks, so within a key a lower id never commits later.
        sql.lock([*keys, idempotency_key])
        earlier = sa.select(requests).where(requests.c.idempotency_key == idempotency_key)
        if idempotency_key and (same := sql.connection.execute(earlier).first()):
            if same.digest != digest:
                raise InputError("That Idempotency-Key was used for a different request.")
            return list(same.ids)
        for kind, number in Counter(each.kind for each in new).items():
            _require_room(sql, kind, number, kinds[kind].max_queued)
        in_use = sa.select(activities.c.key).where(activities.c.key.in_(keys)).distinct()
        taken = set(sql.connection.scalars(in_use)) if keys else set()
        for row in rows:
            row |= {"status": Status.WAITING if row["key"] and row["key"] in taken else Status.READY}
            row |= {"attempts": 0, "queued_at": now}
            taken.add(row["key"])
        ids = sorted(sql.connection.scalars(activities.insert().returning(activities.c.id), rows))
        if idempotency_key:
            request = {"idempotency_key": idempotency_key, "digest": digest, "ids": ids, "queued_at": now}
            sql.connection.execute(requests.insert(), request)
        return ids


def _require_room(sql: Sql, kind: str, number: int, limit: int) -> None:
    if number > limit:
        raise InputError(f"The list has {number:,} of {kind}, whose max_queued is {limit:,}. Send fewer at a time.")
    queued = sa.select(sa.func.count()).where(activities.c.status.in_(UNFINISHED), activities.c.kind == kind)
    if sql.connection.execute(queued).scalar_one() + number > limit:
        raise QueueFull(f"The queue of {kind} is full (max_queued is {limit:,}), so nothing was queued. Try again.")
