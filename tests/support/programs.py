"""Finding, running and ending programs."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

CRDGATE = (sys.executable, "-m", "crdgate")
T = TypeVar("T")
_ports_given: set[int] = set()


def require(program: str) -> str:
    """The path of `program`. Skips the test when it is not installed, which fails the run under CI=true."""
    path = shutil.which(program)
    if path is None:
        pytest.skip(f"{program} is not on PATH (`make test` installs it when micromamba, mamba or conda is there)")
    return path


def free_port() -> int:
    """A loopback port that is free now, and that this process has not handed out before."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
    """Calls `probe` until it returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {seconds} s")
        time.sleep(0.05)
    return value


class Process(subprocess.Popen[Any]):
    """A program in a process group of its own, so that its children can be ended with it."""

    def __init__(self, command: Iterable[object], log: str | Path | None = None, **options: Any) -> None:
        self.log = Path(log) if log else None
        with contextlib.ExitStack() as stack:
            if self.log:
                options |= {"stdout": stack.enter_context(self.log.open("ab")), "stderr": subprocess.STDOUT}
            options.setdefault("stdin", subprocess.DEVNULL)
            super().__init__([str(word) for word in command], start_new_session=True, **options)

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def wait_until(self, what: str, probe: Callable[[], T | None], seconds: float = 60) -> T:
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


@contextlib.contextmanager
def running(
    command: Iterable[object], *, log: str | Path | None = None, stop: int = signal.SIGTERM, **options: Any
) -> Iterator[Process]:
    """Runs `command` for the length of the block. Its output goes to the file `log`, if one is given."""
    process = Process(command, log, **options)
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
    timeout: float = 120,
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
