"""Polling and comments."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "pulls",
        sa.Column("head_id", sa.Integer, nullable=False),
        sa.Column("source_repository", sa.Text),
        sa.Column("source_ref", sa.Text),
        sa.Column("commented_run", sa.Integer),
        sa.PrimaryKeyConstraint("head_id", name="pk_pulls"),
        sa.ForeignKeyConstraint(["head_id"], ["heads.id"], name="fk_pulls_head_id", ondelete="CASCADE"),
    )
    op.create_table(
        "polls",
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("dormant", sa.JSON),
        sa.PrimaryKeyConstraint("repository_id", name="pk_polls"),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["repositories.id"], name="fk_polls_repository_id", ondelete="CASCADE"
        ),
    )
