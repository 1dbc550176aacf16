"""An upgrade plan's life: one task a repository, each claimed under a lease as a run is."""

import hashlib
import logging
import secrets
from collections import defaultdict
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Update, delete, func, insert, select, update
from sqlalchemy.orm import Session

from crdgate.backend.context import Backend
from crdgate.backend.outcome import Outcome
from crdgate.backend.plan_crds import PackedCrds
from crdgate.backend.principals import Principal
from crdgate.backend.runs import LONGEST_OUTAGE_PAUSE, RETRY_SECONDS
from crdgate.backend.store import changed
from crdgate.backend.store.models import QUEUED, RUNNING, Repository, now
from crdgate.backend.store.plans import PlanChange, PlanFinding, PlanTarget, PlanTask, UpgradePlan
from crdgate.backend.tokens import WRITE_PLANS
from crdgate.errors import CouldNotRun
from crdgate.impact import UNKNOWN, Effect, Impact

MOST_WAKES = 100
log = logging.getLogger(__name__)


def create(backend: Backend, who: Principal, plan: UpgradePlan) -> int:
    """Gives the number of repositories. Without its CRDs, the plan first gets a task that fetches them."""
    forges = backend.settings.forges
    with backend.store.write() as session:
        reached = [
            each.id
            for each in session.scalars(select(Repository).order_by(Repository.name))
            if who.may(WRITE_PLANS, each) and each.forge in forges and forges[each.forge].lists(each.name)
        ]
        if not reached:
            raise CouldNotRun("There is no repository to replay an upgrade over. One appears with its first push.")
        session.add(plan)
        session.flush()
        if plan.wanted:
            session.add(PlanTask(plan_id=plan.id, due_at=now()))
        due_at = None if plan.wanted else now()
        session.execute(
            insert(PlanTask), [{"plan_id": plan.id, "repository_id": id, "due_at": due_at} for id in reached]
        )
    _wake(backend)
    return len(reached)


def claim_next(backend: Backend) -> PlanTask | None:
    """Workers ask only when no run is due."""
    while True:
        with backend.store.read() as session:
            found = session.scalar(select(PlanTask.id).where(*_due()).order_by(PlanTask.id).limit(1))
        if found is None:
            return None
        claim = update(PlanTask).where(PlanTask.id == found, *_due())
        claim = claim.values(state=RUNNING, attempts=PlanTask.attempts + 1, lease=secrets.token_hex(16))
        with backend.store.write() as session:
            if changed(session, claim.values(due_at=now() + timedelta(seconds=backend.settings.lease_seconds))):
                return session.get_one(PlanTask, found)


def renew(backend: Backend, task: PlanTask) -> bool:
    with backend.store.write() as session:
        return changed(session, _held(task).values(due_at=now() + timedelta(seconds=backend.settings.lease_seconds)))


def give_back(backend: Backend, task: PlanTask) -> None:
    with backend.store.write() as session:
        changed(session, _requeue(_held(task), 0).values(attempts=PlanTask.attempts - 1))


def settle(backend: Backend, task: PlanTask, outcome: Outcome, *, only_if_expired: bool = False) -> bool:
    """Stores the outcome, or queues another attempt; but only under the lease."""
    held = _held(task).where(PlanTask.due_at <= now()) if only_if_expired else _held(task)
    limits, again = backend.settings.limits, None
    if outcome.outage:
        since = task.outage_since or now()
        if (waited := (now() - since).total_seconds()) < limits.outage_seconds:
            again = _requeue(held, min(max(waited / 2, RETRY_SECONDS), LONGEST_OUTAGE_PAUSE))
            again = again.values(attempts=PlanTask.attempts - 1, outage_since=since)
    elif outcome.retry and task.attempts < limits.run_attempts:
        again = _requeue(held, 0 if only_if_expired else RETRY_SECONDS * task.attempts)
    finish = _finish_replay if task.repository_id else _finish_fetch
    with backend.store.write() as session:
        stored = finish(session, held, task, outcome) if again is None else changed(session, again)
    if stored:
        state = outcome.state if again is None else "will retry"
        log.info("plan %d, task %d: %s: %r", task.plan_id, task.id, state, outcome.description)
        if task.repository_id is None:
            _wake(backend)
    return stored


