"""The same paths as an earlier git commit had them."""

from __future__ import annotations

import subprocess
from contextlib import ExitStack
from pathlib import Path

from crdgate.findings import CouldNotRun
from crdgate.inputs import Input
from crdgate.survey import Revision
from crdgate.trees import FolderTree, GitTree, MemoryTree
from crdgate.trees.git_command import GIT, git_environment


def revision_at(ref: str, head: Revision, stack: ExitStack) -> Revision:
    """CRDs that the commit does not hold, such as those outside the repository, are taken as they are now."""
    tops = [_work_tree(source) for source in head.inputs]
    if not all(tops):
        raise CouldNotRun("--base needs every path to be in a git repository. For other input, use --old.")
    inputs = [_as_it_was(source, ref, stack) for source in head.inputs]
    crds = []
    for source in head.crds:
        earlier = _as_it_was(source, ref, stack) if _work_tree(source) in tops else None
        held = earlier.paths if earlier else ()
        crds += [earlier] if earlier and held else []
        if rest := tuple(path for path in source.paths if path not in held):
            crds.append(Input(source.tree, rest, source.root))
    return Revision(inputs, crds)


def _as_it_was(source: Input, ref: str, stack: ExitStack) -> Input:
    assert isinstance(source.tree, FolderTree)
    root = source.tree.root
    commit = _git(root, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise CouldNotRun(f"--base {ref} names no commit of this repository. A shallow clone may have to fetch it.")
    folder = _git(root, "rev-parse", "--quiet", "--verify", f"{commit}:./")
    if not folder:
        return Input(MemoryTree({}), (), source.root)
    tree = stack.enter_context(GitTree(_git(root, "rev-parse", "--absolute-git-dir"), folder))
    return Input(tree, tuple(path for path in source.paths if tree.kind(path)), source.root)


def _work_tree(source: Input) -> str:
    return _git(source.tree.root, "rev-parse", "--show-toplevel") if isinstance(source.tree, FolderTree) else ""


def _git(folder: Path, *arguments: str) -> str:
    """Its output, which is empty if it failed."""
    try:
        done = subprocess.run([*GIT, *arguments], cwd=folder, env=git_environment(), capture_output=True, check=False)
    except OSError as error:
        raise CouldNotRun(f"--base needs git, which cannot be started: {error.strerror}") from None
    if b"dubious ownership" in done.stderr:
        raise CouldNotRun(f"git does not trust {folder}, which another user owns. Add it to git's safe.directory.")
    return "" if done.returncode else done.stdout.decode(errors="surrogateescape").removesuffix("\n")
