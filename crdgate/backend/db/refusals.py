"""Webhooks that were turned away."""

from datetime import datetime

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from crdgate.backend.db.models import Base, now


class RefusalCount(Base):
    """One row for each configured forge and fixed reason. Nothing in it is the sender's text."""

    __tablename__ = "refused_deliveries"

    forge: Mapped[str] = mapped_column(primary_key=True)  # empty where the address named none
    reason: Mapped[str] = mapped_column(primary_key=True)
    times: Mapped[int] = mapped_column(BigInteger)
    first_at: Mapped[datetime] = mapped_column(default=now)
    last_at: Mapped[datetime] = mapped_column(default=now)
