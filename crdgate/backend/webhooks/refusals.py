"""Counts refused webhooks. Anyone can send one, so no request may add a row of its own or be sure of a write."""

import logging
import threading
from collections import Counter
from time import monotonic
from typing import Literal

from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from crdgate.backend.db import Store, insert_new
from crdgate.backend.db.models import now
from crdgate.backend.db.refusals import RefusalCount

Reason = Literal["unknown-forge", "too-large", "bad-signature", "unreadable"]
WRITE_EVERY_SECONDS = 5
log = logging.getLogger(__name__)


class Tally:
    """A process's count. What comes between two writes is stored with the next."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._unwritten: Counter[tuple[str, Reason]] = Counter()
        self._quiet_until: dict[tuple[str, Reason], float] = {}

    def add(self, forge: str, reason: Reason) -> None:
        key = (forge, reason)
        with self._lock:
            self._unwritten[key] += 1
            if monotonic() < self._quiet_until.get(key, 0):
                return
            self._quiet_until[key] = monotonic() + WRITE_EVERY_SECONDS
            times = self._unwritten.pop(key)
        row = update(RefusalCount).filter_by(forge=forge, reason=reason)
        try:
            with self._store.write() as session:
                if not insert_new(session, RefusalCount, forge=forge, reason=reason, times=times):
                    session.execute(row.values(times=RefusalCount.times + times, last_at=now()))
        except SQLAlchemyError as error:  # the sender is still to hear why it was refused
            log.warning("could not count a refused webhook: %s", type(error).__name__)
