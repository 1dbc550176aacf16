"""The branches, tags and commits that a clone on this machine already has."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from crdgate.core.errors import TreeError
from crdgate.source.downloads.access import Checkout
from crdgate.source.trees import FolderTree, GitTree, Tree
from crdgate.source.trees.git import list_commit
from crdgate.source.trees.git_command import Git

COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")
BRANCHES, TAGS = "refs/heads/", "refs/tags/"

# Brings a revision from a clone's origin into the clone. Gives its full ref (empty for a commit) and its commit.
Fetch = Callable[[str], tuple[str, str] | None]


def git_dir_of(tree: Tree) -> Path | None:
    if isinstance(tree, FolderTree):
        return tree.root / ".git" if (tree.root / ".git").exists() else None
    return tree.git_dir if isinstance(tree, GitTree) else None


def branch_name(ref: str) -> str:
    """Of a local or a remote-tracking branch. Empty for any other ref."""
    match = re.fullmatch("refs/(?:heads|remotes/[^/]+)/(?!HEAD$)(.+)", ref)
    return match[1] if match else ""


class Clone:
    """Without a `git_dir`, or without git, it has nothing."""

    def __init__(self, git_dir: Path | None, closing: ExitStack, fetch: Fetch) -> None:
        self._git_dir, self._closing, self._fetch = git_dir, closing, fetch
        self._refs: dict[str, str] = {}  # as the remote names them
        self._trees: dict[str, Tree] = {}
        self.default_branch = ""
        self.head_branches: set[str] = set()  # those whose tip is checked out
        head = self._git("rev-parse", "--quiet", "--verify", "HEAD")
        # Remote-tracking branches sort after local ones, and so win: the cluster reads the remote.
        for line in self._git("for-each-ref", "--format=%(objectname) %(refname) %(symref)").splitlines():
            commit, ref, target = [*line.split(" "), ""][:3]
            if ref == "refs/remotes/origin/HEAD":
                self.default_branch = branch_name(target)
            elif branch := branch_name(ref):
                self._refs[BRANCHES + branch] = commit
                self.head_branches |= {branch} if commit == head else set()
            else:
                self._refs[ref] = commit

    def tags(self) -> list[str]:
        return [ref.removeprefix(TAGS) for ref in self._refs if ref.startswith(TAGS)]

    def has_ref(self, ref: str) -> bool:
        return ref in self._refs

    def checkout(self, ref: str) -> Checkout | None:
        """`ref` is a tag, a branch, a full ref or a commit. None unless all its files are here."""
        name = next(filter(self.has_ref, (ref, TAGS + ref, BRANCHES + ref)), "")
        if (name or COMMIT.fullmatch(ref)) and (checkout := self._open(name, self._refs.get(name, ref))):
            return checkout
        fetched = self._fetch(ref)
        return self._open(*fetched) if fetched else None

    def _open(self, name: str, object_id: str) -> Checkout | None:
        commit = self._git("rev-parse", "--quiet", "--verify", f"{object_id}^{{commit}}")
        if not commit or self._git_dir is None:
            return None
        if commit not in self._trees:
            try:
                if not list_commit(self._git_dir, commit, None).is_whole:  # as in a partial clone
                    return None
                self._trees.setdefault(commit, self._closing.enter_context(GitTree(self._git_dir, commit)))
            except TreeError:
                return None
        return Checkout(self._trees[commit], commit, not name or name.startswith(TAGS))

    def _git(self, *arguments: str) -> str:
        try:
            done = Git(self._git_dir).run(*arguments) if self._git_dir else None
        except OSError:
            return ""
        return done.text.strip() if done and not done.code else ""
