"""Finds what was lost when a worker, the web process or the broker died, and what is due. Every worker does this."""

from sqlalchemy import select

from crdgate.backend import clusters, heads, jobs, plans, retention, runs
from crdgate.backend.context import Backend
from crdgate.backend.standing import healing
from crdgate.backend.store.models import Head, now

MOST_DAILY = 10


def sweep(backend: Backend, *, idle: bool) -> None:
    jobs.settle_abandoned(backend)
    _queue_daily_checks(backend)
    clusters.queue_outdated(backend)
    healing.queue_stale(backend)
    retention.tidy_if_due(backend)
    # A run that waits while a worker is idle has lost its message. Busy workers stay quiet, or a backlog would swell.
    if idle:
        plans.wake(backend)
        backend.queue.wake(runs.count_due(backend))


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
