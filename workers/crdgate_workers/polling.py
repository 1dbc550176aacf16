"""The worker that needs no broker: it asks the database."""

import signal
import threading
import time

from crdgate.backend.context import Backend
from crdgate_workers.worker import Worker

POLL_SECONDS = 0.05


def poll(backend: Backend) -> None:
    """Works until SIGTERM or SIGINT, and then gives its runs back to the queue."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    worker = Worker(backend, told_to_stop=lambda: bool(signals))
    worker.start()
    busy: list[threading.Thread] = []
    while not signals:
        busy = [thread for thread in busy if thread.is_alive()]
        if len(busy) >= backend.settings.concurrency:
            busy[0].join(POLL_SECONDS)
        elif run := worker.claim():
            busy.append(threading.Thread(target=worker.execute, args=(run,), daemon=True))
            busy[-1].start()
        else:
            time.sleep(POLL_SECONDS)
    for thread in busy:
        thread.join()
    worker.stop()
