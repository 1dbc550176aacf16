"""A work tree to commit and push from, and git's side of a server."""

import os
import subprocess
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.support.programs import run

# The developer's own git settings (signing, hooks, credential helpers) must not reach a test.
ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


class WorkRepo:
    """A new repository at `path`, on branch main. `remote`, a URL or a path, becomes its origin."""

    def __init__(self, path: str | Path, remote: str | Path | None = None) -> None:
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        if remote:
            self.git("remote", "add", "origin", remote)

    def git(self, *words: object) -> str:
        return run("git", *words, cwd=self.path, env=os.environ | ISOLATED).strip()

    def commit(self, files: Mapping[str, str | bytes | None] | None = None, message: str = "Change manifests") -> str:
        """Commits {path: text, bytes, or None to delete}, and returns the commit's id."""
        for name, content in (files or {}).items():
            file = self.path / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def push(self, *words: str) -> str:
        """Pushes to origin (the current branch by default), and returns what git and the remote's hooks printed."""
        command = ["git", "push", "origin", *(words or ["HEAD"])]
        done = subprocess.run(command, cwd=self.path, env=os.environ | ISOLATED, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"git push failed:\n{done.stderr}")
        return done.stderr


def bare_repo(path: str | Path) -> Path:
    """Makes an empty bare repository whose default branch is main, and returns its path."""
    run("git", "init", "-q", "--bare", "-b", "main", path, env=os.environ | ISOLATED)
    return Path(path)


def http_backend(folder: Path, request: BaseHTTPRequestHandler, sent: bytes) -> tuple[int, dict[str, str], bytes]:
    """The status, headers and body with which real git answers a request for a repository in `folder`."""
    address = urlsplit(request.path)
    variables = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": unquote(address.path),
        "QUERY_STRING": address.query,
        "REQUEST_METHOD": request.command,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }
    done = subprocess.run(["git", "http-backend"], input=sent, env=ISOLATED | variables, capture_output=True)
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return int(headers.pop("Status", "200")[:3]), headers, body
