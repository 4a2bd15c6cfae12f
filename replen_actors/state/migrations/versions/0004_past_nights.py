"""Publications that are kept without becoming the current one."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("publications", sa.Column("is_current", sa.Boolean(), nullable=False, server_default=sa.true()))
