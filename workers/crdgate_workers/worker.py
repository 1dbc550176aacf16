"""What a worker process does, whoever wakes it: check runs, send the outbox, and sweep."""

import logging
import threading
import time
from collections.abc import Callable

from sqlalchemy.exc import SQLAlchemyError

from crdgate.backend import outbox, runs
from crdgate.backend.context import Backend
from crdgate.backend.leases import renewing
from crdgate.backend.outcome import Outcome
from crdgate.backend.store.models import Run
from crdgate.backend.sweeper import sweep
from crdgate_workers.checker import Checker
from crdgate_workers.job import Job

TICK_SECONDS = 1
LAST_SEND_SECONDS = 3
log = logging.getLogger(__name__)


class Worker:
    """The outbox and the sweeper have threads of their own, so neither waits behind a long run."""

    def __init__(self, backend: Backend, told_to_stop: Callable[[], bool]) -> None:
        self.backend = backend
        self._told_to_stop = told_to_stop
        self._checkers = [Checker() for _ in range(backend.settings.concurrency)]
        self._idle = list(self._checkers)  # a stack, so that the one with the warmest caches is used first
        self._mail = threading.Event()
        self._stopped = False
        self._courier = threading.Thread(target=self._send_outbox, name="courier", daemon=True)

    def start(self) -> None:
        self._idle[-1].start()
        self._courier.start()
        threading.Thread(target=self._sweep, name="sweeper", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._mail.set()
        for checker in self._checkers:
            checker.stop()
        self._courier.join(LAST_SEND_SECONDS)

    def claim(self) -> Run | None:
        try:
            return None if self._told_to_stop() else runs.claim_next(self.backend)
        except SQLAlchemyError as error:
            _pause_after("claiming a run", error)
            return None

    def execute(self, run: Run) -> None:
        """If this fails, the lease runs out and a sweeper queues the run again."""
        self._mail.set()
        checker = self._idle.pop()
        try:
            with renewing(lambda: runs.renew(self.backend, run), self.backend.settings.lease_seconds) as lost:
                outcome = self._judge(checker, run, lambda: lost.is_set() or self._told_to_stop())
                if outcome is None:
                    runs.give_back(self.backend, run)
                else:
                    runs.settle(self.backend, run, outcome)
        except Exception as error:
            _pause_after(f"run {run.id}", error)
        finally:
            self._idle.append(checker)
            self._mail.set()

    def _judge(self, checker: Checker, run: Run, abandon: Callable[[], bool]) -> Outcome | None:
        settings, forge = self.backend.settings, self.backend.forges.get(run.repository.forge)
        if forge is None:
            return Outcome.error(f"the worker's settings have no forge named {run.repository.forge}", retry=True)
        job = Job(settings.data_dir / "mirrors", forge.remote(run.repository.name), run.ref, run.sha, settings.limits)
        return checker.run(job, abandon)

    def _send_outbox(self) -> None:
        while True:
            self._mail.clear()
            is_last_round = self._stopped
            try:
                while outbox.send_next(self.backend):
                    pass
            except Exception as error:
                _pause_after("sending the outbox", error)
            if is_last_round:
                return
            self._mail.wait(TICK_SECONDS)

    def _sweep(self) -> None:
        while not self._stopped:
            try:
                sweep(self.backend, idle=len(self._idle) == len(self._checkers))
            except Exception as error:
                _pause_after("sweeping", error)
            time.sleep(TICK_SECONDS)


def _pause_after(doing: str, error: Exception) -> None:
    is_expected = isinstance(error, SQLAlchemyError)
    log.error("%s failed: %s", doing, str(error).partition("\n")[0], exc_info=not is_expected)
    time.sleep(TICK_SECONDS)
