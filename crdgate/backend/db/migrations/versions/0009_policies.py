"""Rules and exemptions in force."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    _create(
        "policy_checks",
        (),
        sa.Column("run_id", sa.Integer),
        *_columns(sa.Text, "sha digest"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_policy_checks_run_id", ondelete="SET NULL"),
    )
    op.create_index("ix_policy_checks_run_id", "policy_checks", ["run_id"])
    _create(
        "rule_counts",
        ("rule",),
        *_columns(sa.Text, "rule variant origin severity summary"),
        *_columns(sa.Integer, "errors inherited warnings exempted off would_fail would_fail_new kept"),
        *_columns(sa.Text, "reasons digest"),
    )
    op.create_index("ix_rule_counts_rule", "rule_counts", ["rule"])
    _create("rule_details", ("rule",), *_columns(sa.Text, "rule"), *_columns(sa.JSON, "explanation hits"))
    _create(
        "exemptions",
        ("position",),
        *_columns(sa.Integer, "position matches"),
        *_columns(sa.Text, "rule reason"),
        *_columns(sa.Text, "kind name namespace target field", nullable=True),
        sa.Column("expires", sa.Date),
        sa.Column("line", sa.Integer),
    )
    _create(
        "waivers",
        ("position",),
        *_columns(sa.Integer, "position"),
        *_columns(sa.Text, "how subject"),
        sa.Column("findings", sa.Integer),
    )


def _columns(kind: Any, names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _create(table: str, key: tuple[str, ...], *parts: Any) -> None:
    op.create_table(
        table,
        sa.Column("repository_id", sa.Integer, nullable=False),
        *parts,
        sa.PrimaryKeyConstraint("repository_id", *key, name=f"pk_{table}"),
        sa.ForeignKeyConstraint(["repository_id"], ["repositories.id"], name=f"fk_{table}_repository_id"),
    )
