"""What the pages of the gate and the deliveries list."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    # In batch mode SQLite would drop each table, and with it every reference to its rows.
    for table in ("deliveries", "gate_decisions", "gate_overrides"):
        reference = f"CONSTRAINT fk_{table}_repository_id REFERENCES repositories (id)"
        op.execute(f"ALTER TABLE {table} ADD COLUMN repository_id INTEGER {reference}")
    _gate()
    _deliveries()
    _outbox()


def _gate() -> None:
    op.add_column("gate_decisions", sa.Column("description", sa.Text))
    op.add_column("gate_decisions", sa.Column("span", sa.Text))
    op.add_column("gate_overrides", sa.Column("span", sa.Text))
    connection = op.get_bind()
    questions = sa.text(
        "SELECT run_id, digest, repositories, repository_id, description FROM gate_questions JOIN runs ON id = run_id"
    )
    known = [
        {**row, "span": "\n".join(sorted({f"{forge}:{name}" for forge, name in row["repositories"].values()}))}
        for row in connection.execute(questions.columns(repositories=sa.JSON)).mappings()
    ]
    if known:
        place = "SET span = :span, repository_id = :repository_id"
        connection.execute(sa.text(f"UPDATE gate_overrides {place} WHERE digest = :digest"), known)
        connection.execute(
            sa.text(f"UPDATE gate_decisions {place}, description = :description WHERE run_id = :run_id"), known
        )
    op.create_index("ix_gate_decisions_span_decision", "gate_decisions", ["span", "decision"])


def _deliveries() -> None:
    op.add_column("deliveries", sa.Column("repository_name", sa.Text))
    op.execute(
        "UPDATE deliveries SET repository_id = (SELECT min(repository_id) FROM runs WHERE delivery_id = deliveries.id)"
    )
    op.execute(
        "UPDATE deliveries SET repository_name = (SELECT name FROM repositories WHERE id = deliveries.repository_id)"
    )
    op.create_index("ix_deliveries_repository_id_id", "deliveries", ["repository_id", "id"])
    op.create_table(
        "refused_deliveries",
        sa.Column("forge", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("times", sa.BigInteger, nullable=False),
        sa.Column("first_at", sa.DateTime, nullable=False),
        sa.Column("last_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("forge", "reason", name="pk_refused_deliveries"),
    )


def _outbox() -> None:
    op.add_column("outbox", sa.Column("failed_attempt", sa.Integer))
    op.add_column("outbox", sa.Column("replaced", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE outbox SET replaced = true WHERE state = 'failed' AND EXISTS (SELECT 1 FROM outbox AS later "
        "WHERE later.repository_id = outbox.repository_id AND later.subject = outbox.subject AND later.id > outbox.id)"
    )
