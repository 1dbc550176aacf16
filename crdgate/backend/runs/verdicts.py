"""Claims the next run, and stores a verdict with all that follows from it."""

from sqlalchemy import Update
from sqlalchemy.orm import Session

from crdgate.backend import fleet
from crdgate.backend.context import Backend
from crdgate.backend.db import changed
from crdgate.backend.db.gate import GATE
from crdgate.backend.db.models import Repository, Run, now
from crdgate.backend.jobs import leases, scheduler
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.notify import statuses
from crdgate.backend.runs import baselines, heads, reports
from crdgate.backend.settings import ENFORCE

MOST_WAKES = 100


def count_due(backend: Backend, most: int = MOST_WAKES, repository_id: int | None = None) -> int:
    """How many workers are worth waking."""
    with backend.store.read() as session:
        return min(sum(turn.queued for turn in scheduler.next_up(session, repository_id, most)), most)


def claim_next(backend: Backend) -> Run | None:
    """Workers that ask at once get the same offers. Each passes over the repositories that another has locked."""
    while True:
        with backend.store.read() as session:
            offers = scheduler.next_up(session)
        if not offers:
            return None
        for turn in offers:
            if run := _claim(backend, turn, wait=turn.is_gate or turn is offers[-1]):
                return run


def _claim(backend: Backend, turn: scheduler.Turn, *, wait: bool) -> Run | None:
    with backend.store.write() as session:
        lock = {"key_share": True, "skip_locked": not wait}
        if (repository := session.get(Repository, turn.repository_id, with_for_update=lock)) is None:
            return None
        forge = backend.settings.forges.get(repository.forge)
        start = {"description": statuses.RUNNING_TEXT, "started_at": now(), "mode": forge.mode if forge else ENFORCE}
        if run := leases.claim(backend, session, Run, turn.run_id, **start):
            repository.served_at = now()
        return run


def finish(session: Session, held: Update, run: Run, outcome: Outcome) -> bool:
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
    fleet.record(session, finished, outcome)
    heads.correct(session, finished, outcome.tips)
    baselines.follow_up(session, finished, basis, was_candidate)
    return True
