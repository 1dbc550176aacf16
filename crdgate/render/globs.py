"""The file patterns of Argo CD and Flux. They are matched by RE2, since they come from the repository."""

import posixpath
from functools import lru_cache
from typing import Any

import re2

from crdgate.source.trees import Tree
from crdgate.source.trees.base import join

_TOKEN = re2.compile(r"(?s)\*\*/|\*+|\[[^\]]+\]|\\.|.")


def matches(pattern: str, path: str, *, across_folders: bool) -> bool:
    """`across_folders` lets `*` match a slash. A pattern that is not well formed matches nothing."""
    return _matches(pattern, path, across_folders, False)


def matches_doublestar(pattern: str, path: str) -> bool:
    """`*` stays within a folder, and `**/` stands for any number of folders, or none."""
    return _matches(f"{pattern}/*" if f"/{pattern}".endswith("/**") else pattern, path, False, True)


def glob(tree: Tree, pattern: str, folder: str = "") -> list[str]:
    """The paths that match. `**` gives a folder's own files before those of its subfolders."""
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


def _matches(pattern: str, path: str, across_folders: bool, doublestar: bool) -> bool:
    try:
        compiled = _compiled(pattern, across_folders, doublestar)
        return bool(compiled and compiled.fullmatch(path))
    except UnicodeError:
        return False


@lru_cache(maxsize=256)
def _compiled(pattern: str, across_folders: bool, doublestar: bool) -> Any:
    one = "." if across_folders else "[^/]"
    parts, depth = ["(?s)"], 0
    for token in _TOKEN.findall(pattern):
        if doublestar and token == "**/":
            parts.append("(?:.*/)?")
        elif token.startswith("*"):
            parts.append(f"{one}*/" if token.endswith("/") else f"{one}*")
        elif token == "?":
            parts.append(one)
        elif token.startswith("[") and len(token) > 1:
            parts.append("[^" + token[2:] if token[1] == "!" else token)
        elif token == "{" or (depth and token in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            parts.append(re2.escape(token[-1]))
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile("".join(parts), options)
    except re2.error:
        return None
