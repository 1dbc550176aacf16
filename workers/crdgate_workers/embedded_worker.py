"""The worker of `crdgate serve`. It needs no broker, since it polls the database."""

import signal
import threading

from crdgate.backend.context import Backend
from crdgate.backend.jobs.attempts import Work
from crdgate_workers.worker import Worker

POLL_SECONDS = 0.5


def poll(backend: Backend) -> None:
    """Works until SIGTERM or SIGINT, and then gives its runs back to the queue."""
    signals: list[int] = []
    busy: set[threading.Thread] = set()
    backend.queue.open_pipe()

    def stop(number: int, _: object) -> None:
        signals.append(number)
        backend.queue.wake(1)

    def execute(work: Work) -> None:
        try:
            worker.execute(work)
        finally:
            busy.remove(threading.current_thread())
            backend.queue.wake(1)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    worker = Worker(backend, told_to_stop=lambda: bool(signals))
    worker.start()
    while not signals:
        if len(busy) < backend.settings.concurrency and (work := worker.claim()):
            busy.add(thread := threading.Thread(target=execute, args=(work,), daemon=True))
            thread.start()
        else:
            backend.queue.wait(POLL_SECONDS)
    for thread in list(busy):
        thread.join()
    worker.stop()
