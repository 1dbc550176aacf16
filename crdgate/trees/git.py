"""A commit, read from git's objects with no checkout."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, cast

from crdgate.trees.base import Entry, TooLarge, TreeError, Unreadable
from crdgate.trees.git_command import GIT, decode_path, git_environment
from crdgate.trees.listed import ListedTree

# A few nested trees that repeat each other can list billions of files.
if TYPE_CHECKING:
    from subprocess import Popen

MAX_LISTING_BYTES = 128 * 2**20
MAX_LINK_BYTES = 4096
ENTRIES: dict[str, Entry] = {"120000": "link", "160000": "folder"}


class GitTree(ListedTree):
    """`git_dir` is a bare repository, a `.git`, or the top of a work tree. `commit` may also be a tree's id."""

    def __init__(self, git_dir: str | os.PathLike[str], commit: str) -> None:
        self.git_dir = Path(git_dir).absolute()
        if (self.git_dir / ".git").exists():
            self.git_dir /= ".git"
        self.commit = commit
        self._blobs: dict[str, tuple[str, int | None]] = {}
        self._submodules: list[str] = []
        self._reader: Popen[bytes] | None = None
        self._reading, self._process = threading.RLock(), os.getpid()
        super().__init__(self._entries())

    def content_id(self, path: str) -> str | None:
        blob = self._blobs.get(self.resolve(path))
        return blob[0] if blob else None

    def submodules(self) -> list[str]:
        return sorted(self._submodules)

    def close(self) -> None:
        with self._reading:
            if self._reader:
                with contextlib.suppress(BrokenPipeError), self._reader as reader:
                    self._reader = None
                    reader.kill()

    def _start(self, *arguments: str, with_errors: bool) -> Popen[bytes]:
        import subprocess

        command = [*GIT, f"--git-dir={self.git_dir}", *arguments]
        try:
            pipe, errors = subprocess.PIPE, subprocess.STDOUT if with_errors else subprocess.DEVNULL
            return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, env=git_environment())
        except OSError as error:
            raise TreeError(f"git is needed to read a commit, but cannot be started: {error.strerror}") from error

    def _listing(self) -> bytes:
        arguments = ("ls-tree", "-r", "-l", "-z", "--full-tree", "--end-of-options", self.commit)
        # One pipe for both streams, so that neither can fill up while the other is read.
        with self._start(*arguments, with_errors=True) as git:
            output = cast(IO[bytes], git.stdout).read(MAX_LISTING_BYTES + 1)
            if len(output) > MAX_LISTING_BYTES:
                git.kill()
                raise TreeError(f"commit {self.commit} holds too many files to list")
        if git.returncode:
            reason = output.decode(errors="replace").strip("\0\n").rpartition("\n")[2].rpartition("\0")[2]
            raise Unreadable(f"cannot read commit {self.commit}: {reason.removeprefix('fatal: ')}")
        return output

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        for record in decode_path(self._listing()).split("\0")[:-1]:
            details, _, path = record.partition("\t")
            mode, kind, object_id, size = details.rpartition("\n")[2].split()  # a warning may come first
            if not {"", ".", ".."}.isdisjoint(path.split("/")):
                raise TreeError(f"commit {self.commit} holds a path that git would not check out: {path}")
            if kind == "commit":
                self._submodules.append(path)
            else:
                self._blobs[path] = (object_id, int(size) if size.isdigit() else None)
            yield path, ENTRIES.get(mode, "file")

    def _link_target(self, path: str) -> str:
        return decode_path(self._read(path, MAX_LINK_BYTES))

    def _read(self, path: str, max_bytes: int) -> bytes:
        object_id, size = self._blobs[path]
        if size is not None and size > max_bytes:
            raise TooLarge(path, size, max_bytes)
        content = None if size is None else self._blob(object_id, size)
        if content is None:
            raise Unreadable(f"cannot read {path}: git's object {object_id} is missing or damaged")
        return content

    def _blob(self, object_id: str, size: int) -> bytes | None:
        with self._reading:
            if self._process != os.getpid():  # forked, and the pipes are still the parent's
                self._process, self._reader = os.getpid(), None
            self._reader = self._reader or self._start("cat-file", "--batch", with_errors=False)
            requests, answers = cast(IO[bytes], self._reader.stdin), cast(IO[bytes], self._reader.stdout)
            with contextlib.suppress(BrokenPipeError):
                requests.write(f"{object_id}\n".encode())
                requests.flush()
                if answers.readline() == f"{object_id} blob {size}\n".encode():
                    content = answers.read(size)
                    if answers.read(1) == b"\n":
                        return content
            self.close()  # it is out of step now; the next read starts another
            return None
