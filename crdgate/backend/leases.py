"""Keeps a claim alive while its holder works."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

log = logging.getLogger(__name__)


@contextmanager
def renewing(renew: Callable[[], bool], lease_seconds: float) -> Iterator[threading.Event]:
    """Calls `renew` well before each expiry. The event is set once it says that the claim is lost."""
    done, lost = threading.Event(), threading.Event()

    def keep() -> None:
        while not done.wait(lease_seconds / 4):
            try:
                if not renew():
                    lost.set()
                    return
            except SQLAlchemyError as error:
                log.warning("could not renew a lease: %s", error)

    thread = threading.Thread(target=keep, name="lease", daemon=True)
    thread.start()
    try:
        yield lost
    finally:
        done.set()
        thread.join()
