"""The gate's tables. Overrides and decisions outlive the runs that they are about."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from crdgate.backend.db.models import Base, Run, now

GATE = "gate"  # the kind and the cause of its runs


class StoredSyncRequest(Base):
    __tablename__ = "gate_questions"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    digest: Mapped[str] = mapped_column(index=True)
    application: Mapped[str] = mapped_column(index=True)  # its name alone
    body: Mapped[dict[str, Any]]
    repositories: Mapped[dict[str, Any]]  # [forge, name] by each git source's URL

    run: Mapped[Run] = relationship(lazy="joined", innerjoin=True)

    @property
    def span(self) -> str:
        """Its repositories, a `forge:name` on each line. Only who counts in them all may see it."""
        return "\n".join(sorted({f"{forge}:{name}" for forge, name in self.repositories.values()}))


class GateOverride(Base):
    """Someone's word that the sync in one question may go ahead, whatever its verdict."""

    __tablename__ = "gate_overrides"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    application: Mapped[str]
    revisions: Mapped[list[str]]
    overridden_by: Mapped[str]
    token: Mapped[str | None]  # the name of the one that it came with
    reason: Mapped[str]
    repository_id: Mapped[int | None] = mapped_column(ForeignKey("repositories.id"))  # its run's
    span: Mapped[str | None]  # its question's; None if that was gone before this was kept
    created_at: Mapped[datetime] = mapped_column(default=now)


class GateDecision(Base):
    """An answer that was given."""

    __tablename__ = "gate_decisions"
    __table_args__ = (Index(None, "span", "decision"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), index=True)
    override_id: Mapped[int | None] = mapped_column(ForeignKey("gate_overrides.id"))
    application: Mapped[str]
    revisions: Mapped[list[str]]
    decision: Mapped[str]
    token: Mapped[str]
    description: Mapped[str | None]  # this and the next are its run's
    repository_id: Mapped[int | None] = mapped_column(ForeignKey("repositories.id"))
    span: Mapped[str | None]  # as an override's
    created_at: Mapped[datetime] = mapped_column(default=now)
