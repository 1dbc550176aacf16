"""A work tree to commit and push from."""

import os
import subprocess
from pathlib import Path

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

    def __init__(self, path, remote=None):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        if remote:
            self.git("remote", "add", "origin", remote)

    def git(self, *words):
        return run("git", *words, cwd=self.path, env=os.environ | ISOLATED).strip()

    def commit(self, files=None, message="Change manifests"):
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

    def push(self, *words):
        """Pushes to origin (the current branch by default), and returns what git and the remote's hooks printed."""
        command = ["git", "push", "origin", *(words or ["HEAD"])]
        done = subprocess.run(command, cwd=self.path, env=os.environ | ISOLATED, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"git push failed:\n{done.stderr}")
        return done.stderr


def bare_repo(path):
    """Makes an empty bare repository whose default branch is main, and returns its path."""
    run("git", "init", "-q", "--bare", "-b", "main", path, env=os.environ | ISOLATED)
    return Path(path)
