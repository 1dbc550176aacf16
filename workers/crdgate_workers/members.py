"""Reads the other members of a job's clusters from their mirrors, and remembers what was read."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from crdgate.backend.forges import Remote
from crdgate.backend.forges.events import BRANCHES
from crdgate.backend.git.mirror import Mirror
from crdgate.backend.membership import CRDS, OBJECTS, Other
from crdgate.core.errors import MirrorError
from crdgate.source.trees import Tree

Read = dict[str, dict[str, Any]]


def public_address(remote: Remote) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", remote.url, count=1)


class MirroredMember:
    def __init__(self, other: Other, mirror_of: Callable[[Remote], Mirror], stack: ExitStack, read: Read) -> None:
        """`read` gets the commits as the service knew them, since it is with those that they will be compared."""
        self.name, self.seats, self.remotes = other.name, other.seats, (public_address(other.remote),)
        self._other, self._mirror, self._stack, self._read = other, mirror_of(other.remote), stack, read

    def deployed(self) -> str | None:
        self._read.setdefault(self._other.key, {})[CRDS] = self._other.deployed
        return self._other.deployed or self._tip

    def tip(self) -> str | None:
        self._read.setdefault(self._other.key, {})[OBJECTS] = [self._other.tip, self._other.deployed]
        return self._tip

    def tree(self, commit: str) -> Tree:
        with self._named():
            commit = self._mirror.fetch_commit(commit, self._other.ref or self._ref or "")
            return self._stack.enter_context(self._mirror.tree(commit))

    @cached_property
    def _ref(self) -> str | None:
        branch = self._mirror.default_branch()
        return branch and BRANCHES + branch

    @cached_property
    def _tip(self) -> str | None:
        """The forge is asked, since a delivery may have been lost."""
        with self._named():
            ref = self._other.ref or self._ref
            tip = self._mirror.tips([ref])[ref] if ref else None
            if tip is None and ref:
                raise MirrorError("its default branch does not exist", permanent=True)
            return tip

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except MirrorError as error:
            raise MirrorError(
                f"{self.name}, which shares a cluster: {error}", error.permanent, outage=error.outage
            ) from error
