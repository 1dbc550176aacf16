"""libyaml's events to plain values. Every document passes through here, so it is one loop and keeps no positions."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from yaml import (
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    DocumentEndEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
    StreamEndEvent,
)
from yaml._yaml import CParser

from crdgate.core.limits import Limits
from crdgate.source.manifests.faults import (
    BadSyntax,
    Expansion,
    ParseError,
    too_deep,
    too_many_nodes,
    too_much_text,
)
from crdgate.source.manifests.scalars import NUMBER_STARTS, TAG, WORDS, BadScalar, as_key, as_value, resolve

# To kubectl `[a:]` holds the text `a:`. libyaml refuses it, so it is shown another character there.
_LAST_COLON = re.compile(r":(?=[,\]}])(?<=[\w:/=.-]:)")
_PLACEHOLDER = "\U0010fffd"
_ESCAPED_SLASH = re.compile(r"(?<!\\)(?:\\\\)*+\\/")

# What the open collection awaits, when that is not the value of a string key.
_KEY, _ITEM, _MERGE = object(), object(), object()
_MAY_NOT_BE_TEXT = NUMBER_STARTS | {"", "<"}


def event_reader(text: str, offset: int) -> Callable[[], Any]:
    """Returns a function that gives the next event of `text`, which starts at `offset` in its file."""
    if "?" in text or "\\/" in text or _LAST_COLON.search(text):
        return _events_as_go_yaml(text, offset).__next__
    return CParser(text).get_event


def _events_as_go_yaml(text: str, offset: int) -> Iterator[Any]:
    shown, colons = (text, 0) if _PLACEHOLDER in text else _LAST_COLON.subn(_PLACEHOLDER, text)
    next_event: Any = CParser(shown).get_event
    flow_depth = 0
    while event := next_event():
        if type(event) is ScalarEvent:
            scalar: Any = event
            if colons:
                scalar.value = scalar.value.replace(_PLACEHOLDER, ":")
            if flow_depth and not scalar.style and "?" in scalar.value:
                cause = "an unquoted value inside `[ ]` or `{ }` cannot hold a `?`"
                raise BadSyntax(offset + scalar.start_mark.index, cause, "quote the value")
            if scalar.style == '"' and (
                slash := _ESCAPED_SLASH.search(text, scalar.start_mark.index, scalar.end_mark.index)
            ):
                cause = "`\\/` is an unknown escape in YAML"
                raise BadSyntax(offset + slash.end() - 2, cause, "use single quotes, or remove the backslash")
        elif isinstance(event, CollectionStartEvent):
            flow_depth += bool(event.flow_style)
        elif flow_depth and isinstance(event, CollectionEndEvent):
            flow_depth -= 1
        yield event


class _Anchor:
    """An anchored node and its size. While the node is open, the sizes hold the document's counts at its start."""

    __slots__ = ("characters", "depth", "nodes", "open", "value")

    def __init__(self, value: Any, nodes: int, depth: int, characters: int, open: bool) -> None:
        self.value = value
        self.nodes = nodes
        self.depth = depth
        self.characters = characters
        self.open = open


def is_merge_key(event: Any) -> bool:
    return bool(event.value == "<<" and (event.implicit[0] or event.tag == TAG + "merge"))


