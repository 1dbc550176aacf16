"""Runs git with no prompts and no hooks, within limits, and leaves no process behind."""

import contextlib
import enum
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from crdgate.core.masking import mask

_WATCH_SECONDS = 0.1
_OPTIONS = ("--no-replace-objects", "--no-optional-locks")
_SETTINGS = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}  # or a repository could name programs to run
_VARIABLES = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}

ANY_PROTOCOL = "file:git:http:https:ssh"
_USER_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "SYSTEMROOT", "USERPROFILE")
_NETWORK = ("TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# Inside a hook these name another repository than the one being fetched into.
_REPOSITORY = {
    f"GIT_{name}"
    for name in "DIR WORK_TREE INDEX_FILE OBJECT_DIRECTORY ALTERNATE_OBJECT_DIRECTORIES COMMON_DIR NAMESPACE "
    "SHALLOW_FILE GRAFT_FILE QUARANTINE_PATH PREFIX DEFAULT_HASH".split()
}


def local_environment() -> dict[str, str]:
    """For reading. With no protocol allowed, a partial clone cannot fetch a missing object by itself."""
    return _inherited(_USER_SETTINGS) | {"GIT_ALLOW_PROTOCOL": ""}


def user_environment() -> dict[str, str]:
    """For fetching with the user's own settings and logins."""
    # Outside the foreground process group, an ssh that asked at the terminal would hang.
    no_prompt = {"SSH_ASKPASS_REQUIRE": "force", "SSH_ASKPASS": os.environ.get("SSH_ASKPASS", "false")}
    return _inherited(os.environ.keys() - _REPOSITORY) | no_prompt | {"GIT_ALLOW_PROTOCOL": ANY_PROTOCOL}


def service_environment(protocols: str, inherit: Iterable[str] = (), secrets: Mapping[str, str] = {}) -> dict[str, str]:
    """For fetching with none of this account's settings. `secrets` are settings that no process list may show."""
    settings = {"http.followRedirects": "false", **secrets}  # a redirect could lead to any host
    environment = _inherited((*_NETWORK, *_PROXIES, *inherit)) | {
        "GIT_ALLOW_PROTOCOL": protocols,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_COUNT": str(len(settings)),
    }
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment


def _inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in ("PATH", *names) if name in os.environ}


def silence_limit(seconds: float) -> dict[str, str]:
    """The git settings that time out an HTTP server which sends nothing."""
    return {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(max(1, round(seconds)))}


class GitFailure(enum.Enum):
    """Why git failed. git has no error codes, so each value is a pattern for its stderr. The first match wins."""

    SILENT = r"operation too slow|RPC failed; curl 28"
    UNREACHABLE = (
        r"(failed to|couldn't|could not|unable to) (connect|resolve (host|proxy)|look up)|no route to host"
        r"|connection refused|timed out|is unreachable"
    )
    OVERLOADED = (
        r"(returned error:|HTTP) (408|429|5\d\d)|connection (reset|closed)|empty reply from server"
        r"|RPC failed; curl (18|52|55|56|92)"  # cut off half way
    )
    REDIRECTED = r"returned error: 30[12378]"
    LOGIN_REFUSED = r"could not read (Username|Password)|Authentication failed|Permission denied \("
    UNKNOWN_HOST_KEY = r"Host key verification failed"
    NO_REPOSITORY = r"repository .*not found|does not appear to be a git repository"
    NO_REF = r"not our ref|unadvertised object|(couldn't find|no such) remote ref"
    NO_SHALLOW = r"not support shallow"
    NOT_OWNED = r"dubious ownership"
    REFUSED = r"(returned error:|HTTP) 4\d\d|certificate|transport '\w+' not allowed|is this a git repository"
    OTHER = ""  # such as a full disk, a damaged object, or a transfer that ended early

    @property
    def outage(self) -> bool:
        return self in (GitFailure.SILENT, GitFailure.UNREACHABLE, GitFailure.OVERLOADED)

    @property
    def permanent(self) -> bool:
        return not self.outage and self is not GitFailure.OTHER


class GitResult(NamedTuple):
    code: int
    output: bytes
    errors: str

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def failure(self) -> GitFailure:
        unquoted = re.sub(r"'[^'\s]*/[^'\s]*'", "''", self.errors)  # a URL or a path may hold any of the words
        return next(failure for failure in GitFailure if re.search(failure.value, unquoted, re.IGNORECASE))

    @property
    def reason(self) -> str:
        """Git's first paragraph as one line. A server's words are in it, and may quote what it was sent."""
        lines = self.errors.strip().partition("\n\n")[0].splitlines()
        messages = (
            re.sub("^(fatal|error): ", "", line) for line in lines if not line.startswith(("warning:", "hint:"))
        )
        printable = "".join(filter(str.isprintable, " ".join(messages)))
        return mask(printable).rstrip(".") or "git gave no reason"


class TooMuchOutput(Exception):
    pass


class RepositoryTooLarge(Exception):
    pass


class Git:
    """Runs git on `git_dir`, or else on the repository that holds `cwd`. Raises `OSError` if it cannot be started."""

    def __init__(
        self,
        git_dir: Path | None = None,
        environment: Mapping[str, str] | None = None,
        settings: Mapping[str, str] = {},
        cwd: Path | None = None,
    ) -> None:
        self._git_dir, self._cwd = git_dir, cwd
        self._environment = {**(environment or local_environment()), **_VARIABLES}
        options = [word for key, value in {**settings, **_SETTINGS}.items() for word in ("-c", f"{key}={value}")]
        self._command = ["git", *_OPTIONS, *options, *([f"--git-dir={git_dir}"] if git_dir else [])]

    def start(
        self, *arguments: str, stdin: int = subprocess.PIPE, stderr: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        """For a command that answers line by line, such as `cat-file --batch`. The caller must end it."""
        return subprocess.Popen(
            [*self._command, *arguments],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd=self._cwd,
            env=self._environment,
            process_group=0,
        )

    def run(
        self,
        *arguments: str,
        deadline: float = math.inf,
        output_bytes: float = math.inf,
        repository_bytes: float = math.inf,
    ) -> GitResult:
        """Raises `TimeoutError` at the `time.monotonic()` deadline, `TooMuchOutput` or `RepositoryTooLarge`."""
        watched = min(deadline, output_bytes, repository_bytes) < math.inf
        with self.start(*arguments, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            try:
                while True:
                    ended = process.poll() is not None  # a shared ssh connection may hold the pipes open after that
                    try:
                        output, errors = process.communicate(timeout=_WATCH_SECONDS if watched else None)
                        ended = True
                    except subprocess.TimeoutExpired as so_far:
                        output, errors = so_far.stdout or b"", so_far.stderr or b""
                    if len(output) + len(errors) > output_bytes:
                        raise TooMuchOutput(f"git printed over the limit of {output_bytes:,} bytes")
                    if repository_bytes < math.inf and self._size() > repository_bytes:
                        raise RepositoryTooLarge(f"it is over the limit of {repository_bytes:,} bytes")
                    if ended:
                        return GitResult(process.returncode, output, errors.decode(errors="replace"))
                    if time.monotonic() > deadline:
                        raise TimeoutError
            finally:
                if process.returncode is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

    def _size(self) -> int:
        size = 0
        for folder, _, names in os.walk(self._git_dir) if self._git_dir else ():
            for name in names:
                with contextlib.suppress(FileNotFoundError):  # git renames files as it goes
                    size += os.lstat(os.path.join(folder, name)).st_size
        return size


def decode_path(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")
