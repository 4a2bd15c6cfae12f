"""Schedules and notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("job", sa.String(), primary_key=True),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("anchor", sa.Double(), nullable=False),
        sa.Column("next_at", sa.Double()),
        sa.Column("runs_queued", sa.Integer(), nullable=False),
        sa.Column("last_run_id", sa.String()),
        sa.Column("overrun_id", sa.String()),
    )
    op.create_table(
        "notifications",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("event", sa.String(), nullable=False),
        sa.Column("source", sa.String()),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("addresses", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), index=True),
        sa.Column("error", sa.Text()),
        sqlite_autoincrement=True,
    )
