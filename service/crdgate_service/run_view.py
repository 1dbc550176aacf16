"""A run as both the page and the API show it."""

from datetime import datetime
from typing import Any

from sqlalchemy import select

from crdgate.backend.store.models import Message, Report, Run
from crdgate_service.state import backend

RUN_ID = "<int(max=2147483647):run_id>"


def find_run(run_id: int) -> Run | None:
    with backend().store.read() as session:
        return session.get(Run, run_id)


def describe(run: Run) -> dict[str, Any]:
    newest = select(Message.last_error).filter_by(run_id=run.id).order_by(Message.id.desc()).limit(1)
    with backend().store.read() as session:
        report = session.get(Report, run.id) if run.finished_at else None
        status_error = session.scalar(newest)
    return {
        "id": run.id,
        "forge": run.repository.forge,
        "repository": run.repository.name,
        "ref": run.ref,
        "sha": run.sha,
        "state": run.state,
        "description": run.description,
        "attempts": run.attempts,
        "created_at": _timestamp(run.created_at),
        "started_at": _timestamp(run.started_at),
        "finished_at": _timestamp(run.finished_at),
        "status_error": status_error,
        "url": backend().links.url(run),
        "result": report.body if report else None,
    }


def _timestamp(time: datetime | None) -> str | None:
    return f"{time.isoformat(timespec='milliseconds')}Z" if time else None
