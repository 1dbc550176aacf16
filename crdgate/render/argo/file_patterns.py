"""Finds the paths that a pattern matches, as Argo CD does for values files and for a plugin's `discover`."""

import posixpath

from crdgate.render.argo.globs import matches
from crdgate.source.trees import Tree
from crdgate.source.trees.base import join


def glob(tree: Tree, pattern: str, folder: str = "") -> list[str]:
    """`**` gives a folder's own files before those of its subfolders."""
    paths = [folder]
    for part in posixpath.normpath(pattern).split("/"):
        folders = [path for path in paths if tree.kind(path) == "folder"]
        if part == "**":
            paths = [path for above in folders for path in _and_subfolders(tree, above)]
        elif not any(sign in part for sign in "*?[{\\"):
            paths = [tree.resolve(path) for above in folders if tree.kind(path := join(above, part))]
        else:
            children = (child for above in folders for child in tree.children(above))
            paths = [path for path in children if matches(part, posixpath.basename(path), across_folders=False)]
        paths = list(dict.fromkeys(paths))
    return paths


def _and_subfolders(tree: Tree, folder: str) -> list[str]:
    found = {tree.resolve(folder)}
    for path in tree.walk(folder):
        while (path := posixpath.dirname(path)) not in found:
            found.add(path)
    return sorted(found, key=lambda path: path.split("/"))
