"""What runs took from the other members of their clusters."""

from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from crdgate.backend.db.models import Base


class MemberRun(Base):
    __tablename__ = "member_runs"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    crds: Mapped[str | None]  # this and the next are from the `Basis`
    read: Mapped[dict[str, Any]]