def build(text: str, offset: int, limits: Limits, expansion: Expansion | None = None) -> tuple[Any, bool, int | None]:
    """Reads the first document of `text`, which starts at `offset` in its file.

    Returns its value, whether a key may be repeated, and the offset of the `...` that ends it, if one does.
    Raises ParseError or YAMLError.
    """
    next_event = event_reader(text, offset)
    next_event()
    if type(next_event()) is StreamEndEvent:
        return None, False, None

    expansion = expansion or Expansion()
    current: Any = []
    slot: Any = _ITEM
    stack: list[tuple[Any, Any, _Anchor | None]] = []
    anchors: dict[str, _Anchor] = {}
    deepest = aliased_characters = nodes = 0
    max_nodes, words, may_not_be_text = limits.nodes, WORDS, _MAY_NOT_BE_TEXT
    has_duplicates = False
    value: Any
    try:
        while True:
            event = next_event()
            kind = type(event)
            if kind is ScalarEvent:
                value = event.value
                nodes += 1
                if nodes > max_nodes:
                    raise too_many_nodes(offset + event.start_mark.index, limits)
                if value in words or value[:1] in may_not_be_text or event.tag or event.anchor:
                    scalar = resolve(value, not event.style, event.tag)
                    if event.anchor:
                        anchors[event.anchor] = _Anchor(scalar, 1, 0, len(value), False)
                    if slot is _KEY and is_merge_key(event):
                        slot = _MERGE
                        continue
                    value = as_key(scalar) if slot is _KEY else as_value(scalar)
                if slot is _KEY:
                    if value in current:
                        has_duplicates = True
                    slot = value
                    continue
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if slot is _KEY:
                    raise _collection_as_key(offset + event.start_mark.index)
                value = {} if kind is MappingStartEvent else []
                anchor = None
                if event.anchor:
                    start = event.start_mark.index + aliased_characters
                    anchor = anchors[event.anchor] = _Anchor(value, nodes, deepest, start, True)
                    deepest = 0
                stack.append((current, slot, anchor))
                current, slot = value, _KEY if kind is MappingStartEvent else _ITEM
                nodes += 1
                if nodes > max_nodes:
                    raise too_many_nodes(offset + event.start_mark.index, limits)
                if len(stack) > deepest:
                    deepest = len(stack)
                    if deepest > limits.nesting:
                        raise too_deep(offset + event.start_mark.index, limits)
                continue
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value = current
                current, slot, anchor = stack.pop()
                if anchor:
                    anchor.open = False
                    anchor.nodes = nodes - anchor.nodes
                    anchor.characters = event.end_mark.index + aliased_characters - anchor.characters
                    anchor.depth, deepest = deepest - len(stack), max(deepest, anchor.depth)
            elif kind is AliasEvent:
                at = offset + event.start_mark.index
                anchor = _aliased(anchors.get(event.anchor), at)
                nodes += anchor.nodes
                aliased_characters += anchor.characters
                deepest = max(deepest, len(stack) + anchor.depth)
                _check_expansion(nodes, deepest, expansion.characters + aliased_characters, at, limits)
                if slot is _KEY:
                    if anchor.depth:
                        raise _collection_as_key(at)
                    slot = as_key(anchor.value)
                    has_duplicates = has_duplicates or slot in current
                    continue
                if slot is _MERGE and type(anchor.value) is not dict:
                    raise _bad_merge(at)
                value = as_value(anchor.value)
            else:
                assert kind is DocumentEndEvent
                expansion.characters += aliased_characters
                if event.explicit:
                    return current[0], has_duplicates, offset + event.start_mark.index
                next_event()  # raises if something stands after the document's root
                return current[0], has_duplicates, None

            if slot is _ITEM:
                current.append(value)
            elif slot is _MERGE:
                _merge(current, value, offset + event.start_mark.index)
                slot = _KEY
            else:
                current[slot] = value
                slot = _KEY
    except BadScalar as error:
        raise BadSyntax(offset + event.start_mark.index, *error.args) from None


def _merge(mapping: dict[str, Any], merged: Any, offset: int) -> None:
    """As kubectl merges: over the keys above the `<<`, and the first of a list wins."""
    for other in reversed(merged) if type(merged) is list else [merged]:
        if type(other) is not dict:
            raise _bad_merge(offset)
        mapping.update(other)


def _aliased(anchor: _Anchor | None, offset: int) -> _Anchor:
    if anchor is None:
        cause = "`*` starts an alias, and no anchor of that name comes before it in this document"
        raise BadSyntax(offset, cause, "quote the value if it is text; an anchor does not reach past `---`")
    if anchor.open:
        message = "this alias is inside the value that it names, so the document never ends; kubectl will refuse it"
        raise ParseError(offset, message, "break the cycle: move the alias out of its anchor's value", "yaml.limit")
    return anchor


def _check_expansion(nodes: int, depth: int, characters: int, offset: int, limits: Limits) -> None:
    if nodes > limits.nodes:
        raise too_many_nodes(offset, limits)
    if depth > limits.nesting:
        raise too_deep(offset, limits)
    if characters > limits.file_bytes:
        raise too_much_text(offset, limits)


def _collection_as_key(offset: int) -> ParseError:
    return BadSyntax(offset, "a mapping or a list is used as a key", "quote it if it is text")


def _bad_merge(offset: int) -> ParseError:
    return BadSyntax(offset, "`<<` merges only a mapping, or a list of mappings", "give it an alias of a mapping")
