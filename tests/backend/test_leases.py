"""Runs, plan tasks, outbox messages and polls are claimed alike."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import inspect, select

from crdgate.backend.context import Backend
from crdgate.backend.db.models import Message, Poll, Run, now
from crdgate.backend.db.plans import PlanTask
from crdgate.backend.jobs import attempts, leases
from crdgate.backend.jobs.outcome import Outcome
from crdgate_workers.worker import Worker
from tests.service.dashboard.client import Visitor
from tests.support.service import CRD, make_due, queue_run, rows


def queue_one_of_each(backend):
    run = queue_run(backend)
    Visitor(backend).post("/plans", text=CRD)
    with backend.store.write() as session:
        session.add(Poll(repository_id=run.repository_id, due_at=now()))


def claim(backend, model):
    return leases.claim_first(backend, model, select(*inspect(model).primary_key))


@pytest.mark.parametrize("model", [Run, PlanTask, Message, Poll])
def test_one_worker_holds_a_row_until_its_lease_runs_out_and_then_changes_nothing(backend, model):
    queue_one_of_each(backend)
    with ThreadPoolExecutor(4) as pool:
        (slow,) = filter(None, pool.map(lambda _: claim(backend, model), range(4)))
    make_due(backend, model)
    assert leases.renew(backend, slow)
    attempts.settle_abandoned(backend)
    assert claim(backend, model) is None

    make_due(backend, model)
    attempts.settle_abandoned(backend)
    successor = claim(backend, model)
    assert (leases.renew(backend, slow), leases.renew(backend, successor)) == (False, True)


@pytest.mark.parametrize("model", [Run, PlanTask])
def test_an_outage_costs_no_attempt_and_the_earlier_claim_stays_void(backend, model):
    queue_one_of_each(backend)
    first = claim(backend, model)
    assert attempts.settle(backend, first, Outcome.error("503", outage=True))
    assert [(row.state, row.attempts) for row in rows(backend, model)] == [("queued", 0)]
    make_due(backend, model)
    second = claim(backend, model)
    assert (second.attempts, leases.renew(backend, first)) == (first.attempts, False)
    backend.settings = backend.settings.model_copy(
        update={"limits": backend.settings.limits.model_copy(update={"outage_seconds": 0})}
    )
    assert attempts.settle(backend, second, Outcome.error("503", outage=True))
    assert rows(backend, model)[0].state in ("error", "unknown")


def test_a_plan_task_is_not_tried_again_beside_the_run_that_died_with_it(settings, monkeypatch):
    backend = Backend(settings)
    queue_one_of_each(backend)
    for model in (Run, PlanTask):
        claim(backend, model)
        make_due(backend, model)
    attempts.settle_abandoned(backend)
    worker, started = Worker(backend, told_to_stop=lambda: False), []
    run, task = worker.claim(), worker.claim()

    def attempt(checker, work, lost):
        started.append(work)
        if work is run:
            worker.execute(task)

    monkeypatch.setattr(worker, "_attempt", attempt)
    worker.execute(run)
    assert started == [run]
    assert [(task.state, task.attempts) for task in rows(backend, PlanTask)] == [("queued", 1)]
