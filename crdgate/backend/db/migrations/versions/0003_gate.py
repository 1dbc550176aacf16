"""The Argo CD gate."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "gate_questions",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("application", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("repositories", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_gate_questions"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_gate_questions_run_id", ondelete="CASCADE"),
        sa.Index("ix_gate_questions_digest", "digest"),
        sa.Index("ix_gate_questions_application", "application"),
    )
    op.create_table(
        "gate_overrides",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("application", sa.Text, nullable=False),
        sa.Column("revisions", sa.JSON, nullable=False),
        sa.Column("overridden_by", sa.Text, nullable=False),
        sa.Column("token", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_gate_overrides"),
        sa.UniqueConstraint("digest", name="uq_gate_overrides_digest"),
    )
    op.create_table(
        "gate_decisions",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer),
        sa.Column("override_id", sa.Integer),
        sa.Column("application", sa.Text, nullable=False),
        sa.Column("revisions", sa.JSON, nullable=False),
        sa.Column("decision", sa.Text, nullable=False),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_gate_decisions"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_gate_decisions_run_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["override_id"], ["gate_overrides.id"], name="fk_gate_decisions_override_id"),
        sa.Index("ix_gate_decisions_run_id", "run_id"),
    )
