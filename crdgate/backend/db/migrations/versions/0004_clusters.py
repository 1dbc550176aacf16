"""Clusters across repositories."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "member_runs",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("crds", sa.Text),
        sa.Column("read", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_member_runs"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_member_runs_run_id", ondelete="CASCADE"),
    )
