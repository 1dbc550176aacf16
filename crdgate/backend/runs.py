"""A run's life once it is queued: claimed under a lease, and finished or given back."""

import logging
import secrets
from datetime import timedelta

from sqlalchemy import ColumnElement, Update, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from crdgate.backend import baselines, heads, reports, standing, statuses
from crdgate.backend.context import Backend
from crdgate.backend.outcome import Outcome
from crdgate.backend.settings import ENFORCE
from crdgate.backend.store import changed
from crdgate.backend.store.gate import GATE
from crdgate.backend.store.models import DEFAULT, PUSHED, QUEUED, RUNNING, Run, now

RETRY_SECONDS = 1
LONGEST_OUTAGE_PAUSE = 30
log = logging.getLogger(__name__)


def count_due(backend: Backend, *conditions: ColumnElement[bool]) -> int:
    with backend.store.read() as session:
        return session.scalars(select(func.count(Run.id)).where(*_due(), *conditions)).one()


def claim_next(backend: Backend) -> Run | None:
    """This is the one place that decides which run goes first. A sync is waiting for a gate run."""
    can_wait = (Run.cause != PUSHED) & (Run.kind != DEFAULT)
    while True:
        with backend.store.read() as session:
            first = select(Run.id, Run.repository_id).where(*_due())
            found = session.execute(first.order_by(Run.kind != GATE, can_wait, Run.id).limit(1)).first()
        if found is None:
            return None
        with backend.store.write() as session:
            forge = backend.settings.forges.get(heads.lock(session, found.repository_id).forge)
            claim = (
                update(Run)
                .where(Run.id == found.id, *_due())
                .values(state=RUNNING, description=statuses.RUNNING_TEXT, attempts=Run.attempts + 1, started_at=now())
                .values(lease=secrets.token_hex(16), due_at=now() + timedelta(seconds=backend.settings.lease_seconds))
                .values(mode=forge.mode if forge else ENFORCE)
            )
            if changed(session, claim):
                return session.get_one(Run, found.id)


def renew(backend: Backend, run: Run) -> bool:
    with backend.store.write() as session:
        return changed(session, _held(run).values(due_at=now() + timedelta(seconds=backend.settings.lease_seconds)))


def give_back(backend: Backend, run: Run) -> None:
    """For a worker that is told to stop. That is not the commit's fault, so the attempt does not count."""
    with backend.store.write() as session:
        changed(session, _requeue(_held(run), 0).values(attempts=Run.attempts - 1))


def settle(backend: Backend, run: Run, outcome: Outcome, *, only_if_expired: bool = False) -> bool:
    """Stores the outcome with all that follows from it, or queues another attempt; but only under the lease."""
    held = _held(run).where(Run.due_at <= now()) if only_if_expired else _held(run)
    limits, again = backend.settings.limits, None
    if outcome.outage:
        since = run.outage_since or now()
        if (waited := (now() - since).total_seconds()) < limits.outage_seconds:
            again = _requeue(held, min(max(waited / 2, RETRY_SECONDS), LONGEST_OUTAGE_PAUSE))
            again = again.values(attempts=Run.attempts - 1, outage_since=since, description="Waiting for the forge")
    elif outcome.retry and run.attempts < limits.run_attempts:
        again = _requeue(held, 0 if only_if_expired else RETRY_SECONDS * run.attempts)
    with backend.store.write() as session:
        stored = _finish(session, held, run, outcome) if again is None else changed(session, again)
    if stored:
        place, state = (
            f"{run.repository.name} {run.ref} {run.sha[:10]}",
            outcome.state if again is None else "will retry",
        )
        log.info("run %d, %r: %s: %r", run.id, place, state, outcome.description)
        if backend.settings.broker_url:  # for the runs that waited for this one, or that it set off
            backend.queue.wake(
                min(count_due(backend, Run.repository_id == run.repository_id), backend.settings.concurrency)
            )
    return stored


def _due() -> tuple[ColumnElement[bool], ...]:
    """A verdict on the default branch decides the baseline of the runs after it, so all but the gate's wait."""
    earlier = aliased(Run)
    held_up = exists().where(
        earlier.repository_id == Run.repository_id,
        earlier.state.in_((QUEUED, RUNNING)),
        earlier.kind == DEFAULT,
        earlier.id < Run.id,
    )
    return Run.state == QUEUED, Run.due_at <= now(), (Run.kind == GATE) | ~held_up


def _finish(session: Session, held: Update, run: Run, outcome: Outcome) -> bool:
    heads.lock(session, run.repository_id)
    basis, was_candidate = outcome.basis, baselines.is_candidate(session, run)
    summary = outcome.report["summary"] if outcome.report else None
    final = held.values(state=outcome.state, description=outcome.description, summary=summary)
    final = final.values(base_sha=basis.base, stored_sha=basis.stored, merged=basis.merged, landed=basis.landed)
    if not changed(session, final.values(lease=None, finished_at=now())):
        return False
    if outcome.report:
        reports.save(session, run.id, outcome)
    if run.kind == GATE:  # it posts no status and moves no baseline
        return True
    finished = session.get_one(Run, run.id)
    statuses.publish(session, run.repository_id, run.sha)
    standing.record(session, finished, outcome)
    heads.correct(session, finished, outcome.tips)
    baselines.follow_up(session, finished, basis, was_candidate)
    return True


def _held(run: Run) -> Update:
    return update(Run).filter_by(id=run.id, state=RUNNING, lease=run.lease)


def _requeue(held: Update, delay: float) -> Update:
    due_at = now() + timedelta(seconds=delay)
    return held.values(state=QUEUED, description=heads.WAITING_TEXT, lease=None, due_at=due_at)
