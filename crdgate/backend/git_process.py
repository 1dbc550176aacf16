"""Runs git against an untrusted remote: with a clean environment, a deadline, and nothing left running."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from git import Git

WATCH_SECONDS = 0.2
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSH_COMMAND", "SSH_AUTH_SOCK")
INHERITED = frozenset({"PATH", "TMPDIR", *PROXY_VARIABLES, *TRUST_VARIABLES})
FIXED = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_NO_REPLACE_OBJECTS": "1",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    code: int
    output: str
    errors: str


def run_git(
    git_dir: Path,
    arguments: Sequence[str],
    *,
    config: Mapping[str, str],
    deadline: float,
    variables: Mapping[str, str] | None = None,
    watch: Callable[[], None] | None = None,
) -> Outcome:
    """Raises `TimeoutError` at the `time.monotonic()` deadline. `watch` is called meanwhile, and may raise too."""
    environment = FIXED | {**(variables or {}), "GIT_DIR": str(git_dir), "GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    # GitPython can only add to this process's environment, so `env` takes the rest away, by name.
    unset = [word for name in os.environ.keys() - INHERITED - environment.keys() for word in ("-u", name)]
    execute: Any = Git().execute  # its overloads leave out the options that it hands to Popen
    handle = execute(["env", *unset, "git", *arguments], as_process=True, env=environment, process_group=0)
    process: subprocess.Popen[bytes] = handle.proc
    with process:
        try:
            while (left := deadline - time.monotonic()) > 0:
                try:
                    output, errors = process.communicate(timeout=min(left, WATCH_SECONDS))
                except subprocess.TimeoutExpired:
                    if watch:
                        watch()
                else:
                    return Outcome(process.returncode, output.decode(errors="replace"), errors.decode(errors="replace"))
            raise TimeoutError
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
