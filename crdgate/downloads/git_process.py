"""Runs git for a download: with no prompt, within limits, and leaving nothing running."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from crdgate.downloads.model import DownloadLimits

_WATCH_SECONDS = 0.25
_NETWORK_VARIABLES = {"PATH", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO"}
# Inside a hook these name the user's own repository.
_REPOSITORY_VARIABLES = {
    f"GIT_{name}"
    for name in "DIR WORK_TREE INDEX_FILE OBJECT_DIRECTORY ALTERNATE_OBJECT_DIRECTORIES COMMON_DIR NAMESPACE "
    "SHALLOW_FILE GRAFT_FILE QUARANTINE_PATH PREFIX DEFAULT_HASH".split()
}


class GitFailed(Exception):
    """The text is git's own, or says which limit was passed."""


def run_git(folder: Path, arguments: Sequence[str], restricted: bool, limits: DownloadLimits, deadline: float) -> str:
    """What git prints, with `folder` as its repository. `restricted` keeps this user's settings and logins from it."""
    settings = {
        "core.hooksPath": os.devnull,
        "gc.auto": "0",
        "maintenance.auto": "false",
        "fetch.unpackLimit": "1",
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": str(max(1, round(limits.silence_seconds))),
    } | ({"http.followRedirects": "false"} if restricted else {})
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["git", f"--git-dir={folder}", *options, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=folder,
                env=_environment(restricted),
                process_group=0,
            )
        except OSError as error:
            raise GitFailed(f"git cannot be started: {error.strerror}") from None
        try:
            running = True
            while running:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_WATCH_SECONDS)
                running = process.returncode is None
                if running and time.monotonic() > deadline:
                    raise GitFailed(f"it took over {limits.seconds:g} seconds")
                if sum(os.fstat(file.fileno()).st_size for file in (output, errors)) > limits.file_bytes:
                    raise GitFailed(f"git printed over the limit of {limits.file_bytes:,} bytes")
                if _size(folder) > limits.repository_bytes:
                    raise GitFailed(f"it is over the limit of {limits.repository_bytes:,} bytes")
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            errors.seek(0)
            lines = errors.read(4096).decode(errors="replace").strip().partition("\n\n")[0].splitlines()
            raise GitFailed(" ".join(line.removeprefix("fatal: ") for line in lines).rstrip(".") or "git failed")
        output.seek(0)
        return output.read().decode(errors="replace")


def _environment(restricted: bool) -> dict[str, str]:
    if restricted:
        kept = {name for name in os.environ if name in _NETWORK_VARIABLES or name.lower().endswith("_proxy")}
        added = {"GIT_ALLOW_PROTOCOL": "http:https", "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    else:
        kept = os.environ.keys() - _REPOSITORY_VARIABLES
        # Outside the foreground process group, an ssh that asked at the terminal would hang.
        added = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", "SSH_ASKPASS_REQUIRE": "force"}
        added["SSH_ASKPASS"] = os.environ.get("SSH_ASKPASS", "false")
    return {name: os.environ[name] for name in kept} | added | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder / "objects"):
        for name in names:
            with contextlib.suppress(OSError):  # git renames files as it goes
                size += os.stat(os.path.join(parent, name)).st_size
    return size
