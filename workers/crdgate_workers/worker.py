"""What a worker process does, whoever wakes it: check runs, send the outbox, and sweep."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from sqlalchemy.exc import SQLAlchemyError

from crdgate.backend import baselines, clusters, gate, outbox, plans, polling, remotes, runs, snapshots
from crdgate.backend.context import Backend
from crdgate.backend.forges import Remote
from crdgate.backend.leases import renewing
from crdgate.backend.outcome import Outcome
from crdgate.backend.store.gate import GATE
from crdgate.backend.store.models import BRANCH, Repository, Run
from crdgate.backend.store.plans import PlanTask, UpgradePlan
from crdgate.backend.sweeper import sweep
from crdgate.errors import CouldNotRun
from crdgate.gate.question import Question
from crdgate_workers.checker import Checker
from crdgate_workers.gate_job import GateJob
from crdgate_workers.idle import IdleCheckers
from crdgate_workers.interruption import Interruption
from crdgate_workers.job import Job
from crdgate_workers.plan_job import PlanJob
from crdgate_workers.suspects import apart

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
        self._couriers = [
            threading.Thread(target=self._send_outbox, args=(forge,), name="courier", daemon=True)
            for forge in self._mail
        ]

    def start(self) -> None:
        self._checkers[-1].start()
        for courier in self._couriers:
            courier.start()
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
        for courier in self._couriers:
            courier.join(max(deadline - time.monotonic(), 0))

    def claim(self) -> Run | PlanTask | None:
        try:
            return None if self._told_to_stop() else runs.claim_next(self.backend) or plans.claim_next(self.backend)
        except SQLAlchemyError as error:
            _pause_after("claiming a run", error)
            return None

    def execute(self, run: Run | PlanTask) -> None:
        """If this fails, the lease runs out and a sweeper queues the run again."""
        if isinstance(run, PlanTask):
            self._execute_task(run)
            return
        mail = self._mail.get(run.repository.forge, self._mail[None])
        mail.set()
        checker = self._idle.take(run.repository_id)
        try:
            with (
                renewing(lambda: runs.renew(self.backend, run), self.backend.settings.lease_seconds) as lost,
                apart(run, self.backend.settings.data_dir) as may_start,
            ):
                outcome = self._judge(checker, run, self._abandon(run, lost)) if may_start else None
                if outcome is None:
                    runs.give_back(self.backend, run, 0 if may_start else TICK_SECONDS)
                else:
                    runs.settle(self.backend, run, outcome)
        except Exception as error:
            _pause_after(f"run {run.id}", error)
        finally:
            self._idle.give_back(checker)
            mail.set()

    def _execute_task(self, task: PlanTask) -> None:
        checker = self._idle.take()
        try:
            with renewing(lambda: plans.renew(self.backend, task), self.backend.settings.lease_seconds) as lost:
                try:
                    job = plan_job_for(self.backend, task)
                    outcome = checker.run(job, self._abandon(task, lost))
                except CouldNotRun as error:
                    outcome = Outcome.error(str(error), retry=True)
                if outcome is None:
                    plans.give_back(self.backend, task)
                else:
                    plans.settle(self.backend, task, outcome)
        except Exception as error:
            _pause_after(f"plan {task.plan_id}", error)
        finally:
            self._idle.give_back(checker)

    def _abandon(self, work: Run | PlanTask, lost: threading.Event) -> Callable[[], bool]:
        interruption = Interruption(self.backend, work)
        return lambda: lost.is_set() or self._told_to_stop() or interruption.is_due()

    def _judge(self, checker: Checker, run: Run, abandon: Callable[[], bool]) -> Outcome | None:
        try:
            job = (gate_job_for if run.kind == GATE else job_for)(self.backend, run)
        except CouldNotRun as error:
            return Outcome.error(str(error), retry=True)
        return checker.run(job, abandon)

    def _send_outbox(self, forge: str | None) -> None:
        courier, mail = outbox.Courier(self.backend, forge), self._mail[forge]
        while True:
            mail.clear()
            is_last_round = self._stopped
            try:
                while courier.send_next():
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


def job_for(backend: Backend, run: Run) -> Job:
    forge = backend.forges.get(run.repository.forge)
    if forge is None:
        raise CouldNotRun(f"the worker's settings have no forge named {run.repository.forge}")
    with backend.store.read() as session:
        known = baselines.candidates(session, run.repository_id, run.destination or run.ref)
        own = baselines.candidates(session, run.repository_id, run.ref) if run.kind == BRANCH else known
    mirrors, remote = backend.settings.data_dir / "mirrors", remotes.for_run(backend, forge, run)
    return Job(
        mirrors,
        remote,
        run.ref,
        run.sha,
        backend.settings.limits,
        run.destination,
        own.passed,
        known.passed,
        known.accepted,
        backend.settings.fetch,
        snapshots.on_disk(backend),
        backend.settings.policies,
        backend.settings.rules,
        membership=clusters.membership(backend, run.repository.forge, run.repository.name),
    )


def gate_job_for(backend: Backend, run: Run) -> GateJob:
    asked = gate.find(backend, run.id)
    assert asked
    if unknown := {forge for forge, _ in asked.repositories.values()} - backend.forges.keys():
        raise CouldNotRun(f"the worker's settings have no forge named {min(unknown)}")
    sources = {url: backend.forges[forge].remote(name) for url, (forge, name) in asked.repositories.items()}
    default_ref = run.repository.default_ref or "refs/heads/main"
    return GateJob(job_for(backend, run), Question.from_json(asked.body), sources, default_ref)


def plan_job_for(backend: Backend, task: PlanTask) -> PlanJob:
    settings = backend.settings
    with backend.store.read() as session:
        plan = session.get_one(UpgradePlan, task.plan_id)
        crds, read = plan.crds, task.repository_id or plan.source_repository_id
        repository = session.get_one(Repository, read) if read else None
    usual = Job(settings.data_dir / "mirrors", Remote(""), "", "", settings.limits, fetch=settings.fetch)
    usual = replace(usual, snapshots=snapshots.on_disk(backend), policies=settings.policies, rules=settings.rules)
    if repository:
        if repository.forge not in backend.forges:
            raise CouldNotRun(f"the worker's settings have no forge named {repository.forge}")
        usual = replace(
            usual,
            remote=backend.forges[repository.forge].remote(repository.name),
            ref=plan.wanted.get("ref") or repository.default_ref or "",
            membership=clusters.membership(backend, repository.forge, repository.name),
        )
    return PlanJob(usual, crds, plan.wanted.get("source"), plan.wanted.get("path", ""))


def _pause_after(doing: str, error: Exception) -> None:
    is_expected = isinstance(error, SQLAlchemyError)
    log.error("%s failed: %s", doing, str(error).partition("\n")[0], exc_info=not is_expected)
    time.sleep(TICK_SECONDS)
