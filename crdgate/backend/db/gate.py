"""The gate's tables. Overrides and decisions outlive the runs that they are about."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from crdgate.backend.db.models import Base, Run, now

GATE = "gate"  # the kind and the cause of its runs
OPEN, USED, EXPIRED, WITHDRAWN = "open", "used", "expired", "withdrawn"  # the states of an override


class StoredSyncRequest(Base):
    __tablename__ = "gate_questions"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    digest: Mapped[str] = mapped_column(index=True)
    application: Mapped[str] = mapped_column(index=True)  # its name alone
    body: Mapped[dict[str, Any]]
    repositories: Mapped[dict[str, Any]]  # [forge, name] by each git source's URL
    override_id: Mapped[int | None] = mapped_column(ForeignKey("gate_overrides.id", ondelete="SET NULL"), index=True)

    run: Mapped[Run] = relationship(lazy="joined", innerjoin=True)
    override: Mapped["GateOverride | None"] = relationship(lazy="joined")

    @property
    def override_in_force(self) -> "GateOverride | None":
        return self.override if self.override and self.override.ended_at is None else None

    @property
    def span(self) -> str:
        """Its repositories, one `forge:name` per line. Only a caller with access to all of them may see it."""
        return "\n".join(sorted({f"{forge}:{name}" for forge, name in self.repositories.values()}))


class GateOverride(Base):
    """A person's decision that one sync may go ahead, whatever its verdict."""

    __tablename__ = "gate_overrides"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str]  # of the sync request that it was made for
    application: Mapped[str]
    revisions: Mapped[list[str]]
    made_by: Mapped[str] = mapped_column(server_default="")  # the caller's signature
    overridden_by: Mapped[str]  # the name that the caller claimed, else their own
    token: Mapped[str | None]  # the name of the API token that was used
    reason: Mapped[str]
    repository_id: Mapped[int | None] = mapped_column(ForeignKey("repositories.id"))  # its run's
    span: Mapped[str | None]  # its sync request's; None if that was deleted before this column existed
    created_at: Mapped[datetime] = mapped_column(default=now)
    used_at: Mapped[datetime | None]  # when it first let its sync through
    ended_at: Mapped[datetime | None]  # when it was withdrawn, or another sync went ahead while it was open
    withdrawn_by: Mapped[str | None]

    @property
    def state(self) -> str:
        if self.ended_at:
            return WITHDRAWN if self.withdrawn_by else EXPIRED
        return USED if self.used_at else OPEN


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
