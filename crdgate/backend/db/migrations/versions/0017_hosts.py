"""The hosts that a repository's default branch downloads from."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("repositories", sa.Column("hosts", sa.JSON))
