"""A short cut for documents in plain block style, which most manifests are.

libyaml makes several Python objects for each scalar. Here a line is one look-up, since most lines recur. Anything
unusual, and every error, is left to libyaml; a property test holds the two to the same values.
"""

import re
from functools import lru_cache
from typing import Any

from crdgate.limits import Limits
from crdgate.manifests.scalars import BadScalar, as_key, as_value, resolve

_LINE = re.compile(
    r"""
    (?P<indent>\ *)(?P<dash>-\ +)?
    (?:(?P<key>\w[\w./-]{0,127}):(?:\ +|$))?
    (?:
        (?P<plain>(?:[\w/.$(~]|-[-\w])(?:[!-9;-~]|:(?=[!-~])|\ +(?=[!"$-9;-~]))*)
      | "(?P<double>[ !\#-\[\]-~]*)"
      | '(?P<single>[ -&(-~]*)'
      | (?P<empty>\{\}|\[\])
    )?
    \ *(?:(?<![!-~])\#[ -~]*)?
    """,
    re.VERBOSE | re.ASCII,
)
_LONGEST_LINE = 200
_NO_DASH, _BLANK, _UNUSUAL = -1, -2, -3
_NOTHING, _EMPTY_MAP, _EMPTY_LIST = object(), object(), object()
_MARKERS = type(_NOTHING)

# The column of its dash, the column of its content, its key and its value.
Line = tuple[int, int, str | None, Any]


def build(text: str, limits: Limits) -> dict[str, Any] | None:
    """The document's value, or None if it is not for this short cut."""
    lines = text.split("\n")
    if 4 * len(lines) > limits.nodes or max(map(len, lines)) > _LONGEST_LINE:
        return None
    root: dict[str, Any] = {}
    current: Any = root
    column, deepest = 0, limits.nesting - 3
    stack: list[tuple[int, Any]] = []
    open_key = None  # a key whose value, if it has one, starts on a later line
    for dash, indent, key, value in map(_read_line, lines):
        if dash < _NO_DASH:
            if dash == _BLANK:
                continue
            return None
        is_item = dash != _NO_DASH
        start = dash if is_item else indent
        if open_key is not None:
            if start > column or (start == column and is_item):
                if len(stack) > deepest - 1:
                    return None
                stack.append((column, current))
                current[open_key] = current = [] if is_item else {}
                column = start
            open_key = None
        while stack and (start < column or (start == column and not is_item and type(current) is list)):
            column, current = stack.pop()
        if start != column or is_item != (type(current) is list):
            return None
        if type(value) is _MARKERS:
            open_key = key if value is _NOTHING else None
            value = None if value is _NOTHING else {} if value is _EMPTY_MAP else []
        if not is_item:
            if key in current:
                return None
            current[key] = value
        elif key is None:
            current.append(value)
        else:
            current.append({key: value})
            stack.append((column, current))
            column, current = indent, current[-1]
    return root if root and deepest > 0 else None


@lru_cache(maxsize=16384)
def _read_line(line: str) -> Line:
    match = _LINE.fullmatch(line)
    if match is None:
        return _UNUSUAL, 0, None, None
    indent, dash, key, plain, double, single, empty = match.groups()
    try:
        value: Any = _NOTHING
        if plain is not None:
            value = as_value(resolve(plain, True, None))
        elif double is not None or single is not None:
            value = double or single or ""
        elif empty:
            value = _EMPTY_MAP if empty == "{}" else _EMPTY_LIST
        key = key and as_key(resolve(key, True, None))
    except BadScalar:
        return _UNUSUAL, 0, None, None
    if key is None and bool(dash) == (value is _NOTHING):  # a bare dash, or a bare scalar
        return _UNUSUAL, 0, None, None
    if key is None and not dash:
        return _BLANK, 0, None, None
    return len(indent) if dash else _NO_DASH, len(indent) + len(dash or ""), key, value
