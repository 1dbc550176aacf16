"""Jobs run in a long-lived child process: it keeps its caches, yet can be ended at any point, with all it started."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection, Pipe

import psutil

from crdgate.backend.logs import start_logging
from crdgate.backend.outcome import Outcome
from crdgate_workers.job import Job, judge

WATCH_SECONDS = 0.25


class Checker:
    """Takes one job at a time."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._seen: set[psutil.Process] = set()

    def start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if self._child and self._child[0].poll() is not None:
            self.stop()
        if self._child is None:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    env={name: value for name, value in os.environ.items() if not name.startswith("CRDGATE_")},
                    start_new_session=True,
                )
            self._child = process, ours
        return self._child

    def run(self, job: Job, abandon: Callable[[], bool]) -> Outcome | None:
        """Gives None if `abandon` came true first."""
        process, pipe = self.start()
        deadline = time.monotonic() + job.limits.run_seconds
        self._seen.clear()
        try:
            pipe.send(job)
            while not pipe.poll(min(WATCH_SECONDS, max(deadline - time.monotonic(), 0))):
                if abandon():
                    self.stop()
                    return None
                if time.monotonic() >= deadline:
                    self.stop()
                    return Outcome.error(f"not done after {job.limits.run_seconds} seconds (limits.run_seconds)")
                # Should the child crash, nothing else would say which processes were its own.
                self._seen = set(_descendants(process.pid))
            outcome: Outcome = pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return Outcome.error(f"the check crashed or ran out of memory (status {process.returncode})", retry=True)
        return outcome

    def stop(self) -> None:
        if self._child is None:
            return
        (process, pipe), self._child = self._child, None
        if process.poll() is None:
            process.send_signal(signal.SIGSTOP)  # so that it starts nothing more
            self._seen.update(_descendants(process.pid))
        _kill(self._seen)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        pipe.close()


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            # is_running also notices an id that was reused. A group's leader takes its newest children along.
            if process.is_running() and os.getpgid(process.pid) == process.pid:
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()


def _end_with_the_worker() -> None:
    os.read(0, 1)  # the worker never writes here, so this returns when it is gone
    _kill(_descendants(os.getpid()))
    os.killpg(os.getpid(), signal.SIGKILL)


def _serve(pipe: Connection) -> None:
    start_logging()
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send(judge(pipe.recv()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
