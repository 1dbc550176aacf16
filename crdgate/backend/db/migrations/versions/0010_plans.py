"""Upgrade plans."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _of_a_task(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["task_id"], ["plan_tasks.id"], name=f"fk_{table}_task_id", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "plans",
        *_required(sa.Integer, "id"),
        *_required(sa.Text, "title", "source", "created_by"),
        *_required(sa.JSON, "wanted", "kinds"),
        *_required(sa.DateTime, "created_at"),
        sa.Column("source_repository_id", sa.Integer),
        sa.Column("error", sa.Text),
        sa.Column("crds", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_plans"),
        sa.ForeignKeyConstraint(["source_repository_id"], ["repositories.id"], name="fk_plans_source_repository_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "plan_tasks",
        *_required(sa.Integer, "id", "plan_id", "attempts", "objects", "broken", "mended", "patched_files"),
        *_required(sa.Text, "state", "reason"),
        *_optional(sa.Text, "lease", "sha"),
        *_optional(sa.DateTime, "outage_since", "due_at"),
        sa.Column("repository_id", sa.Integer),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("patch", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_plan_tasks"),
        sa.ForeignKeyConstraint(["plan_id"], ["plans.id"], name="fk_plan_tasks_plan_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["repository_id"], ["repositories.id"], name="fk_plan_tasks_repository_id"),
        sa.Index("ix_plan_tasks_state_id", "state", "id"),
        sa.Index("ix_plan_tasks_plan_id_repository_id", "plan_id", "repository_id"),
    )
    op.create_table(
        "plan_targets",
        *_required(sa.Integer, "id", "task_id", "objects", "before", "during", "after"),
        sa.Column("name", sa.Text),
        sa.Column("unknown", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_plan_targets"),
        _of_a_task("plan_targets"),
        sa.Index("ix_plan_targets_task_id", "task_id"),
    )
    op.create_table(
        "plan_findings",
        *_required(sa.Integer, "id", "task_id"),
        *_required(sa.Text, "change", "kind", "field", "message", "help"),
        *_optional(sa.Text, "target", "namespace", "name", "file"),
        sa.Column("line", sa.Integer),
        sa.Column("fixed", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_plan_findings"),
        _of_a_task("plan_findings"),
        sa.Index("ix_plan_findings_task_id_change", "task_id", "change"),
    )
    op.create_table(
        "plan_changes",
        *_required(sa.Integer, "task_id", "objects"),
        *_required(sa.Text, "change", "rule", "kind", "field"),
        *_optional(sa.Text, "moved_to", "consequence", "step"),
        sa.PrimaryKeyConstraint("task_id", "change", name="pk_plan_changes"),
        _of_a_task("plan_changes"),
    )
