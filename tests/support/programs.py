"""Finding, running and ending programs."""

import contextlib
import errno
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, TypeVar

import pytest

CRDGATE = (sys.executable, "-m", "crdgate")
T = TypeVar("T")
PATIENCE = 180  # seconds for anything that must happen: only a failing test waits this long, and machines get busy
# Below the ranges from which Linux and macOS take the ports of outgoing connections and of `bind` to port 0.
PORTS = range(12_000, 30_000)
_reserved: deque[socket.socket] = deque()
# Its input ends when we die, however that comes about. Then it ends process $1 and its group, as `running` would.
_WATCHDOG = """
read _
kill -s "$2" "$1"
for _ in 1 2 3 4 5; do kill -s 0 "$1" && sleep 1; done
kill -s KILL -- "-$1"
"""


def require(program: str) -> str:
    """The path of `program`. Skips the test when it is not installed, which fails the run under CI=true."""
    path = shutil.which(program)
    if path is None:
        pytest.skip(f"{program} is not on PATH (`make test` installs it when micromamba, mamba or conda is there)")
    return path


def free_port() -> int:
    """A free loopback port. The UDP port of that number stays bound for a while, so that no other test is given it."""
    while True:
        address, reservation = ("127.0.0.1", secrets.choice(PORTS)), socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError as error:
            reservation.close()
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            _reserved.append(reservation)
            if len(_reserved) > 64:
                _reserved.popleft().close()
            return address[1]


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = PATIENCE) -> T:
    """Calls `probe` until it returns something true, and returns that."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {seconds} s")
        time.sleep(pause)
        pause = min(pause * 1.2, 0.25)  # asking often would slow what we wait for
    return value


class Process(Popen[Any]):
    """A program in a process group of its own, so that its children can be ended with it. It never outlives us."""

    started = 0

    def __init__(
        self, command: Iterable[object], log: str | Path | None = None, stop: int = signal.SIGTERM, **options: Any
    ) -> None:
        self.log = Path(log) if log else None
        with contextlib.ExitStack() as stack:
            if self.log:
                options |= {"stdout": stack.enter_context(self.log.open("ab")), "stderr": subprocess.STDOUT}
            options.setdefault("stdin", DEVNULL)
            super().__init__([str(word) for word in command], **options | {"start_new_session": True})
        watchdog = [
            "/bin/sh",
            "-c",
            _WATCHDOG,
            "watchdog",
            str(self.pid),
            signal.Signals(stop).name.removeprefix("SIG"),
        ]
        self._watchdog = Popen(watchdog, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, cwd="/", start_new_session=True)
        Process.started += 1

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def wait_until(self, what: str, probe: Callable[[], T | None], seconds: float = PATIENCE) -> T:
        """As wait_for, but stops at once if the program dies, and shows the end of its log."""

        def probe_while_alive() -> T | None:
            if self.poll() is not None:
                raise RuntimeError(f"{what}: the program exited with {self.returncode}:\n{self.output()[-3000:]}")
            return probe()

        try:
            return wait_for(what, probe_while_alive, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.output()[-3000:]}") from None

    def kill_group(self) -> None:
        """Ends the program and its children with no chance to clean up, as a crash would."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        with self._watchdog:
            self._watchdog.kill()


@contextlib.contextmanager
def running(
    command: Iterable[object], *, log: str | Path | None = None, stop: int = signal.SIGTERM, **options: Any
) -> Iterator[Process]:
    """Runs `command` for the length of the block. Its output goes to the file `log`, if one is given."""
    process = Process(command, log, stop, **options)
    try:
        yield process
    finally:
        process.send_signal(stop)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill_group()


def run(*command: object, **options: Any) -> str:
    """The standard output of a command that must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def run_crdgate(
    *args: object,
    cwd: str | Path | None = None,
    input: str | bytes = "",
    env: dict[str, str] | None = None,
    timeout: float = PATIENCE,
) -> subprocess.CompletedProcess[str]:
    """Runs the command line as a user would. `input` is text or bytes; `env` adds to the environment."""
    done = subprocess.run(
        [*CRDGATE, *map(str, args)],
        cwd=cwd,
        input=input.encode() if isinstance(input, str) else input or b"",
        env=os.environ | (env or {}),
        capture_output=True,
        timeout=timeout,
    )
    return subprocess.CompletedProcess(done.args, done.returncode, done.stdout.decode(), done.stderr.decode())
