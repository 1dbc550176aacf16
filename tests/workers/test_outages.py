"""What is not a commit's fault costs it neither its verdict nor its attempts."""

import errno
import os
import socket
from datetime import timedelta
from pathlib import Path

import pytest
import redis
from sqlalchemy import update

from crdgate.backend import mirror
from crdgate.backend.context import Backend
from crdgate.backend.db.models import Run, now
from crdgate.backend.forges.base import GitRemote
from crdgate.backend.jobs import attempts, queue
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.jobs.sweeper import sweep
from crdgate.backend.mirror import Mirror
from crdgate.backend.runs import outages, verdicts
from crdgate.backend.settings import LimitSettings
from crdgate.core.errors import MirrorError
from crdgate_workers import job
from crdgate_workers.job import run_job
from crdgate_workers.job_builder import job_for
from crdgate_workers.worker import Worker
from tests.support import require
from tests.support.servers import GitServer
from tests.support.service import GOOD, make_due, queue_run, rows
from tests.support.story import EAST, WEST, Story, app_of

MAIN = "refs/heads/main"


@pytest.mark.parametrize(
    "answer",
    [(500, {}, b""), (429, {}, b""), (200, {"Content-Length": 100}, b"")],
    ids=["500", "429", "cut off"],
)
def test_a_forge_that_fails_half_way_through_a_fetch_is_out_and_does_not_cost_the_mirror(tmp_path, answer):
    with GitServer(tmp_path) as server:
        origin = server.repository("app")
        copy = Mirror(tmp_path / "mirror", GitRemote(origin.url), 10**6, 60)
        first = copy.fetch_commit(origin.commit(GOOD), MAIN)
        server.add("app/git-upload-pack", lambda _: answer)
        with pytest.raises(MirrorError) as failure:
            copy.fetch_commit(origin.commit(), MAIN)
        assert failure.value.outage
        assert copy.fetch_commit(first, MAIN) == first


def test_a_silent_forge_is_out_long_before_the_runs_time_is_up(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "SILENT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(MirrorError) as failure:
        Mirror(tmp_path, GitRemote(f"http://127.0.0.1:{silent.getsockname()[1]}/app"), 10**6, 30).tips([MAIN])
    assert failure.value.outage


@pytest.mark.parametrize("where", ["mirror", "mirror, and git does not say why", "scratch folder"])
def test_a_run_waits_for_room_on_the_disk_without_using_up_its_attempts(tmp_path, monkeypatch, where):
    def no_room(*_, **__):
        raise MirrorError("cannot update ref") if "why" in where else OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    require("kustomize")
    story = Story(tmp_path)
    story.announce(story.commit(GOOD | {"kustomization.yaml": "resources: [crd.yaml, orders.yaml]"}))
    with monkeypatch.context() as patch:
        patch.setattr(*((Path, "write_bytes") if where == "scratch folder" else (Mirror, "_fetch")), no_room)
        patch.setattr(job, "LEAST_FREE_BYTES", 2**62 if "why" in where else 0)
        run = verdicts.claim_next(story.backend)
        attempts.settle(story.backend, run, run_job(job_for(story.backend, run)))
    assert [(run.description, run.attempts) for run in rows(story.backend, Run)] == [("Waiting for disk space", 0)]
    make_due(story.backend, Run)
    story.work()
    assert [run.state for run in rows(story.backend, Run)] == ["success"]


def sweep_and_work(story, times=1):
    for _ in range(times):
        make_due(story.backend, Run)
        sweep(story.backend, idle=False)
        story.work()


@pytest.mark.parametrize("cause", ["forge", "disk"])
def test_runs_that_an_outage_ended_are_checked_in_order_once_it_is_over(tmp_path, database_url, monkeypatch, cause):
    def fail(*_):
        raise MirrorError("503", outage=True) if cause == "forge" else OSError(errno.ENOSPC, "full")

    story = Story(tmp_path, database_url=database_url, limits=LimitSettings.model_construct(outage_seconds=0))
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "fetch_commit", fail)
        commits = [story.push(WEST), story.push(EAST), story.push(WEST, "topic", "main")]
        sweep_and_work(story)
        link = story.backend.links.url(story.posted(commits[0])[-1].run)
        sweep_and_work(story, 3)
        assert app_of(story.backend).test_client().get(link).status_code == 200
        assert {(*story.history(sha), len(story.runs(sha))) for sha in commits} == {("pending", "error", "error", 2)}
        sweep(story.backend, idle=False)
        assert verdicts.claim_next(story.backend) is None
    sweep_and_work(story)
    assert [story.status(sha) for sha in commits] == ["success", "failure", "success"]
    count = len(rows(story.backend, Run))
    sweep_and_work(story)
    assert (len(rows(story.backend, Run)), story.view(commits[0])["cause"]) == (count, "outage")
    story.backend.store.disconnect()


