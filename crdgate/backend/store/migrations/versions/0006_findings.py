"""Findings as rows, and what else a run's page shows."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
