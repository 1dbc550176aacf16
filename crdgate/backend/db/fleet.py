"""The tables of where each repository and each of its targets stands."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from crdgate.backend.db.models import Base, Run

TREND_LENGTH = 20

Index("ix_runs_repository_id_kind_id", Run.repository_id, Run.kind, Run.id)


class Standing(Base):
    """Names the run that all recorders last saw."""

    __tablename__ = "standings"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id", ondelete="CASCADE"), primary_key=True)
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), index=True)
    ref: Mapped[str]
    failing_since: Mapped[datetime | None]


class TargetStanding(Base):
    __tablename__ = "target_standings"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)  # empty for what belongs to no named target
    state: Mapped[str]
    new_errors: Mapped[int]
    inherited_errors: Mapped[int]
    warnings: Mapped[int]
    checked: Mapped[int]
    objects: Mapped[int]
    first_error: Mapped[str | None]
    failing_since: Mapped[datetime | None]
    trend: Mapped[list[str]]  # its states, oldest first
