"""What a worker process does, whoever wakes it: check runs, send the outbox, and sweep."""

import contextlib
import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from crdgate.backend import presync, snapshots
from crdgate.backend.context import Backend
from crdgate.backend.db.gate import GATE
from crdgate.backend.db.models import BRANCH, Repository, Run
from crdgate.backend.db.plans import PlanTask, UpgradePlan
from crdgate.backend.forges import Forge, GitRemote
from crdgate.backend.git import remotes
from crdgate.backend.jobs import attempts, leases, scheduler
from crdgate.backend.jobs.attempts import Work
from crdgate.backend.jobs.outcome import Outcome
from crdgate.backend.jobs.sweeper import sweep
from crdgate.backend.membership import Membership
from crdgate.backend.notify import outbox
from crdgate.backend.runs import baselines, clusters
from crdgate.backend.webhooks import polling
from crdgate.core.errors import CouldNotRun
from crdgate.engine.sync_request import SyncRequest
from crdgate_workers.checker import Checker, IdleCheckers
from crdgate_workers.commit_job import CommitJob
from crdgate_workers.gate_job import GateJob
from crdgate_workers.job import Job, Workspace
from crdgate_workers.plan_job import PlanJob


@contextlib.contextmanager
def one_retry_per_host(work: Work, data_dir: Path) -> Iterator[bool]:
    """Whether it may start: a host takes one repeated attempt at a time. The kernel frees the lock at a death."""
    with contextlib.ExitStack() as stack:
        may_start = True
        try:
            if work.attempts > 1:
                folder = os.open(data_dir, os.O_RDONLY)  # unlike a file, it needs no room on the disk
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # where folders cannot be locked, runs go on unguarded
            may_start = not isinstance(error, BlockingIOError)
        yield may_start


ASK_SECONDS = 1.0
GRACE_SECONDS = 2.0


class Interruption:
    """Stopping costs the checker its warm caches, so a reason must last a while: quick work ends by itself."""

    def __init__(self, backend: Backend, work: attempts.Work) -> None:
        self._backend, self._work = backend, work
        self._asked_at = time.monotonic()
        self._wanted_since: float | None = None

    def is_due(self) -> bool:
        if time.monotonic() - self._asked_at < ASK_SECONDS:
            return False
        self._asked_at = time.monotonic()
        try:
            is_wanted = scheduler.should_stop(self._backend, self._work)
        except SQLAlchemyError:  # renewing the lease logs that
            return False
        self._wanted_since = (self._wanted_since or self._asked_at) if is_wanted else None
        if self._wanted_since is None or self._asked_at - self._wanted_since < GRACE_SECONDS:
            return False
        attempts.log(self._work, logging.INFO, "stopped, to make way for another")
        return True


TICK_SECONDS = 1
LAST_SEND_SECONDS = 3
log = logging.getLogger(__name__)


