"""Activities."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"
_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_KEYED, _FAILED = sa.text("key IS NOT NULL"), sa.text("status = 'error'")


def upgrade() -> None:
    op.create_table(
        "activities",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("key", sa.String),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("worker", sa.String),
        sa.Column("expires_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Index("ix_activities_turn", "status", "kind", "id"),
        sa.Index("ix_activities_key", "key", "id", sqlite_where=_KEYED, postgresql_where=_KEYED),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "activity_results",
        sa.Column("id", _ID, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("key", sa.String),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("ended_at", sa.Double, nullable=False, index=True),
        sa.Column("result", sa.Text),
        sa.Column("error", sa.Text),
        sa.Index("ix_activity_results_failed", "status", "ended_at", sqlite_where=_FAILED, postgresql_where=_FAILED),
    )
    op.create_table(
        "activity_tallies",
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("status", sa.String, primary_key=True),
        sa.Column("shard", sa.Integer, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "activity_requests",
        sa.Column("idempotency_key", sa.String, primary_key=True),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("ids", sa.JSON, nullable=False),
        sa.Column("queued_at", sa.Double, nullable=False, index=True),
    )
    op.create_table(
        "activity_troubles",
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("message", sa.Text, nullable=False),
    )