def sweep(backend: Backend, *, idle: bool) -> None:
    with backend.store.read() as session:
        abandoned = session.scalars(select(PlanTask).where(PlanTask.state == RUNNING, PlanTask.due_at <= now())).all()
    for task in abandoned:
        lost = Outcome.error(f"the worker died during attempt {task.attempts}", retry=True)
        settle(backend, task, lost, only_if_expired=True)
    if idle:
        _wake(backend)


def remove_old(backend: Backend) -> None:
    cutoff = now() - timedelta(days=backend.settings.retention.run_days)
    with backend.store.read() as session:
        old = session.scalars(select(UpgradePlan.id).where(UpgradePlan.created_at < cutoff)).all()
    for plan_id in old:  # a transaction each, so that webhooks never wait long
        with backend.store.write() as session:
            session.execute(delete(UpgradePlan).filter_by(id=plan_id))


def _wake(backend: Backend) -> None:
    if backend.settings.broker_url:
        with backend.store.read() as session:
            due = session.scalars(select(func.count(PlanTask.id)).where(*_due())).one()
        backend.queue.wake(min(due, MOST_WAKES))


def _finish_fetch(session: Session, held: Update, task: PlanTask, outcome: Outcome) -> bool:
    if not changed(session, held.values(state=outcome.state, lease=None)):
        return False
    crds: PackedCrds | None = outcome.facts.get("crds")
    plan = update(UpgradePlan).filter_by(id=task.plan_id).values(wanted={})
    waiting = update(PlanTask).filter_by(plan_id=task.plan_id, state=QUEUED)
    if crds:
        session.execute(plan.values(crds=crds.data, kinds=crds.kinds))
        session.execute(waiting.values(due_at=now()))
    else:
        session.execute(plan.values(error=outcome.description))
        session.execute(waiting.values(state=UNKNOWN, reason="The new CRDs could not be fetched."))
    return True


def _finish_replay(session: Session, held: Update, task: PlanTask, outcome: Outcome) -> bool:
    impact: Impact | None = outcome.facts.get("impact")
    if impact is None:
        return changed(session, held.values(state=UNKNOWN, reason=outcome.description, lease=None))
    final = held.values(state=impact.verdict, reason=impact.reason, lease=None, sha=outcome.basis.base)
    final = final.values(objects=impact.objects, broken=impact.broken, mended=impact.mended, notes=impact.notes)
    if not changed(session, final.values(patch=impact.patch or None, patched_files=impact.patched_files)):
        return False
    for name, target in impact.targets.items():
        steps = {step: len(objects) for step, objects in target.steps.items()}
        session.add(PlanTarget(task_id=task.id, name=name, objects=target.objects, unknown=target.unknown, **steps))
    if impact.effects:
        _store_effects(session, task.id, impact.effects)
    return True


def _store_effects(session: Session, task_id: int, effects: list[Effect]) -> None:
    changes: dict[str, list[Effect]] = defaultdict(list)
    for effect in effects:
        changes[hashlib.sha256(repr(effect.change).encode()).hexdigest()[:16]].append(effect)
    rows = [_row(task_id, change, each) for change, alike in changes.items() for each in alike]
    session.execute(insert(PlanFinding).execution_options(render_nulls=True), rows)
    for change, alike in changes.items():
        objects = len({each.subject for each in alike})
        session.add(PlanChange(task_id=task_id, change=change, objects=objects, **alike[0].change))


def _row(task_id: int, change: str, effect: Effect) -> dict[str, Any]:
    found = effect.finding
    row = {name: getattr(found, name) for name in ("target", "namespace", "name", "file", "line", "message", "help")}
    own = {"task_id": task_id, "change": change, "fixed": effect.fixed}
    return row | own | {"kind": found.kind or "", "field": found.field or ""}


def _due() -> tuple[ColumnElement[bool], ...]:
    return PlanTask.state == QUEUED, PlanTask.due_at <= now()


def _held(task: PlanTask) -> Update:
    return update(PlanTask).filter_by(id=task.id, state=RUNNING, lease=task.lease)


def _requeue(held: Update, delay: float) -> Update:
    return held.values(state=QUEUED, lease=None, due_at=now() + timedelta(seconds=delay))