def test_the_pauses_of_an_outage_do_not_read_as_a_queue_that_no_worker_takes(settings):
    backend = Backend(settings)
    queue_run(backend)
    with backend.store.write() as session:
        session.execute(update(Run).values(cause=outages.CAUSE, created_at=now() - timedelta(days=2)))
    metrics = app_of(backend).test_client().get("/metrics").text
    assert 0 < float(metrics.partition("\ncrdgate_runs_oldest_queued_seconds ")[2].split()[0]) < 86_400


def test_few_repositories_try_at_a_time_and_none_for_ever_or_after_a_crash(settings):
    backend = Backend(
        settings.model_copy(update={"limits": LimitSettings.model_construct(outage_seconds=0, run_attempts=1)})
    )
    for name in ("crash", "old", *"abcde"):
        queue_run(backend, repository=f"ci/{name}")
        attempts.settle(backend, verdicts.claim_next(backend), Outcome.error("no", retry=True, outage=name != "crash"))
    with backend.store.write() as session:
        session.execute(update(Run).filter_by(id=2).values(outage_since=now() - outages.GIVE_UP_AFTER))
    make_due(backend, Run)
    tried = []
    for _ in range(2):
        for _ in range(3):
            outages.queue_due(backend)
        tried.append(list(iter(lambda: verdicts.claim_next(backend), None)))
        for run in tried[-1]:
            attempts.settle(backend, run, Outcome.error("the commit is gone"))
    assert [len(runs) for runs in tried] == [3, 2]
    assert {run.repository.name[3:] for runs in tried for run in runs} == set("abcde")


def test_messages_do_not_pile_up_while_no_worker_takes_them(settings, redis_url):
    waker = queue.Queue(settings.model_copy(update={"broker_url": redis_url}))
    for _ in range(2 * queue.ENOUGH_WAITING):
        waker.wake(1)
    with redis.Redis.from_url(redis_url) as client:
        assert client.llen(queue.QUEUE) == queue.ENOUGH_WAITING


def test_runs_that_lost_their_worker_are_not_tried_side_by_side_again(settings, monkeypatch):
    backend = Backend(settings.model_copy(update={"concurrency": 3}))
    for name in ("fatal", "innocent"):
        queue_run(backend, repository=f"ci/{name}")
        attempts.settle(backend, verdicts.claim_next(backend), Outcome.error("the worker died", retry=True))
    make_due(backend, Run)
    queue_run(backend, repository="ci/new")
    worker, started = Worker(backend, told_to_stop=lambda: False), []
    claimed = {run.repository.name: run for run in iter(worker.claim, None)}

    def check(checker, run, lost):
        started.append(run.repository.name)
        if run is claimed["ci/fatal"]:
            worker.execute(claimed["ci/innocent"])
            worker.execute(claimed["ci/new"])
        return Outcome.error("done")

    monkeypatch.setattr(worker, "_attempt", check)
    worker.execute(claimed["ci/fatal"])
    assert started == ["ci/fatal", "ci/new"]
    make_due(backend, Run)
    worker.execute(again := worker.claim())
    assert (started[-1], again.attempts) == ("ci/innocent", 2)
