"""The tables of activities. Unfinished ones have their own table, so that a long history does not slow claiming."""

import sqlalchemy as sa

from replen_actors.state.schema import metadata
from replen_actors.state.statuses import Status

UNFINISHED = (Status.WAITING, Status.READY, Status.RUNNING)
"""An activity is `waiting` while an earlier, unfinished one has the same key."""
_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_KEYED, _FAILED = sa.text("key IS NOT NULL"), sa.text("status = 'error'")


def _shared_columns() -> list[sa.Column]:
    """What an activity takes with it from `activities` to `activity_results` when it ends."""
    return [
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("key", sa.String),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
    ]


activities = sa.Table(
    "activities",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    *_shared_columns(),
    sa.Column("worker", sa.String),  # the process that claimed it; for a recalculation, the run
    sa.Column("expires_at", sa.Double),
    sa.Column(Status.ERROR, sa.Text),  # why its worker is about to end itself
    sa.Index("ix_activities_turn", "status", "kind", "id"),
    sa.Index("ix_activities_key", "key", "id", sqlite_where=_KEYED, postgresql_where=_KEYED),
    sqlite_autoincrement=True,
)

results = sa.Table(
    "activity_results",
    metadata,
    sa.Column("id", _ID, primary_key=True, autoincrement=False),
    *_shared_columns(),
    sa.Column("ended_at", sa.Double, nullable=False, index=True),
    sa.Column("result", sa.Text),
    sa.Column(Status.ERROR, sa.Text),
    sa.Index("ix_activity_results_failed", "status", "ended_at", sqlite_where=_FAILED, postgresql_where=_FAILED),
)

tallies = sa.Table(
    "activity_tallies",
    metadata,
    sa.Column("kind", sa.String, primary_key=True),
    sa.Column("status", sa.String, primary_key=True),
    sa.Column("shard", sa.Integer, primary_key=True),  # so that workers do not queue for one row
    sa.Column("number", sa.BigInteger, nullable=False),
)

requests = sa.Table(
    "activity_requests",
    metadata,
    sa.Column("idempotency_key", sa.String, primary_key=True),
    sa.Column("digest", sa.String, nullable=False),
    sa.Column("ids", sa.JSON, nullable=False),
    sa.Column("queued_at", sa.Double, nullable=False, index=True),
)

troubles = sa.Table(
    "activity_troubles",
    metadata,
    sa.Column("kind", sa.String, primary_key=True),
    sa.Column("message", sa.Text, nullable=False),  # why no activity of the kind can start
)
