"""An order of runs that no clock decides, and the tokens that no longer sign anyone in."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("number", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE runs SET number = earlier.number "
        "FROM (SELECT id, row_number() OVER (ORDER BY queued_at, id) AS number FROM runs) AS earlier "
        "WHERE earlier.id = runs.id"
    )
    op.create_index("ix_runs_number", "runs", ["number"])
    op.drop_index("ix_runs_job", "runs")
    op.create_index("ix_runs_job", "runs", ["job", "number"])
    op.create_table("spent_tokens", sa.Column("id", sa.String(), primary_key=True))
