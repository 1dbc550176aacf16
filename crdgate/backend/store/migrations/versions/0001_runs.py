"""Repositories, deliveries, runs, heads, the outbox and access."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "repositories",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("forge", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("default_branch", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_repositories"),
        sa.UniqueConstraint("forge", "name", name="uq_repositories_forge_name"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("forge", sa.Text, nullable=False),
        sa.Column("external_id", sa.Text, nullable=False),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("ignored", sa.Text),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sa.UniqueConstraint("forge", "external_id", name="uq_deliveries_forge_external_id"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("delivery_id", sa.Integer),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("ref", sa.Text, nullable=False),
        sa.Column("sha", sa.Text, nullable=False),
        sa.Column("destination", sa.Text),
        sa.Column("number", sa.Integer),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("mode", sa.Text),
        sa.Column("base_sha", sa.Text),
        sa.Column("stored_sha", sa.Text),
        sa.Column("merged", sa.Boolean, nullable=False),
        sa.Column("landed", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("summary", sa.JSON),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("outage_since", sa.DateTime),
        sa.Column("lease", sa.Text),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("started_at", sa.DateTime),
        sa.Column("finished_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.ForeignKeyConstraint(["repository_id"], ["repositories.id"], name="fk_runs_repository_id"),
        sa.ForeignKeyConstraint(["delivery_id"], ["deliveries.id"], name="fk_runs_delivery_id", ondelete="SET NULL"),
        sa.Index("ix_runs_delivery_id", "delivery_id"),
        sa.Index("ix_runs_state_id", "state", "id"),
        sa.Index("ix_runs_repository_id_id", "repository_id", "id"),
        sa.Index("ix_runs_repository_id_sha", "repository_id", "sha"),
        sa.Index("ix_runs_repository_id_state", "repository_id", "state"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "heads",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("ref", sa.Text, nullable=False),
        sa.Column("sha", sa.Text, nullable=False),
        sa.Column("open", sa.Boolean, nullable=False),
        sa.Column("run_id", sa.Integer),
        sa.Column("moved_at", sa.DateTime, nullable=False),
        sa.Column("event_at", sa.DateTime),
        sa.Column("due_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_heads"),
        sa.UniqueConstraint("repository_id", "ref", name="uq_heads_repository_id_ref"),
        sa.ForeignKeyConstraint(["repository_id"], ["repositories.id"], name="fk_heads_repository_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_heads_run_id"),
        sa.Index("ix_heads_repository_id_sha", "repository_id", "sha"),
        sa.Index("ix_heads_due_at", "due_at"),
    )
    op.create_table(
        "acceptances",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("sha", sa.Text, nullable=False),
        sa.Column("accepted_by", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_acceptances"),
        sa.UniqueConstraint("repository_id", "sha", name="uq_acceptances_repository_id_sha"),
        sa.ForeignKeyConstraint(["repository_id"], ["repositories.id"], name="fk_acceptances_repository_id"),
    )
    op.create_table(
        "reports",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_reports"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_reports_run_id", ondelete="CASCADE"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("repository_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("last_error", sa.Text),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_outbox"),
        sa.ForeignKeyConstraint(["repository_id"], ["repositories.id"], name="fk_outbox_repository_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_outbox_run_id", ondelete="CASCADE"),
        sa.Index("ix_outbox_run_id", "run_id"),
        sa.Index("ix_outbox_state_id", "state", "id"),
        sa.Index("ix_outbox_repository_id_subject_id", "repository_id", "subject", "id"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("scopes", sa.JSON, nullable=False),
        sa.Column("repositories", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("name", name="uq_tokens_name"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_table(
        "keys",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_keys"),
    )
