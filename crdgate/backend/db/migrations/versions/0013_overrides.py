"""An override is used up by its sync, can be withdrawn, and names who really made it."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    # SQLite drops a constraint by copying the table, which no row may refer to meanwhile.
    connection = op.get_bind()
    named = connection.execute(sa.text("SELECT id, override_id FROM gate_decisions WHERE override_id IS NOT NULL"))
    links = [dict(row) for row in named.mappings()]
    op.execute("UPDATE gate_decisions SET override_id = NULL WHERE override_id IS NOT NULL")
    with op.batch_alter_table("gate_overrides") as overrides:
        overrides.drop_constraint("uq_gate_overrides_digest", type_="unique")
        overrides.add_column(sa.Column("made_by", sa.Text, nullable=False, server_default=""))
        overrides.add_column(sa.Column("used_at", sa.DateTime))
        overrides.add_column(sa.Column("ended_at", sa.DateTime))
        overrides.add_column(sa.Column("withdrawn_by", sa.Text))
    if links:
        connection.execute(sa.text("UPDATE gate_decisions SET override_id = :override_id WHERE id = :id"), links)
    with op.batch_alter_table("gate_questions") as requests:
        requests.add_column(sa.Column("override_id", sa.Integer))
        requests.create_foreign_key(
            "fk_gate_questions_override_id", "gate_overrides", ["override_id"], ["id"], ondelete="SET NULL"
        )
        requests.create_index("ix_gate_questions_override_id", ["override_id"])

    op.execute("""
        UPDATE gate_questions
        SET override_id = (SELECT id FROM gate_overrides WHERE digest = gate_questions.digest)
    """)
    op.execute("""
        UPDATE gate_overrides SET
            used_at = (SELECT min(created_at) FROM gate_decisions WHERE override_id = gate_overrides.id),
            made_by = CASE
                WHEN token IS NULL THEN overridden_by
                WHEN token = overridden_by THEN token || ' (token)'
                ELSE token || ' (token) on behalf of ' || overridden_by
            END
    """)
    op.execute("""
        UPDATE gate_overrides SET ended_at = (
            SELECT min(created_at) FROM gate_decisions
            WHERE decision = 'allow' AND application = gate_overrides.application
                AND repository_id = gate_overrides.repository_id AND created_at > gate_overrides.created_at
        )
        WHERE used_at IS NULL
    """)
