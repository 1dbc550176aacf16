"""The files that a fix may edit, under the names that findings give them."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from crdgate.core.limits import Limits
from crdgate.source.inputs import Input
from crdgate.source.manifests.source import byte_order_mark
from crdgate.source.trees import Tree
from crdgate.source.trees.base import Entry
from crdgate.upgrade.fix.document import CannotFix

_LINE_END = re.compile(r"\r\n|\r|\n")


class EditableFiles:
    def __init__(self, inputs: Sequence[Input], limits: Limits) -> None:
        self.inputs, self.limits = inputs, limits
        self._read: dict[str, tuple[str, bytes] | None] = {}

    def read(self, shown: str) -> tuple[str, bytes] | None:
        """The file's name after following symlinks, and its bytes. None if it is not a file of these inputs."""
        if shown not in self._read:
            self._read[shown] = None
            for source in self.inputs:
                if path := _real_path(source, shown):
                    self._read[shown] = source.shown(path), source.tree.read(path, self.limits.file_bytes)
                    break
        return self._read[shown]

    def overlaid(self, changes: Mapping[str, bytes]) -> list[Input]:
        """The inputs as they would be after the changes."""
        inputs = []
        for source in self.inputs:
            own = {path: data for shown, data in changes.items() if (path := _real_path(source, shown))}
            inputs.append(dataclasses.replace(source, tree=_Overlay(source.tree, own)) if own else source)
        return inputs


def _real_path(source: Input, shown: str) -> str | None:
    path = shown if source.root is None else os.path.relpath(shown, source.root)
    is_own = not source.label and not shown.startswith("<") and source.tree.kind(path) == "file"
    return source.tree.resolve(path) if is_own else None


class _Overlay(Tree):
    """Another tree, with new bytes in some of its files."""

    def __init__(self, below: Tree, changes: Mapping[str, bytes]) -> None:
        super().__init__()
        self._below, self._changes = below, changes

    def content_id(self, path: str) -> str | None:
        return None if self.resolve(path) in self._changes else self._below.content_id(path)

    def content_ids(self, paths: Sequence[str]) -> list[str | None]:
        ids = zip(paths, self._below.content_ids(paths), strict=True)
        return [None if path in self._changes else content_id for path, content_id in ids]

    def submodules(self) -> dict[str, str]:
        return self._below.submodules()

    def _entry(self, path: str) -> Entry | None:
        return self._below._entry(path)

    def _link_target(self, path: str) -> str:
        return self._below._link_target(path)

    def _from_root(self, absolute: str) -> str | None:
        return self._below._from_root(absolute)

    def _names(self, folder: str) -> Iterable[str]:
        return self._below._names(folder)

    def _files_below(self, folder: str) -> Iterable[str]:
        return self._below._files_below(folder)

    def _read(self, path: str, max_bytes: int) -> bytes:
        return self._changes[path] if path in self._changes else self._below._read(path, max_bytes)


def saved_like(original: bytes, text: str) -> bytes:
    """Encodes `text` with the byte order mark, encoding and line ends of `original`."""
    mark, encoding = byte_order_mark(original)
    try:
        old = original[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        raise CannotFix(f"the file is not valid {encoding.upper()}") from None
    old_ends, lines = _LINE_END.findall(old), text.split("\n")
    counts = Counter(old_ends)
    ends = [max(counts, key=counts.__getitem__, default="\n")] * (len(lines) - 1)
    if len(counts) > 1:
        matcher = SequenceMatcher(None, _LINE_END.split(old)[:-1], lines[:-1], autojunk=False)
        for was, now, size in matcher.get_matching_blocks():
            ends[now : now + size] = old_ends[was : was + size]
    return mark + "".join(line + end for line, end in zip(lines, [*ends, ""], strict=True)).encode(encoding)
