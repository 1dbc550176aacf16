import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text, update

from crdgate.backend.context import Backend
from crdgate.backend.db.models import Base, Message, Run, now
from crdgate.backend.jobs import attempts, leases
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.jobs.sweeper import sweep
from crdgate.backend.runs import verdicts
from crdgate.core.errors import CouldNotRun
from crdgate.core.findings import Result
from crdgate_workers.job import run_job
from crdgate_workers.job_builder import job_for
from tests.support import PATIENCE, free_port, run_crdgate
from tests.support.service import make_due, queue_run, rows

PASSED = Outcome("success", "Passed", Result(checked=1).to_json())


def at_once(count, work):
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: (barrier.wait(), work())[1], range(count)))


def statuses(backend):
    return [message.body["state"] for message in rows(backend, Message)]


def test_the_migrations_give_the_tables_of_the_models(backend):
    with backend.store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_processes_that_start_together_all_find_the_database_ready(either_database):
    env = {"CRDGATE_DATA_DIR": str(either_database.data_dir), "CRDGATE_DATABASE_URL": either_database.database_url}
    done = at_once(3, lambda: run_crdgate("token", "list", env=env))
    assert [(future.returncode, future.stderr) for future in done] == [(0, "")] * 3


def test_a_database_from_a_newer_release_is_refused(backend):
    with backend.store.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(CouldNotRun, match="newer crdgate"):
        Backend(backend.settings)


def test_a_database_that_is_down_is_named_without_its_password(settings):
    url = f"postgresql://crdgate:hunter2@127.0.0.1:{free_port()}/db"
    with pytest.raises(CouldNotRun, match="database_url") as refusal:
        Backend(settings.model_copy(update={"database_url": url}))
    assert "hunter2" not in str(refusal.value)


def test_a_link_made_on_one_host_opens_on_another(settings, postgres_url, tmp_path):
    one, other = (
        Backend(settings.model_copy(update={"database_url": postgres_url, "data_dir": tmp_path / name}))
        for name in "ab"
    )
    run = queue_run(one)
    assert other.links.opens(run, one.links.url(run).partition("sig=")[2])
    one.store.disconnect()


@pytest.mark.parametrize("delivery_id", ["the-same", None])
def test_deliveries_of_one_push_that_race_make_one_run(backend, delivery_id):
    assert len(set(at_once(6, lambda: queue_run(backend, delivery_id=delivery_id).id))) == 1
    assert statuses(backend) == ["pending"]


def test_workers_that_race_claim_each_run_once(backend):
    queued = [queue_run(backend, repository=f"ci/{number}").id for number in range(1, 21)]
    claimed = at_once(4, lambda: [run.id for run in iter(lambda: verdicts.claim_next(backend), None)])
    assert sorted(run_id for share in claimed for run_id in share) == queued


def test_a_worker_that_lost_its_lease_stores_nothing(backend):
    queue_run(backend)
    slow = verdicts.claim_next(backend)
    make_due(backend, Run)
    sweep(backend, idle=False)
    successor = verdicts.claim_next(backend)
    assert not leases.renew(backend, slow)
    assert not attempts.settle(backend, slow, Outcome.error("late"))
    assert attempts.settle(backend, successor, PASSED)
    assert statuses(backend) == ["pending", "success"]


def test_a_renewed_lease_is_not_swept(backend):
    queue_run(backend)
    run = verdicts.claim_next(backend)
    make_due(backend, Run)
    assert leases.renew(backend, run)
    sweep(backend, idle=False)
    assert not attempts.settle(backend, run, Outcome.error("from a sweeper that looked earlier"), only_if_expired=True)
    assert rows(backend, Run)[0].state == "running"


def test_a_commit_that_kills_every_worker_ends_as_error(backend):
    queue_run(backend)
    while verdicts.claim_next(backend):
        make_due(backend, Run)
        sweep(backend, idle=False)
    (run,) = rows(backend, Run)
    assert (run.state, run.description) == ("error", "Could not check: the worker died during attempt 3")
    assert statuses(backend) == ["pending", "error"]


def test_a_run_that_is_given_back_loses_no_attempt(backend):
    queue_run(backend)
    attempts.give_back(backend, verdicts.claim_next(backend))
    assert verdicts.claim_next(backend).attempts == 1


def test_only_a_new_delivery_revives_a_run_and_only_from_error(backend):
    first = queue_run(backend, delivery_id="1")
    attempts.settle(backend, verdicts.claim_next(backend), Outcome.error("the forge refused the token"))
    assert queue_run(backend, delivery_id="1").state == "error"
    assert queue_run(backend, delivery_id="2").state == "queued"
    attempts.settle(backend, verdicts.claim_next(backend), PASSED)
    last = queue_run(backend, delivery_id="3")
    assert (last.id, last.state) == (first.id, "success")


def test_text_that_databases_refuse_does_not_lose_the_verdict(backend):
    queue_run(backend)
    report = Result(notes=("\0\udc80",)).to_json()
    assert attempts.settle(backend, verdicts.claim_next(backend), Outcome("failure", "a\0b\udc80", report))
    assert rows(backend, Run)[0].description == "a\ufffdb?"


def test_a_forge_that_refuses_connections_costs_no_attempt_until_the_outage_is_too_long(backend):
    queue_run(backend)
    for _ in range(4):
        run = verdicts.claim_next(backend)
        attempts.settle(backend, run, refused := run_job(job_for(backend, run)))
        make_due(backend, Run)
    assert [(run.state, run.attempts) for run in rows(backend, Run)] == [("queued", 0)]
    with backend.store.write() as session:
        session.execute(update(Run).values(outage_since=now() - timedelta(minutes=10)))
    attempts.settle(backend, verdicts.claim_next(backend), refused)
    assert statuses(backend) == ["pending", "error"]


def test_without_a_broker_a_push_wakes_the_waiting_worker_and_a_flood_blocks_nobody(backend):
    backend.queue.open_pipe()
    waiter = threading.Thread(target=backend.queue.wait, args=(3600,), daemon=True)
    waiter.start()
    queue_run(backend)
    waiter.join(PATIENCE)
    assert not waiter.is_alive()
    for _ in range(70_000):  # more than a pipe holds
        backend.queue.wake(1)
