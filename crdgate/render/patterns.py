"""The files that a path may stand for, when parts of it are unknown."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from crdgate.source.trees import Tree


def files_under(patterns: Iterable[str], tree: Tree) -> frozenset[str]:
    """The files that match a pattern, or lie in a folder that does. `*` is any text, and `..` after it any folder."""
    globs = set()
    for pattern in patterns:
        if "*" in pattern.partition("../")[0] and "../" in pattern:
            pattern = "*" + pattern.rpartition("../")[2]
        path = re.sub(r"[?\[]", r"[\g<0>]", posixpath.normpath(pattern.lstrip("/")))
        globs |= {"*"} if path == "." else {path, f"{path}/*"}
    return frozenset(path for path in tree.walk() if any(fnmatchcase(path, glob) for glob in globs))
