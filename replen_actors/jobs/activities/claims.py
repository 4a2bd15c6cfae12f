"""An activity's life after it is queued: claimed, renewed, and ended or taken back."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from replen_actors.jobs.activities.schema import activities, requests, results, troubles
from replen_actors.jobs.activities.sql import Sql, transaction
from replen_actors.queue.manager import has_died
from replen_actors.settings.activities import Activity
from replen_actors.state.database import Database
from replen_actors.state.outcome import storable
from replen_actors.state.statuses import Status

logger = logging.getLogger(__name__)
LAST_ID = 2**63 - 1
FORGET_AT_ONCE = 2000
_MESSAGE_LENGTH = 4000
_DAY_SEC = 86_400
_READ_SEC = 60
"""However short `keep_days` is, a caller has this long to fetch a result."""

_FIRST_READY = (
    sa.select(activities.c.id)
    .where(sa.text("status = 'ready' AND kind = :kind AND id <= :last_id"))
    .order_by(activities.c.id)
    .limit(sa.literal_column("1"))
    .with_for_update(skip_locked=True)  # SQLAlchemy leaves this out for SQLite, which has one writer at a time
)
_CLAIMED: dict[str, Any] = {name: sa.bindparam(name) for name in ("status", "worker", "started_at", "expires_at")}
_PICK = (
    activities.update()
    .values(attempts=activities.c.attempts + 1, **_CLAIMED)
    .where(activities.c.id == _FIRST_READY.correlate(None).scalar_subquery())
    .returning(*activities.c["id", "attempts", "key", "payload", "worker"])
)
_CURRENT = "id = :id AND attempts = :attempts AND worker = :worker"
_REMOVE = sa.text(f"DELETE FROM activities WHERE {_CURRENT} RETURNING kind, queued_at, started_at")
_RENEW = sa.text(f"UPDATE activities SET expires_at = :expires_at, error = :error WHERE {_CURRENT}")
_UNCLAIMED = "status = 'ready', worker = NULL, started_at = NULL, expires_at = NULL, error = NULL"
_RELEASE = sa.text(f"UPDATE activities SET {_UNCLAIMED} WHERE {_CURRENT}")
_RELEASE_UNHEARD = sa.text(f"""
    UPDATE activities SET {_UNCLAIMED}, attempts = attempts - 1
    WHERE status = 'running' AND worker = :worker AND id <> :id""")
_RECORD = results.insert()
_NEXT_OF_KEY = sa.text("""
    UPDATE activities SET status = CASE status WHEN 'waiting' THEN 'ready' ELSE status END
    WHERE id = (SELECT id FROM activities WHERE key = :key ORDER BY id LIMIT 1)""")
_TALLY = sa.text("""
    INSERT INTO activity_tallies (kind, status, shard, number) VALUES (:kind, :status, :shard, :number)
    ON CONFLICT (kind, status, shard) DO UPDATE SET number = activity_tallies.number + excluded.number""")


@dataclass(frozen=True, slots=True)
class ActivityClaim:
    """A worker's right to one attempt at an activity. Once that is taken back, whatever it records is ignored."""

    id: int
    attempt: int
    key: str | None
    payload: str
    worker: str

    @classmethod
    def of(cls, row: sa.Row) -> "ActivityClaim":
        return cls(row.id, row.attempts, row.key, row.payload, row.worker)

    @property
    def identity(self) -> dict[str, Any]:
        """The values that match the activity's row for as long as this claim is the current one."""
        return {"id": self.id, "attempts": self.attempt, "worker": self.worker}


@dataclass(frozen=True, slots=True)
class Ending:
    """How an activity ended: with its handler's result as JSON, or with an error."""

    result: str | None = None
    error: str | None = None


def pick(
    sql: Sql, kind: str, worker: str, now: float, lease_sec: float, last_id: int = LAST_ID
) -> ActivityClaim | None:
    """Claim the oldest activity of the kind that is ready, if there is one."""
    claimed = {"status": Status.RUNNING, "worker": worker, "started_at": now, "expires_at": now + lease_sec}
    found = sql.run(_PICK, kind=kind, last_id=last_id, **claimed).fetchall()
    return ActivityClaim(*found[0]) if found else None


