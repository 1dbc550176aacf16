"""What the cluster holds, apart from ancestry; and what would still fail after an acceptance."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    for name in ("was_tip", "deployed"):
        op.add_column("runs", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("reports", sa.Column("still_failing", sa.JSON))
    # Each default branch goes on from its newest verdict, and from the commit that this rested on.
    op.execute(
        "UPDATE runs SET was_tip = true WHERE id IN ("
        " SELECT max(id) FROM runs WHERE kind = 'default' AND state IN ('success', 'failure')"
        " AND (cause = 'push' OR (repository_id, ref, sha) IN (SELECT repository_id, ref, sha FROM heads))"
        " GROUP BY repository_id)"
    )
    op.execute("UPDATE runs SET deployed = true WHERE was_tip AND (stored_sha IS NULL OR stored_sha = sha)")
    op.execute(
        "UPDATE runs SET was_tip = true WHERE kind = 'default' AND cause = 'push'"
        " AND (repository_id, sha) IN (SELECT repository_id, stored_sha FROM runs WHERE was_tip)"
    )
