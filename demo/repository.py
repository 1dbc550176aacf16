"""A work tree, and its bare remote with the hook of docs/forges.md."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import httpx

from demo import DemoFailed
from demo.programs import CRDGATE, git


@dataclass(frozen=True)
class Push:
    sha: str
    state: str
    page: str  # the run's signed link
    output: str  # what git printed


@dataclass(frozen=True)
class Repository:
    name: str
    work: Path
    remote: Path

    def create(self, webhook: str, secret_file: Path) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        git(self.work, "init", "--initial-branch", "main")
        git(self.work, "init", "--bare", "--initial-branch", "main", str(self.remote))
        git(self.work, "remote", "add", "origin", str(self.remote))

        command = [*CRDGATE, "hook", "--url", webhook, "--repository", self.name, "--secret-file", str(secret_file)]
        hook = self.remote / "hooks/post-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
        hook.chmod(0o755)

    def copy(self, source: Path, to: str = ".") -> None:
        shutil.copytree(source, self.work / to, dirs_exist_ok=True)

    def write(self, path: str, text: str) -> None:
        (self.work / path).parent.mkdir(parents=True, exist_ok=True)
        (self.work / path).write_text(text)

    def edit(self, path: str, old: str, new: str) -> None:
        """Replaces the first `old` in a file."""
        text = (self.work / path).read_text()
        if old not in text:
            raise DemoFailed(f"{self.name}: {path} does not hold {old!r}")
        self.write(path, text.replace(old, new, 1))

    def push(self, message: str, expect: str | None = None, branch: str = "main") -> Push:
        """Commits the work tree, pushes it, and waits for the verdict. Afterwards the work tree is on main again."""
        if branch != "main":
            git(self.work, "switch", "--force-create", branch)
        git(self.work, "add", "--all")
        git(self.work, "commit", "--message", message)
        sha = git(self.work, "rev-parse", "HEAD").strip()
        printed = git(self.work, "push", "--quiet", "--force", "--set-upstream", "origin", branch)
        if branch != "main":
            git(self.work, "switch", "main")

        output = "\n".join(line.rstrip() for line in printed.splitlines())
        if not (link := re.search(r"Details: (http\S+)", output)):
            raise DemoFailed(f"{self.name}: the push got no verdict:\n{output}")
        reply = httpx.get(link[1], headers={"Accept": "application/json"}, trust_env=False, timeout=60)
        state = reply.json()["state"] if reply.is_success else f"HTTP {reply.status_code}"
        if expect and state != expect:
            raise DemoFailed(f'{self.name}, "{message}": expected the verdict {expect}, but got {state}:\n{output}')
        return Push(sha, state, link[1], output)

    def tag(self, name: str) -> None:
        git(self.work, "tag", name)
        git(self.work, "push", "--quiet", "origin", name)