def end(sql: Sql, claims: Sequence[ActivityClaim], ending: Ending, now: float) -> int:
    """End the claims that are still current, and return how many were. All must be of one kind of activity."""
    sql.lock(claim.key for claim in claims)
    status = Status.FINISHED if ending.error is None else Status.ERROR
    error = ending.error and storable(ending.error[:_MESSAGE_LENGTH])
    number, kind, ended = 0, None, {"status": status, "result": ending.result, "error": error, "ended_at": now}
    for claim in claims:
        for kind, queued_at, started_at in sql.run(_REMOVE, **claim.identity).fetchall():
            what = {"id": claim.id, "kind": kind, "key": claim.key, "payload": claim.payload, "attempts": claim.attempt}
            sql.run(_RECORD, **what, **ended, queued_at=queued_at, started_at=started_at)
            if claim.key:
                sql.run(_NEXT_OF_KEY, key=claim.key)
            number += 1
    if number:
        sql.run(_TALLY, kind=kind, status=status, shard=sql.shard, number=number)
    return number


def release(sql: Sql, claim: ActivityClaim) -> None:
    """Make the activity ready again, for another attempt."""
    sql.run(_RELEASE, **claim.identity)


def release_unheard(sql: Sql, worker: str, held: ActivityClaim | None) -> None:
    """Undo a claim whose commit went through although the connection broke, as its handler never began."""
    sql.run(_RELEASE_UNHEARD, worker=worker, id=held.id if held else 0)


def renew(database: Database, claim: ActivityClaim, expires_at: float, error: str | None = None) -> bool:
    """Returns whether the claim is still the current one."""
    with transaction(database) as sql:
        return bool(sql.run(_RENEW, **claim.identity, expires_at=expires_at, error=error).rowcount)


def running(database: Database) -> Sequence[sa.Row]:
    """The activities that workers hold."""
    held = sa.select(activities).where(activities.c.status == Status.RUNNING, activities.c.expires_at.is_not(None))
    with database.read() as connection:
        return connection.execute(held).all()


def take_back(
    database: Database, kinds: Mapping[str, Activity], now: float, kill: Callable[[str], None] = lambda worker: None
) -> None:
    """Free the claims of workers that died or fell silent. A silent one is handed to `kill` first."""
    for row in running(database):
        if has_died(row.worker):
            why = "its worker died"
        elif now > row.expires_at:
            why = "its worker fell silent"
            kill(row.worker)
        else:
            continue
        logger.warning("Activity %d of %s, attempt %d: %s", row.id, row.kind, row.attempts, row.error or why)
        with transaction(database) as sql:
            if row.attempts < kinds.get(row.kind, Activity()).max_attempts:
                release(sql, ActivityClaim.of(row))
            else:
                error = f"Gave up after {row.attempts} attempt{'s' * (row.attempts > 1)}: {row.error or why}"
                end(sql, [ActivityClaim.of(row)], Ending(error=error), now)


def note_trouble(database: Database, kind: str, message: str | None) -> None:
    """Record why no activity of the kind can start, or with None that they can again."""
    with database.write() as connection:
        connection.execute(troubles.delete().where(troubles.c.kind == kind))
        if message:
            connection.execute(troubles.insert(), {"kind": kind, "message": storable(message[:_MESSAGE_LENGTH])})


def forget_old(database: Database, keep_days: float, now: float) -> bool:
    """Remove one batch of what is past `keep_days`, so that workers are not held up. Returns whether more is left."""
    cutoff = now - max(keep_days * _DAY_SEC, _READ_SEC)
    old = sa.select(results.c.id).where(results.c.ended_at < cutoff).order_by(results.c.ended_at).limit(FORGET_AT_ONCE)
    with transaction(database) as sql:
        sql.connection.execute(requests.delete().where(requests.c.queued_at < min(cutoff, now - _DAY_SEC)))
        removal = results.delete().where(results.c.id.in_(old)).returning(results.c.kind, results.c.status)
        gone = Counter(map(tuple, sql.connection.execute(removal)))
        for (kind, status), number in sorted(gone.items()):
            sql.run(_TALLY, kind=kind, status=status, shard=sql.shard, number=-number)
    return gone.total() == FORGET_AT_ONCE
