"""Where a key is in a short document of plain block style, told by indentation alone. It spares a second parse."""

import re

from crdgate.core.findings import FieldPath
from crdgate.core.limits import DEFAULT_LIMITS
from crdgate.source.manifests import simple_yaml
from crdgate.source.manifests.scalars import as_key, resolve

_LONGEST = 8000  # a look-up may pass every line, so a tree serves a longer one better
_LINE_START = re.compile(r"^( *+)(?![#\n]|\Z)(- ++)?(?:(\w[\w./-]*+):(?![^ \n]))?", re.MULTILINE | re.ASCII)

Span = tuple[int, int]
Mark = tuple[int, bool, Span | None]  # a key or a dash: its depth, whether it is a dash, and the key on its line


class Outline:
    def __init__(self, text: str) -> None:
        self._text = text
        self._marks: list[Mark] = []
        for line in _LINE_START.finditer(text):
            start, key = line.start(), line.span(3) if line[3] else None
            if line[2]:  # a dash is deeper than a key in the same column, whose value it may start
                self._marks.append((2 * (line.end(1) - start) + 1, True, key))
            if key:
                self._marks.append((2 * (key[0] - start), False, key))

    def key_span(self, path: FieldPath) -> Span | None:
        """The key to point at for `path` or its nearest parent. None if that is a list's item without a key."""
        at = -1
        for step in path:
            if (child := self._child(at, step)) is None:
                break
            at = child
        return self._marks[max(at, 0)][2]

    def _child(self, parent: int, step: str | int) -> int | None:
        marks = self._marks
        floor, index = marks[parent][0] if parent >= 0 else -1, 0
        for at in range(parent + 1, len(marks)):
            depth, is_dash, key = marks[at]
            if depth <= floor:
                break
            if depth == marks[parent + 1][0]:
                if step == (as_key(resolve(self._text[slice(*key)], True, None)) if key and not is_dash else index):
                    return at
                index += 1
        return None


def outline_of(text: str) -> Outline | None:
    """None if the text is not so simple."""
    return Outline(text) if len(text) <= _LONGEST and simple_yaml.build(text, DEFAULT_LIMITS) else None
