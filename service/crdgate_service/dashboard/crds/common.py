"""What the inventory's pages have in common."""

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from crdgate.backend.auth.principals import Principal
from crdgate.backend.auth.tokens import READ_RUNS
from crdgate.backend.db.fleet import CrdTarget, TargetCrd

VERSION = (TargetCrd.certainty, TargetCrd.digest, TargetCrd.release, TargetCrd.served, TargetCrd.storage)


@dataclass(frozen=True)
class CrdVersionRun:
    """`guess`: from a catalog or a source that is not pinned. `unknown`: no usable CRD was found."""

    certainty: Literal["known", "guess", "unknown"]
    digest: str | None
    release: str | None
    served: tuple[str, ...]
    storage: str | None


def version_of(row: Any) -> CrdVersionRun:
    return CrdVersionRun(
        row.certainty, row.digest or None, row.release or None, tuple(row.served.split()), row.storage or None
    )


def readable(session: Session, who: Principal, target_id: InstrumentedAttribute[int]) -> ColumnElement[bool]:
    if who.may_everywhere(READ_RUNS):
        return true()
    return target_id.in_(select(CrdTarget.id).where(who.reaches(session, READ_RUNS, CrdTarget.repository_id)))
