"""One command in a benchmark: its time from start to exit, and the memory of all its processes together."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from crdgate.source.manifests.cache import CACHE_NAME

SAMPLE_SECONDS = 0.005


@dataclass
class Contender:
    name: str
    command: list[str]
    folder: Path
    cache: Path
    one_core: bool = False
    warm: bool = True  # it finds the CRDs that an earlier run parsed, and nothing else
    exit_codes: tuple[int, ...] = (0, 1)  # 1 means that it found errors, which is still a complete run
    manifests: int = 0
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def label(self) -> str:
        return f"{self.name}, {'one core' if self.one_core else 'all cores'}{'' if self.warm else ', empty cache'}"

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run(self, timed: bool = True) -> str:
        """Returns the output. Watching memory slows a program down, so that is done only in a run that is not timed."""
        for folder in self.cache.glob("crdgate/*"):
            if not (self.warm and folder.name == CACHE_NAME):
                shutil.rmtree(folder)
        # No cluster may be asked for schemas.
        apart = {"XDG_CACHE_HOME": str(self.cache), "KUBECONFIG": os.devnull, "KUBERNETES_SERVICE_HOST": ""}
        with tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=os.environ | apart,
                stdout=output,
                preexec_fn=pin_to_one_core if self.one_core else None,
            )
            if timed:
                _, status, usage = os.wait4(process.pid, 0)
                self.seconds.append(time.perf_counter() - started)
                self.cpu_seconds.append(usage.ru_utime + usage.ru_stime)
                process.returncode = os.waitstatus_to_exitcode(status)
            while process.poll() is None:
                self.peak_bytes = max(self.peak_bytes, sum(map(proportional_bytes, family(process.pid))))
                time.sleep(SAMPLE_SECONDS)
            if process.returncode not in self.exit_codes:
                sys.exit(f"{self.name} exited with {process.returncode}, so there is nothing to time")
            output.seek(0)
            return output.read().decode()


def pin_to_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def family(pid: int) -> list[int]:
    """A process and all its descendants."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    found = [pid]
    for each in found:
        found += children.pop(each, [])
    return found


def proportional_bytes(pid: int) -> int:
    """PSS shares each page out among the processes that map it, so a sum over forked processes counts it once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
