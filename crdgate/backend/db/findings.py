"""A report's findings, a row each, so that a page of them is read without the rest."""

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from crdgate.backend.db.models import Base


class StoredFinding(Base):
    __tablename__ = "findings"

    run_id: Mapped[int] = mapped_column(ForeignKey("reports.run_id", ondelete="CASCADE"), primary_key=True)
    rank: Mapped[int] = mapped_column(primary_key=True)  # the most urgent first
    position: Mapped[int]  # in the report
    new: Mapped[bool]
    severity: Mapped[str]
    rule: Mapped[str]
    file: Mapped[str | None]
    kind: Mapped[str | None]
    namespace: Mapped[str | None]
    name: Mapped[str | None]
    field: Mapped[str | None]
    message: Mapped[str]
    targets: Mapped[str]  # all that it applies to, each between line breaks
    rest: Mapped[dict[str, Any]]  # its other fields, and any text that a column cannot hold as it is
