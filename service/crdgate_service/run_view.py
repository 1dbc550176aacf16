"""A run as both the page and the API show it."""

from datetime import datetime
from typing import Any

from sqlalchemy import select

from crdgate.backend import reports
from crdgate.backend.store.models import Acceptance, Message, Run
from crdgate_service.state import backend

RUN_ID = "<int(max=2147483647):run_id>"


def find_run(run_id: int) -> Run | None:
    with backend().store.read() as session:
        return session.get(Run, run_id)


def describe(run: Run) -> dict[str, Any]:
    newest = select(Message.last_error).filter_by(run_id=run.id).order_by(Message.id.desc()).limit(1)
    with backend().store.read() as session:
        report = reports.load(session, run.id) if run.finished_at else None
        status_error = session.scalar(newest)
        accepted = session.scalar(select(Acceptance).filter_by(repository_id=run.repository_id, sha=run.stored_sha))
        again = select(Run).filter_by(repository_id=run.repository_id, ref=run.ref, sha=run.sha).where(Run.id > run.id)
        checked_again = session.scalar(again.with_only_columns(Run.id).order_by(Run.id.desc()).limit(1))
    return {
        "id": run.id,
        "forge": run.repository.forge,
        "repository": run.repository.name,
        "ref": run.ref,
        "sha": run.sha,
        "kind": run.kind,
        "pull_request": run.number,
        "destination": run.destination,
        "cause": run.cause,
        "mode": run.mode,
        "merged": run.merged,
        "baseline": _baseline(run, accepted),
        "newer_run": checked_again,
        "state": run.state,
        "description": run.description,
        "attempts": run.attempts,
        "created_at": _timestamp(run.created_at),
        "started_at": _timestamp(run.started_at),
        "finished_at": _timestamp(run.finished_at),
        "status_error": status_error,
        "url": backend().links.url(run),
        "result": report,
    }


def _baseline(run: Run, accepted: Acceptance | None) -> dict[str, Any] | None:
    if run.base_sha is None:
        return None
    record = accepted and {"by": accepted.accepted_by, "reason": accepted.reason, "at": _timestamp(accepted.created_at)}
    return {"findings": run.base_sha, "stored": run.stored_sha, "accepted": record}


def _timestamp(time: datetime | None) -> str | None:
    return f"{time.isoformat(timespec='milliseconds')}Z" if time else None
