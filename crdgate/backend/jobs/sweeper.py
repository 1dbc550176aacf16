"""Finds what was lost when a worker, the web process or the broker died, and what is due. Every worker does this."""

from sqlalchemy import select

from crdgate.backend import fleet
from crdgate.backend.context import Backend
from crdgate.backend.db.models import Head, now
from crdgate.backend.jobs import attempts
from crdgate.backend.plans import tasks
from crdgate.backend.runs import clusters, heads, retention, verdicts

MOST_DAILY = 10


def sweep(backend: Backend, *, idle: bool) -> None:
    attempts.settle_abandoned(backend)
    _queue_daily_checks(backend)
    clusters.queue_outdated(backend)
    fleet.queue_backfill(backend)
    retention.tidy_if_due(backend)
    # A run that waits while a worker is idle has lost its message. Busy workers stay quiet, or a backlog would swell.
    if idle:
        tasks.wake(backend)
        backend.queue.wake(verdicts.count_due(backend))


def _queue_daily_checks(backend: Backend) -> None:
    with backend.store.read() as session:
        due = session.execute(select(Head.id, Head.repository_id).where(Head.due_at <= now()).limit(MOST_DAILY)).all()
    for head_id, repository_id in due:
        with backend.store.write() as session:
            repository, head = heads.lock(session, repository_id), session.get_one(Head, head_id)
            forge = backend.settings.forges.get(repository.forge)
            if head.due_at and head.due_at <= now():
                head.due_at = now() + heads.A_DAY
                if forge and forge.lists(repository.name):
                    heads.check_again(session, head.run, "daily")
    backend.queue.wake(len(due))
