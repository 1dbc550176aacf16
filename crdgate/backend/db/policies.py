"""The tables of the rules and exemptions in force on default branches."""

from datetime import date
from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from crdgate.backend.db.models import Base


class PolicyCheck(Base):
    """The check that a repository's rows in the other tables come from."""

    __tablename__ = "policy_checks"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), primary_key=True)
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id", ondelete="SET NULL"), index=True)
    sha: Mapped[str]
    digest: Mapped[str]  # of its exemptions and waivers


class RuleCount(Base):
    """A rule that finds something in a repository, or that the repository itself has."""

    __tablename__ = "rule_counts"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), primary_key=True)
    rule: Mapped[str] = mapped_column(primary_key=True, index=True)
    variant: Mapped[str]  # this and the next three are empty for a rule that holds everywhere
    origin: Mapped[str]
    severity: Mapped[str]
    summary: Mapped[str]
    errors: Mapped[int]
    inherited: Mapped[int]  # of the errors
    warnings: Mapped[int]
    exempted: Mapped[int]
    off: Mapped[int]
    would_fail: Mapped[int]
    would_fail_new: Mapped[int]
    kept: Mapped[int]
    reasons: Mapped[str]  # why those that would fail do not, between spaces
    digest: Mapped[str]


class RuleDetail(Base):
    """Apart from the counts, so that lists never read past it."""

    __tablename__ = "rule_details"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), primary_key=True)
    rule: Mapped[str] = mapped_column(primary_key=True)
    explanation: Mapped[dict[str, Any]]
    hits: Mapped[list[dict[str, Any]]] = mapped_column(JSON)


class StoredExemption(Base):
    __tablename__ = "exemptions"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    rule: Mapped[str]
    kind: Mapped[str | None]
    name: Mapped[str | None]
    namespace: Mapped[str | None]
    target: Mapped[str | None]
    field: Mapped[str | None]
    reason: Mapped[str]
    expires: Mapped[date | None]
    line: Mapped[int | None]
    matches: Mapped[int]


class StoredWaiver(Base):
    """A rule that is lowered or off, a pattern that is ignored, or report mode."""

    __tablename__ = "waivers"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    how: Mapped[str]
    subject: Mapped[str]
    findings: Mapped[int | None]