class Worker:
    """The sweeper and each forge's outbox have threads of their own, so none waits behind a run or another forge."""

    def __init__(self, backend: Backend, told_to_stop: Callable[[], bool]) -> None:
        self.backend = backend
        self._told_to_stop = told_to_stop
        self._checkers = [Checker(backend.settings.data_dir / "cache") for _ in range(backend.settings.concurrency)]
        self._idle = IdleCheckers(self._checkers)
        self._mail = {forge: threading.Event() for forge in (*backend.forges, None)}
        self._stopped = False
        self._notifiers = [
            threading.Thread(target=self._send_outbox, args=(forge,), name="courier", daemon=True)
            for forge in self._mail
        ]

    def start(self) -> None:
        self._checkers[-1].start()
        for notifier in self._notifiers:
            notifier.start()
        threading.Thread(target=self._sweep, name="sweeper", daemon=True).start()
        for name, forge in self.backend.settings.forges.items():
            if forge.poll_seconds:
                threading.Thread(target=self._poll, args=(name,), name="poller", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        for mail in self._mail.values():
            mail.set()
        for checker in self._checkers:
            checker.stop()
        deadline = time.monotonic() + LAST_SEND_SECONDS
        for notifier in self._notifiers:
            notifier.join(max(deadline - time.monotonic(), 0))

    def claim(self) -> attempts.Work | None:
        try:
            return None if self._told_to_stop() else attempts.claim_next(self.backend)
        except SQLAlchemyError as error:
            _pause_after("claiming a run", error)
            return None

    def execute(self, work: attempts.Work) -> None:
        """If this fails, the lease runs out and a sweeper queues the work again."""
        backend = self.backend
        self._announce_mail(work)
        checker = self._idle.take(work.repository_id if isinstance(work, Run) else None)
        try:
            with (
                leases.renewing(backend, work) as lost,
                one_retry_per_host(work, backend.settings.data_dir) as may_start,
            ):
                outcome = self._attempt(checker, work, lost) if may_start else None
                if outcome is None:
                    attempts.give_back(backend, work, 0 if may_start else TICK_SECONDS)
                else:
                    attempts.settle(backend, work, outcome)
        except Exception as error:
            _pause_after(work, error)
        finally:
            self._idle.give_back(checker)
            self._announce_mail(work)

    def _attempt(self, checker: Checker, work: attempts.Work, lost: threading.Event) -> Outcome | None:
        try:
            job = job_for(self.backend, work)
        except CouldNotRun as error:
            return Outcome.error(str(error), retry=True)
        interruption = Interruption(self.backend, work)
        return checker.run(job, lambda: lost.is_set() or self._told_to_stop() or interruption.is_due())

    def _announce_mail(self, work: attempts.Work) -> None:
        if isinstance(work, Run):
            self._mail.get(work.repository.forge, self._mail[None]).set()

    def _send_outbox(self, forge: str | None) -> None:
        notifier, mail = outbox.Notifier(self.backend, forge), self._mail[forge]
        while True:
            mail.clear()
            is_last_round = self._stopped
            try:
                while notifier.send_next():
                    pass
            except Exception as error:
                _pause_after("sending the outbox", error)
            if is_last_round:
                return
            mail.wait(TICK_SECONDS)

    def _poll(self, forge: str) -> None:
        poller = polling.Poller(self.backend, forge)
        while not self._stopped:
            try:
                if not poller.poll_next():
                    time.sleep(TICK_SECONDS)
            except Exception as error:
                _pause_after("polling", error)

    def _sweep(self) -> None:
        while not self._stopped:
            try:
                sweep(self.backend, idle=len(self._idle) == len(self._checkers))
            except Exception as error:
                _pause_after("sweeping", error)
            time.sleep(TICK_SECONDS)


def job_for(backend: Backend, work: attempts.Work) -> Job:
    return _plan_job(backend, work) if isinstance(work, PlanTask) else _run_job(backend, work)


def _run_job(backend: Backend, run: Run) -> Job:
    workspace = _workspace(
        backend, run.repository, remotes.for_run(backend, _forge(backend, run.repository.forge), run)
    )
    if run.kind == GATE:
        stored = presync.find(backend, run.id)
        assert stored
        sources = {url: _forge(backend, forge).remote(name) for url, (forge, name) in stored.repositories.items()}
        default_ref = run.repository.default_ref or "refs/heads/main"
        return GateJob(workspace, SyncRequest.from_json(stored.body), sources, default_ref)
    with backend.store.read() as session:
        known = baselines.candidates(session, run.repository_id, run.destination or run.ref)
        own = baselines.candidates(session, run.repository_id, run.ref) if run.kind == BRANCH else known
    return CommitJob(workspace, run.ref, run.sha, run.destination, own.passed, known.passed, known.accepted)


def _plan_job(backend: Backend, task: PlanTask) -> PlanJob:
    with backend.store.read() as session:
        plan = session.get_one(UpgradePlan, task.plan_id)
        crds, read = plan.crds, task.repository_id or plan.source_repository_id
        repository = session.get_one(Repository, read) if read else None
    remote = _forge(backend, repository.forge).remote(repository.name) if repository else GitRemote("")
    ref = plan.wanted.get("ref") or (repository and repository.default_ref) or ""
    return PlanJob(
        _workspace(backend, repository, remote), ref, crds, plan.wanted.get("source"), plan.wanted.get("path", "")
    )


def _workspace(backend: Backend, repository: Repository | None, remote: GitRemote) -> Workspace:
    settings = backend.settings
    return Workspace(
        settings.data_dir / "mirrors",
        remote,
        settings.limits,
        settings.fetch,
        snapshots.on_disk(backend),
        settings.policies,
        settings.rules,
        clusters.membership(backend, repository.forge, repository.name) if repository else Membership(),
    )


def _forge(backend: Backend, name: str) -> Forge:
    if name not in backend.forges:
        raise CouldNotRun(f"the worker's settings have no forge named {name}")
    return backend.forges[name]


def _pause_after(doing: str | attempts.Work, error: Exception) -> None:
    cause, is_a_bug = str(error).partition("\n")[0], not isinstance(error, SQLAlchemyError)
    if isinstance(doing, str):
        log.error("%s failed: %s", doing, cause, exc_info=is_a_bug)
    else:
        attempts.log(doing, logging.ERROR, f"failed: {cause}", exc_info=is_a_bug)
    time.sleep(TICK_SECONDS)
