"""Runs `crdgate check` with its memory and time capped, and says how that ended."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MEMORY_BYTES = 4 * 1024**3  # of address space, for each process
CPU_SECONDS = 60
DEADLINE_SECONDS = 300
# A process starts with its parent's peak memory, so a small one stands between and reports on its child.
_MEASURE = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, *sys.argv[1:]]), 0)
print("\\n", os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Outcome:
    right: bool
    said: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        figures = f"{self.seconds:6.1f} {self.cpu_seconds:6.1f} {self.peak_bytes / 1e6:5.0f}"
        return f"{'right' if self.right else 'WRONG'} {figures}  {self.said}"


Trial = Callable[[Path], Iterator[Outcome]]


def cap(pid: int = 0) -> None:
    resource.prlimit(pid, resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.prlimit(pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def check(folder: Path, arguments: list[str], code: int, words: str, **variables: str) -> Outcome:
    """It is right if it exits with `code` and its report holds `words`."""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / ".cache")} | variables
    command = [sys.executable, "-S", "-c", _MEASURE, "-m", "crdgate", "check", *arguments]
    started = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, preexec_fn=cap, start_new_session=True
        )
        deadline = threading.Timer(DEADLINE_SECONDS, os.killpg, (process.pid, signal.SIGKILL))
        deadline.start()
        try:
            if process.wait():
                return Outcome(False, "stopped at the deadline", time.monotonic() - started, 0, 0)
        finally:
            deadline.cancel()
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        report, ended, cpu_seconds, kilobytes = (b"-" + output.read()).decode().rsplit(None, 3)
    right = int(ended) == code and words in " ".join(report.split()) and "Traceback" not in report
    said = f"exit {ended}: {words if right else ' '.join(report[1:300].split())}"
    return Outcome(right, said, time.monotonic() - started, float(cpu_seconds), int(kilobytes) * 1024)
