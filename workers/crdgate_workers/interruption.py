"""Tells when running work should be stopped for a newer push, or for someone who needs its slot."""

import logging
import time

from sqlalchemy.exc import SQLAlchemyError

from crdgate.backend.context import Backend
from crdgate.backend.jobs import attempts, scheduler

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
