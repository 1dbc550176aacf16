"""How the engine calls git: to read only, and without the caller's secrets."""

import os
import subprocess
from pathlib import Path

from crdgate.errors import TreeError

# core.fsmonitor would let a repository's own config name a program to run.
GIT = ("git", "--no-replace-objects", "--no-optional-locks", "-c", "core.fsmonitor=false")

# Inside a git hook, GIT_DIR and GIT_INDEX_FILE are set, and may name another repository than the one being read.
INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "SYSTEMROOT", "USERPROFILE")


def git_environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    # With no protocol allowed, a partial clone cannot fetch a missing object unasked.
    return inherited | {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": ""}


def start_git(git_dir: Path, *arguments: str, errors: int) -> subprocess.Popen[bytes]:
    command, pipe = [*GIT, f"--git-dir={git_dir}", *arguments], subprocess.PIPE
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, env=git_environment())
    except OSError as error:
        raise TreeError(f"git is needed to read a commit, but cannot be started: {error.strerror}") from error


def decode_path(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")
