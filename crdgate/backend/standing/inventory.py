"""Keeps the CRDs of each target. A target's rows are written only when they changed."""

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from crdgate.backend.outcome import Outcome
from crdgate.backend.store.inventory import CrdTarget, OutdatedUse, TargetCrd
from crdgate.backend.store.models import Run


def record_inventory(session: Session, run: Run, outcome: Outcome) -> None:
    if (targets := outcome.facts.get("inventory")) is None:
        return
    fresh = {each["fingerprint"]: each for each in targets}
    stale = []
    for kept in session.scalars(select(CrdTarget).filter_by(repository_id=run.repository_id)).all():
        if fresh.pop(kept.fingerprint, None):
            kept.sha = run.sha
        else:
            stale.append(kept.id)
    if stale:
        session.execute(delete(CrdTarget).where(CrdTarget.id.in_(stale)))
    for fingerprint, facts in fresh.items():
        target = CrdTarget(repository_id=run.repository_id, name=facts["name"], sha=run.sha, fingerprint=fingerprint)
        session.add(target)
        session.flush()
        for table, rows in ((TargetCrd, facts["crds"]), (OutdatedUse, facts["outdated"])):
            if rows:
                session.execute(insert(table), [row | {"target_id": target.id} for row in rows])
