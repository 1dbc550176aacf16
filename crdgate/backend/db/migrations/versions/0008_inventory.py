"""The CRDs that each target runs."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    _create("crd_targets", "repository_id", "repositories", name=sa.Text, sha=sa.Text, fingerprint=sa.Text)
    texts = dict.fromkeys(("name", "certainty", "digest", "release", "served", "storage", "source"), sa.Text)
    _create(
        "target_crds", "target_id", "crd_targets", **texts, borrowed=sa.Boolean, objects=sa.JSON, outdated=sa.Integer
    )
    matrix = ["name", "certainty", "digest", "release", "served", "storage", "borrowed", "outdated", "target_id"]
    op.create_index("ix_target_crds_matrix", "target_crds", matrix)
    _create(
        "outdated_uses",
        "target_id",
        "crd_targets",
        kind=sa.Text,
        api_version=sa.Text,
        built_in=sa.Boolean,
        served=sa.Boolean,
        warning=sa.Text,
        objects=sa.Integer,
        examples=sa.JSON,
    )


def _create(table: str, key: str, parent: str, /, **columns: Any) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column(key, sa.Integer, nullable=False),
        *(sa.Column(name, kind, nullable=False) for name, kind in columns.items()),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.ForeignKeyConstraint([key], [f"{parent}.id"], name=f"fk_{table}_{key}", ondelete="CASCADE"),
    )
    op.create_index(f"ix_{table}_{key}", table, [key])
