"""The CRDs that each target runs, as of its repository's default branch."""

from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from crdgate.backend.db.models import Base

KNOWN, GUESS, UNKNOWN = "known", "guess", "unknown"


class CrdTarget(Base):
    __tablename__ = "crd_targets"

    id: Mapped[int] = mapped_column(primary_key=True)
    repository_id: Mapped[int] = mapped_column(ForeignKey("repositories.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]  # empty for what belongs to no target
    sha: Mapped[str]
    fingerprint: Mapped[str]  # of its rows in the next two tables


class TargetCrd(Base):
    """A kind has several rows if the target has rival definitions of it."""

    __tablename__ = "target_crds"
    # The matrix is one pass over this index.
    __table_args__ = (
        Index(
            "ix_target_crds_matrix",
            "name",
            "certainty",
            "digest",
            "release",
            "served",
            "storage",
            "borrowed",
            "outdated",
            "target_id",
        ),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    target_id: Mapped[int] = mapped_column(ForeignKey("crd_targets.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]  # Kind.group
    certainty: Mapped[str]
    digest: Mapped[str]
    release: Mapped[str]
    served: Mapped[str]  # separated by spaces
    storage: Mapped[str]
    source: Mapped[str]
    borrowed: Mapped[bool]  # from another repository, so without a source or a release
    objects: Mapped[dict[str, Any]]  # their number, by API version
    outdated: Mapped[int]  # objects on a version that is deprecated or not served


class OutdatedUse(Base):
    __tablename__ = "outdated_uses"

    id: Mapped[int] = mapped_column(primary_key=True)
    target_id: Mapped[int] = mapped_column(ForeignKey("crd_targets.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]
    api_version: Mapped[str]
    built_in: Mapped[bool]
    served: Mapped[bool]
    warning: Mapped[str]
    objects: Mapped[int]
    examples: Mapped[dict[str, Any]]  # the first few, under "objects"
