"""A commit, read from git's objects with no checkout."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from crdgate.core.cache import Memory
from crdgate.core.errors import TooLarge, TreeError, Unreadable
from crdgate.source.trees.git_command import Git, decode_path
from crdgate.source.trees.git_listing import list_commit
from crdgate.source.trees.listed import ListedTree

MAX_LINK_BYTES = 4096
_ASKED_AT_ONCE = 60  # their ids fit the smallest pipe, so asking never waits for git, which may wait for us
_SMALL_BYTES = 256 * 1024


class GitTree(ListedTree):
    """`git_dir` is a bare repository, a `.git`, or the top of a work tree. `commit` may also be a tree's id."""

    def __init__(self, git_dir: str | os.PathLike[str], commit: str, memory: Memory | None = None) -> None:
        self.git_dir = Path(git_dir).absolute()
        if (self.git_dir / ".git").exists():
            self.git_dir /= ".git"
        self.commit, self._memory = commit, memory
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading, self._process = threading.RLock(), os.getpid()
        self._watch = threading.local()
        self._ahead: dict[str, bytes] = {}
        self._listing = list_commit(self.git_dir, commit, memory)
        super().__init__()
        self._folders, self._blobs = self._listing.folders, self._listing.blobs

    @contextlib.contextmanager
    def watched(self) -> Iterator[set[str]]:
        """Gathers the paths that this thread resolves, reads or asks the kind of. It does not see folders listed."""
        self._watch.paths = paths = set[str]()
        try:
            yield paths
        finally:
            del self._watch.paths

    def state_of(self, path: str) -> tuple[str, ...]:
        """Equal in two commits if the path leads to the same folder or the same bytes, or fails alike."""
        try:
            real = self.resolve(path)
        except TreeError as error:
            return (str(error),)
        return real, self._blobs[real][0] if real in self._blobs else ""

    def resolve(self, path: str) -> str:
        if (watched := self._watch.__dict__.get("paths")) is not None:
            watched.add(path)
        blob = self._blobs.get(path)
        return path if blob and blob[2] == "file" and self._listing.is_regular else super().resolve(path)

    def content_id(self, path: str) -> str | None:
        blob = self._blobs.get(self.resolve(path))
        return blob[0] if blob else None

    def content_ids(self, paths: Sequence[str]) -> list[str | None]:
        if not self._listing.is_regular:
            return super().content_ids(paths)
        return [blob[0] if blob and blob[2] == "file" else None for blob in map(self._blobs.get, paths)]

    def read_ahead(self, paths: Sequence[str]) -> Iterator[str]:
        for start in range(0, len(paths), _ASKED_AT_ONCE):
            batch = paths[start : start + _ASKED_AT_ONCE]
            blobs = filter(None, map(self._blobs.get, batch))
            self._ahead = self._ask({each: size for each, size, _ in blobs if size and size <= _SMALL_BYTES})
            yield from batch
        self._ahead = {}

    def submodules(self) -> list[str]:
        return sorted(self._listing.submodules)

    def close(self) -> None:
        self._stop_reader()

    def _stop_reader(self) -> None:
        with self._reading:
            if self._reader:
                with contextlib.suppress(BrokenPipeError), self._reader as reader:
                    self._reader = None
                    reader.kill()

    def _files_below(self, folder: str) -> Iterable[str]:
        return self._blobs if not folder and self._listing.is_regular else super()._files_below(folder)

    def _link_target(self, path: str) -> str:
        return decode_path(self._read(path, MAX_LINK_BYTES))

    def _read(self, path: str, max_bytes: int) -> bytes:
        object_id, size, _ = self._blobs[path]
        if size is not None and size > max_bytes:
            raise TooLarge(path, size, max_bytes)
        content = self._ahead.get(object_id) or (self._memory.get(("blob", object_id)) if self._memory else None)
        if content is None:
            content = None if size is None else self._blob(object_id, size)
            if content is None:
                raise Unreadable(f"cannot read {path}: git's object {object_id} is missing or damaged")
            if self._memory:  # settings, policies and what renderers use are read on every run
                self._memory.keep(("blob", object_id), content, len(content))
        return content

    def _blob(self, object_id: str, size: int) -> bytes | None:
        return self._ask({object_id: size}).get(object_id)

    def _ask(self, sizes: dict[str, int]) -> dict[str, bytes]:
        """The blobs, up to the first that is missing or damaged."""
        found: dict[str, bytes] = {}
        with self._reading:
            if self._process != os.getpid():  # forked, and the pipes are still the parent's
                self._process, self._reader = os.getpid(), None
            self._reader = self._reader or Git(self.git_dir).start("cat-file", "--batch")
            requests, answers = cast(IO[bytes], self._reader.stdin), cast(IO[bytes], self._reader.stdout)
            with contextlib.suppress(BrokenPipeError):
                requests.write("".join(f"{each}\n" for each in sizes).encode())
                requests.flush()
                for object_id, size in sizes.items():
                    if answers.readline() != f"{object_id} blob {size}\n".encode():
                        break
                    content = answers.read(size)
                    if answers.read(1) != b"\n":
                        break
                    found[object_id] = content
            if len(found) < len(sizes):
                self._stop_reader()  # it is out of step now; the next read starts another
            return found
