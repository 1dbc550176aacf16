"""Where each repository and target stands."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_index("ix_runs_repository_id_kind_id", "runs", ["repository_id", "kind", "id"])
    op.create_table(
        "standings",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer),
        sa.Column("ref", sa.Text, nullable=False),
        sa.Column("failing_since", sa.DateTime),
        sa.PrimaryKeyConstraint("repository_id", name="pk_standings"),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_standings_repository_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_standings_run_id", ondelete="SET NULL"),
        sa.Index("ix_standings_run_id", "run_id"),
    )
    op.create_table(
        "target_standings",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("new_errors", sa.Integer, nullable=False),
        sa.Column("inherited_errors", sa.Integer, nullable=False),
        sa.Column("warnings", sa.Integer, nullable=False),
        sa.Column("checked", sa.Integer, nullable=False),
        sa.Column("objects", sa.Integer, nullable=False),
        sa.Column("first_error", sa.Text),
        sa.Column("failing_since", sa.DateTime),
        sa.Column("trend", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("repository_id", "name", name="pk_target_standings"),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_target_standings_repository_id", ondelete="CASCADE"
        ),
    )
