"""The tables for pull requests' comments and sources, and for polling."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, Session, mapped_column

from crdgate.backend.db.models import Base, Head


class Pull(Base):
    """What a pull request has beyond its head."""

    __tablename__ = "pulls"

    head_id: Mapped[int] = mapped_column(ForeignKey("heads.id", ondelete="CASCADE"), primary_key=True)
    source_repository: Mapped[str | None]  # this and the next are the event's
    source_ref: Mapped[str | None]
    commented_run: Mapped[int | None]  # the run that its comment tells of, or will; it may outlast that run


class Poll(Base):
    __tablename__ = "polls"

    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id", ondelete="CASCADE"), primary_key=True)
    due_at: Mapped[datetime]  # the next poll, or the end of a worker's lease
    turn: Mapped[int]  # moves on with each claim
    dormant: Mapped[dict[str, Any] | None]  # branches that have not moved since the first poll, with their tips


def pull_of(session: Session, head: Head) -> Pull:
    """Call this under the repository's lock."""
    session.flush()
    if (pull := session.get(Pull, head.id)) is None:
        session.add(pull := Pull(head_id=head.id))
    return pull
