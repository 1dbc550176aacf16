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
        """Its repositories, one `forge:name` per line. Only a caller with access to all of them may see it."""
        return "\n".join(sorted({f"{forge}:{name}" for forge, name in self.repositories.values()}))


class GateOverride(Base):
    """A person's decision that one sync request may go ahead, whatever its verdict."""

    __tablename__ = "gate_overrides"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    application: Mapped[str]
    revisions: Mapped[list[str]]
    overridden_by: Mapped[str]
    token: Mapped[str | None]  # the name of the API token that was used
    reason: Mapped[str]
    repository_id: Mapped[int | None] = mapped_column(ForeignKey("repositories.id"))  # its run's
    span: Mapped[str | None]  # its sync request's; None if that was deleted before this column existed
    created_at: Mapped[datetime] = mapped_column(default=now)


class GateDecision(Base):
    """A decision that the gate returned to a PreSync Job."""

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
