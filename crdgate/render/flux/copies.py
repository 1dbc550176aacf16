"""Artifacts that Flux assembles from copies of other sources' files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from crdgate.render.flux.ignore import ArtifactTree
from crdgate.render.globs import matches_doublestar
from crdgate.source.inputs import Input
from crdgate.source.trees import Tree
from crdgate.source.trees.base import join
from crdgate.source.trees.listed import ListedTree

Copies = dict[str, tuple[Input, str]]  # for each path in the artifact, the source and the path there

_GLOB = re.compile(r"[*?\[{]")


class _CopiedTree(ListedTree):
    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        super().__init__((path, "file") for path in copies)

    def _read(self, path: str, max_bytes: int) -> bytes:
        source, original = self._copies[path]
        return source.tree.read(original, max_bytes)


@dataclass(frozen=True)
class Artifact(Input):
    copies: Copies = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, copies: Copies) -> Artifact:
        return cls(_CopiedTree(copies), copies=copies)

    def shown(self, path: str) -> str:
        if path not in self.copies:
            return path
        source, original = self.copies[path]
        return source.shown(original)


def repository_path(source: Input, path: str, repository: Input) -> str | None:
    """Where a source's file lies in the repository, if it does."""
    while isinstance(source, Artifact) and path in source.copies:
        source, path = source.copies[path]
    tree = source.tree.tree if isinstance(source.tree, ArtifactTree) else source.tree
    return path if tree is repository.tree else None


def clean_path(path: str) -> str:
    """A path as Flux takes it: from the source's root, which `..` cannot leave."""
    return posixpath.normpath("/" + path).strip("/")


def copy_contents(tree: Tree, folder: str, to: str) -> Iterator[tuple[str, str]]:
    """Each file below a folder, and where it lands."""
    if tree.kind(folder) == "folder":
        real = tree.resolve(folder)
        for path in tree.walk(real):
            if tree.kind(path) == "file":
                yield path, join(clean_path(to), path[len(real) :].lstrip("/"))


def apply_copy_rule(
    tree: Tree, pattern: str, to: str, excluded: list[str], root: str = ""
) -> Iterator[tuple[str, str]]:
    """One copy rule of an ArtifactGenerator, which works like `cp -r`. The source starts at `root` in the tree."""
    named, folder = clean_path(join(root, clean_path(pattern))), ""
    if glob := _GLOB.search(named):
        folder = named[: glob.start()].rpartition("/")[0]
        contents = copy_contents(tree, folder, to if named == join(folder, "**") else join(to, folder[len(root) :]))
        pairs = [pair for pair in contents if named == join(folder, "**") or matches_doublestar(named, pair[0])]
    elif tree.kind(named) == "file":
        into_folder = to.endswith("/") or not clean_path(to)
        pairs = [(named, clean_path(join(to, posixpath.basename(named)) if into_folder else to))]
    else:
        folder = named
        pairs = list(copy_contents(tree, named, join(to, posixpath.basename(clean_path(pattern)))))
    for path, destination in pairs:
        spellings = (path[len(root) :].lstrip("/"), path.removeprefix(f"{folder}/"), posixpath.basename(path))
        if not any(matches_doublestar(exclusion, spelling) for exclusion in excluded for spelling in spellings):
            yield path, destination
