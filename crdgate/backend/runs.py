"""A run's life once it is queued: claimed under a lease, and finished or given back."""

import logging
import secrets
from datetime import timedelta

from sqlalchemy import Update, update
from sqlalchemy.orm import Session

from crdgate.backend import baselines, heads, reports, standing, statuses, turns
from crdgate.backend.context import Backend
from crdgate.backend.outcome import Outcome
from crdgate.backend.settings import ENFORCE
from crdgate.backend.store import changed
from crdgate.backend.store.gate import GATE
from crdgate.backend.store.models import QUEUED, RUNNING, Repository, Run, now

RETRY_SECONDS = 1
LONGEST_OUTAGE_PAUSE = 30
MOST_WAKES = 100
log = logging.getLogger(__name__)


def count_due(backend: Backend, most: int = MOST_WAKES, repository_id: int | None = None) -> int:
    """How many workers are worth waking."""
    with backend.store.read() as session:
        return min(sum(turn.queued for turn in turns.next_up(session, repository_id, most)), most)


def claim_next(backend: Backend) -> Run | None:
    """Workers that ask at once get the same offers. Each passes over the repositories that another has locked."""
    while True:
        with backend.store.read() as session:
            offers = turns.next_up(session)
        if not offers:
            return None
        for turn in offers:
            if run := _claim(backend, turn, wait=turn.is_gate or turn is offers[-1]):
                return run


def _claim(backend: Backend, turn: turns.Turn, *, wait: bool) -> Run | None:
    with backend.store.write() as session:
        lock = {"key_share": True, "skip_locked": not wait}
        if (repository := session.get(Repository, turn.repository_id, with_for_update=lock)) is None:
            return None
        forge = backend.settings.forges.get(repository.forge)
        claim = (
            update(Run)
            .where(Run.id == turn.run_id, Run.state == QUEUED, Run.due_at <= now(), ~Run.outdated)
            .values(state=RUNNING, description=statuses.RUNNING_TEXT, attempts=Run.attempts + 1, started_at=now())
            .values(lease=secrets.token_hex(16), due_at=now() + timedelta(seconds=backend.settings.lease_seconds))
            .values(mode=forge.mode if forge else ENFORCE)
        )
        if not changed(session, claim):
            return None
        repository.served_at = now()
        return session.get_one(Run, turn.run_id)


def renew(backend: Backend, run: Run) -> bool:
    with backend.store.write() as session:
        return changed(session, _held(run).values(due_at=now() + timedelta(seconds=backend.settings.lease_seconds)))


def give_back(backend: Backend, run: Run, delay: float = 0) -> None:
    """For a run that is stopped half way. That is not the commit's fault, so the attempt does not count."""
    with backend.store.write() as session:
        changed(session, _requeue(_held(run), delay).values(attempts=Run.attempts - 1))


def settle(backend: Backend, run: Run, outcome: Outcome, *, only_if_expired: bool = False) -> bool:
    """Stores the outcome with all that follows from it, or queues another attempt; but only under the lease."""
    held = _held(run).where(Run.due_at <= now()) if only_if_expired else _held(run)
    limits, again = backend.settings.limits, None
    if outcome.outage:
        since = run.outage_since or now()
        if (waited := (now() - since).total_seconds()) < limits.outage_seconds:
            waiting = f"Waiting for {outcome.missing}"
            again = _requeue(held, min(max(waited / 2, RETRY_SECONDS), LONGEST_OUTAGE_PAUSE))
            again = again.values(attempts=Run.attempts - 1, outage_since=since, description=waiting)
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
            backend.queue.wake(count_due(backend, backend.settings.concurrency, run.repository_id))
    return stored


def _finish(session: Session, held: Update, run: Run, outcome: Outcome) -> bool:
    heads.lock(session, run.repository_id)
    basis, was_candidate = outcome.basis, baselines.is_candidate(session, run)
    summary = outcome.report["summary"] if outcome.report else None
    final = held.values(state=outcome.state, description=outcome.description, summary=summary)
    final = final.values(base_sha=basis.base, stored_sha=basis.stored, merged=basis.merged, landed=basis.landed)
    if not changed(session, final.values(lease=None, outdated=False, finished_at=now())):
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
