"""The files that a path may stand for, when parts of it are unknown."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from crdgate.render.globs import matches
from crdgate.source.trees import Tree


def files_under(patterns: Iterable[str], tree: Tree) -> frozenset[str]:
    """The files that match a pattern, or lie in a folder that does. `*` is any text, and `..` after it any folder."""
    exact, globs = set(), set()
    for pattern in patterns:
        if "*" in pattern.partition("../")[0] and "../" in pattern:
            pattern = "*" + pattern.rpartition("../")[2]
        path = posixpath.normpath(pattern.lstrip("/"))
        if "*" in path:
            glob = re.sub(r"[?\[{\\]", r"\\\g<0>", path)
            globs |= {glob, f"{glob}/*"}
        else:
            exact.add(PurePosixPath(path))
    return frozenset(
        path
        for path in (tree.walk() if exact or globs else ())
        if not exact.isdisjoint([PurePosixPath(path), *PurePosixPath(path).parents])
        or any(matches(glob, path, across_folders=True) for glob in globs)
    )
