"""A run's life: queued, claimed under a lease, and finished or given back."""

import hashlib
import json
import logging
import secrets
from datetime import timedelta

from sqlalchemy import Update, func, select, update
from sqlalchemy.orm import Session

from crdgate.backend import outbox
from crdgate.backend.context import Backend
from crdgate.backend.outcome import Outcome
from crdgate.backend.store import changed, insert_new
from crdgate.backend.store.models import ERROR, QUEUED, RUNNING, Report, Repository, Run, now

WAITING_TEXT = "Waiting for a worker"
RUNNING_TEXT = "Checking the manifests"
RETRY_SECONDS = 1
log = logging.getLogger(__name__)


def request(session: Session, repository: Repository, ref: str, sha: str, delivery_id: int | None) -> tuple[Run, bool]:
    """Gives the run for a push, and whether it was queued just now. A new delivery revives a run in error."""
    kind = "push"
    identity = hashlib.sha256(json.dumps([repository.forge, repository.name, kind, ref, sha]).encode()).hexdigest()
    fresh = {"state": QUEUED, "description": WAITING_TEXT, "delivery_id": delivery_id, "attempts": 0, "due_at": now()}
    queued = insert_new(
        session, Run, identity=identity, repository_id=repository.id, kind=kind, ref=ref, sha=sha, **fresh
    )
    if not queued and delivery_id is not None:
        in_error = update(Run).filter_by(identity=identity, state=ERROR)
        queued = changed(session, in_error.values(started_at=None, finished_at=None, **fresh))
    run = session.scalars(select(Run).filter_by(identity=identity)).one()
    if queued:
        outbox.add_status(session, run, "pending", RUNNING_TEXT)
    return run, queued


def count_due(backend: Backend) -> int:
    due = (Run.state == QUEUED, Run.due_at <= now())
    with backend.store.read() as session:
        return session.scalars(select(func.count()).where(*due)).one()


def claim_next(backend: Backend) -> Run | None:
    """This is the one place that decides which run goes first."""
    while True:
        due = (Run.state == QUEUED, Run.due_at <= now())
        with backend.store.read() as session:
            run_id = session.scalar(select(Run.id).where(*due).order_by(Run.id).limit(1))
        if run_id is None:
            return None
        claim = (
            update(Run)
            .where(Run.id == run_id, *due)
            .values(state=RUNNING, description=RUNNING_TEXT, attempts=Run.attempts + 1, started_at=now())
            .values(lease=secrets.token_hex(16), due_at=now() + timedelta(seconds=backend.settings.lease_seconds))
        )
        with backend.store.write() as session:
            if changed(session, claim):
                return session.get_one(Run, run_id)


def renew(backend: Backend, run: Run) -> bool:
    with backend.store.write() as session:
        return changed(session, _held(run).values(due_at=now() + timedelta(seconds=backend.settings.lease_seconds)))


def give_back(backend: Backend, run: Run) -> None:
    """For a worker that is told to stop. That is not the commit's fault, so the attempt does not count."""
    with backend.store.write() as session:
        changed(session, _requeue(_held(run), 0).values(attempts=Run.attempts - 1))


def settle(backend: Backend, run: Run, outcome: Outcome, *, only_if_expired: bool = False) -> bool:
    """Stores the outcome together with its status, or queues another attempt; but only under the run's lease."""
    held = _held(run).where(Run.due_at <= now()) if only_if_expired else _held(run)
    again = outcome.retry and run.attempts < backend.settings.limits.run_attempts
    with backend.store.write() as session:
        if again:
            stored = changed(session, _requeue(held, 0 if only_if_expired else RETRY_SECONDS * run.attempts))
        else:
            stored = _finish(session, held, run, outcome)
    if stored:
        place = f"{run.repository.name} {run.ref} {run.sha[:10]}"
        log.info("run %d, %r: %s: %r", run.id, place, "will retry" if again else outcome.state, outcome.description)
    return stored


def _finish(session: Session, held: Update, run: Run, outcome: Outcome) -> bool:
    summary = outcome.report["summary"] if outcome.report else None
    final = held.values(state=outcome.state, description=outcome.description, summary=summary)
    if not changed(session, final.values(lease=None, finished_at=now())):
        return False
    if outcome.report:
        session.add(Report(run_id=run.id, body=outcome.report))
    outbox.add_status(session, run, outcome.state, outcome.description)
    return True


def _held(run: Run) -> Update:
    return update(Run).filter_by(id=run.id, state=RUNNING, lease=run.lease)


def _requeue(held: Update, delay: float) -> Update:
    return held.values(state=QUEUED, description=WAITING_TEXT, lease=None, due_at=now() + timedelta(seconds=delay))
