import threading
from datetime import timedelta

import pytest
from sqlalchemy import insert, update

from crdgate.backend.context import Backend
from crdgate.backend.db.models import Head, Repository, Run, now
from crdgate.backend.db.plans import PlanTask, UpgradePlan
from crdgate.backend.jobs import attempts, scheduler
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.runs import heads, verdicts
from crdgate_workers.checker import Checker
from crdgate_workers.worker import Worker
from tests.backend.test_db import at_once
from tests.support import PATIENCE
from tests.support.service import queue_run, rows

HUGE, SMALL, OTHER = 1, 2, 3


@pytest.fixture
def fleet(backend):
    with backend.store.write() as session:
        session.add_all(Repository(forge="main", name=f"ci/{name}") for name in ("huge", "small", "other"))
    return backend


def queue(backend, repository, count=1, **more):
    row = {"repository_id": repository, "kind": "branch", "sha": "a" * 40, "cause": "push", "description": ""}
    with backend.store.write() as session:
        session.execute(insert(Run), [row | {"ref": f"refs/heads/{number}"} | more for number in range(count)])


def claim(backend, count):
    return [verdicts.claim_next(backend) for _ in range(count)]


def one_by_one(backend, count):
    order = []
    for _ in range(count):
        order.append((run := verdicts.claim_next(backend)).repository_id)
        attempts.settle(backend, run, Outcome.error("over"))
    return order


def stopped(backend, work, *, slow=True):
    if slow:
        with backend.store.write() as session:
            session.execute(update(Run).filter_by(state="running").values(started_at=now() - timedelta(minutes=1)))
    return [scheduler.should_stop(backend, item) for item in work]


def test_repositories_are_scheduled_fairly_and_the_gate_goes_first(fleet):
    queue(fleet, HUGE, 300)
    assert one_by_one(fleet, 1) == [HUGE]
    queue(fleet, SMALL, 2)
    assert one_by_one(fleet, 5) == [SMALL, HUGE, SMALL, HUGE, HUGE]
    queue(fleet, SMALL)
    queue(fleet, HUGE, kind="gate", cause="gate")
    assert [(run.repository_id, run.kind) for run in claim(fleet, 2)] == [(HUGE, "gate"), (SMALL, "branch")]


def test_a_free_slot_goes_to_the_repository_that_holds_fewest(fleet):
    queue(fleet, HUGE, 9)
    claim(fleet, 2)
    queue(fleet, SMALL, 3)
    assert one_by_one(fleet, 3) == [SMALL] * 3


def test_rechecks_give_way_to_pushes_but_not_for_ever(fleet):
    queue(fleet, SMALL, cause="destination")
    queue(fleet, HUGE, 9)
    queue(fleet, OTHER, cause="destination", due_at=now() - scheduler.RECHECK_YIELDS_FOR)
    assert one_by_one(fleet, 4) == [HUGE, OTHER, HUGE, HUGE]


def test_a_replaced_commit_goes_after_other_repositories_rechecks_and_plans_and_takes_no_slot(fleet):
    queue(fleet, HUGE, 2)
    running = claim(fleet, 2)
    queue(fleet, SMALL)
    with fleet.store.write() as session:
        session.add(Head(repository_id=SMALL, ref="refs/heads/0", sha="b" * 40, open=False))
        session.add(plan := UpgradePlan(title="v2", source="", wanted={}, kinds=[], created_by="ci"))
        session.flush()
        session.add(PlanTask(plan_id=plan.id, state="queued", due_at=now()))
    assert stopped(fleet, running) == [False, False]
    queue(fleet, HUGE, cause="destination")
    assert [work.repository_id for work in iter(lambda: attempts.claim_next(fleet), None)] == [HUGE, None, SMALL]


def test_the_newest_of_a_repositorys_slow_runs_gives_its_slot_to_another(fleet):
    queue(fleet, HUGE, 5)
    running = claim(fleet, 3)
    queue(fleet, SMALL)
    assert stopped(fleet, running, slow=False) == [False] * 3
    assert stopped(fleet, running) == [False, False, True]
    attempts.give_back(fleet, running.pop())
    assert one_by_one(fleet, 1) == [SMALL]
    assert stopped(fleet, running) == [False] * 2


def test_only_the_gate_takes_a_repositorys_one_slot_and_never_the_last(fleet):
    queue(fleet, HUGE)
    queue(fleet, OTHER)
    running = claim(fleet, 2)
    queue(fleet, SMALL)
    assert stopped(fleet, running) == [False, False]
    queue(fleet, HUGE, 2, kind="gate", cause="gate")
    assert stopped(fleet, running) == [False, True]
    attempts.give_back(fleet, running.pop())
    assert stopped(fleet, running + claim(fleet, 1)) == [False, False]


def test_a_plan_keeps_only_one_slot_while_a_push_waits(fleet):
    with fleet.store.write() as session:
        session.add(plan := UpgradePlan(title="v2", source="", wanted={}, kinds=[], created_by="ci"))
        session.flush()
        lease = {"state": "running", "due_at": now() + timedelta(minutes=1)}
        session.add_all(tasks := [PlanTask(plan_id=plan.id, repository_id=id, **lease) for id in (HUGE, OTHER)])
    assert stopped(fleet, tasks) == [False, False]
    queue(fleet, SMALL)
    assert stopped(fleet, tasks) == [False, True]


def test_workers_that_claim_at_once_share_the_slots_among_the_repositories(fleet):
    for repository in (HUGE, SMALL, OTHER):
        queue(fleet, repository, 10)
    assert {run.repository_id for run in at_once(3, lambda: verdicts.claim_next(fleet))} == {HUGE, SMALL, OTHER}
    rest = at_once(6, lambda: [run.id for run in iter(lambda: verdicts.claim_next(fleet), None)])
    assert (sum(map(len, rest)), {run.attempts for run in rows(fleet, Run)}) == (27, {1})


@pytest.mark.parametrize("either_database", ["postgresql"], indirect=True)
def test_a_claim_passes_over_a_repository_that_another_worker_has_locked(fleet):
    queue(fleet, HUGE)
    queue(fleet, SMALL)
    claimed = []
    with fleet.store.write() as session:
        heads.lock(session, HUGE)
        worker = threading.Thread(target=lambda: claimed.extend(claim(fleet, 1)))
        worker.start()
        worker.join(PATIENCE)
        assert [run.repository_id for run in claimed] == [SMALL]


def test_a_worker_stops_a_slow_run_whose_commit_a_newer_push_has_replaced(settings, monkeypatch):
    backend, answers = Backend(settings), []
    monkeypatch.setattr("crdgate_workers.worker.CHECK_SECONDS", 0)
    monkeypatch.setattr(scheduler, "SLOW", timedelta())
    queue_run(backend)
    attempts.settle(backend, verdicts.claim_next(backend), Outcome.error("over"))
    queue_run(backend, "b" * 40, ref="refs/heads/topic")

    def slow_check(checker, job, abandon):
        answers.append(abandon())
        queue_run(backend, "c" * 40, ref="refs/heads/topic")
        answers.append(abandon())
        monkeypatch.setattr("crdgate_workers.worker.GRACE_SECONDS", 0)
        answers.append(abandon())

    worker = Worker(backend, told_to_stop=lambda: False)
    monkeypatch.setattr(Checker, "run", slow_check)
    worker.execute(worker.claim())
    assert answers == [False, False, True]
    assert [run.sha for run in iter(worker.claim, None)] == ["c" * 40, "b" * 40]
