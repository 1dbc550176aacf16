"""Superseded runs, and whose turn it is."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("runs", sa.Column("outdated", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("repositories", sa.Column("served_at", sa.DateTime))
