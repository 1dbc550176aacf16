"""Finds what was lost when a worker, the web process or the broker died. Every worker does this."""

from sqlalchemy import select

from crdgate.backend import runs
from crdgate.backend.context import Backend
from crdgate.backend.outcome import Outcome
from crdgate.backend.store.models import RUNNING, Run, now

MOST_WAKES = 100


def sweep(backend: Backend, *, idle: bool) -> None:
    with backend.store.read() as session:
        abandoned = session.scalars(select(Run).where(Run.state == RUNNING, Run.due_at <= now())).all()
    for run in abandoned:
        lost = Outcome.error(f"the worker died during attempt {run.attempts}", retry=True)
        runs.settle(backend, run, lost, only_if_expired=True)
    # A run that waits while a worker is idle has lost its message. Busy workers stay quiet, or a backlog would swell.
    if idle:
        backend.queue.wake(min(runs.count_due(backend), MOST_WAKES))
