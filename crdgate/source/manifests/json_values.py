"""JSON to plain values. It is not read as YAML, which has other escapes and refuses some of its spacing."""

import json
import re
from typing import Any

from crdgate.core.limits import Limits
from crdgate.source.manifests.faults import BadSyntax, too_deep, too_many_nodes
from crdgate.source.manifests.scalars import BadScalar, as_number, as_value

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PUNCTUATION = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|([\[{])|([\]}])|(,)')


def may_exceed_nodes(text: str, limits: Limits) -> bool:
    return len(text) > limits.nodes and sum(map(text.count, ",[{")) > limits.nodes


def check_size_before_parsing(text: str, start: int, offset: int, limits: Limits) -> None:
    """Counts punctuation, since parsed values take thirty times the memory of their text."""
    opened = closed = commas = 0
    for match in _PUNCTUATION.finditer(text, start):
        opened += match.lastindex == 1
        closed += match.lastindex == 2
        commas += match.lastindex == 3
        if opened - closed > limits.nesting:
            raise too_deep(offset + start, limits)
        if opened > limits.nodes or commas > limits.nodes:
            raise too_many_nodes(offset + start, limits)
        if opened == closed:
            return


def build(text: str, start: int, offset: int, limits: Limits) -> tuple[Any, bool, int]:
    """Reads the JSON value at `start` in `text`, which starts at `offset` in its file.

    Returns the value, whether a key is repeated, and where it ends. Raises ParseError, or ValueError if it is not JSON.
    """
    has_duplicates = False

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_duplicates
        result = dict(pairs)
        has_duplicates = has_duplicates or len(result) < len(pairs)
        return result

    decoder = json.JSONDecoder(object_pairs_hook=mapping, parse_float=_float, parse_int=_int, parse_constant=_constant)
    try:
        value, end = decoder.raw_decode(text, start)
        _check_size(value, offset + start, limits)
        if _SURROGATE_ESCAPE.search(text, start, end):
            # Go reads half a surrogate pair as U+FFFD; Python would keep a string that cannot be printed.
            value = json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise too_deep(offset + start, limits) from None
    except BadScalar:
        raise BadSyntax(offset + start, "a number in it is too large", "quote the number") from None
    return value, has_duplicates, end


def _float(text: str) -> int | float:
    return as_number(float(text))


def _int(text: str) -> Any:
    return as_value(int(text)) if len(text) <= 20 else _float(text)


def _constant(text: str) -> None:
    raise ValueError("NaN and Infinity are not JSON")


def _check_size(value: Any, offset: int, limits: Limits) -> None:
    level, depth, nodes = [value], 0, 1
    while level:
        depth += 1
        nodes += sum(len(collection) * (2 if type(collection) is dict else 1) for collection in level)
        if depth > limits.nesting:
            raise too_deep(offset, limits)
        if nodes > limits.nodes:
            raise too_many_nodes(offset, limits)
        level = [
            child
            for collection in level
            for child in (collection.values() if type(collection) is dict else collection)
            if type(child) is dict or type(child) is list
        ]
