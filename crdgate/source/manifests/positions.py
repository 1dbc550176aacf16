"""Builds a tree of the positions of keys and values: a second pass, over a document that is known to parse."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from crdgate.core.findings import FieldPath
from crdgate.source.manifests.scalars import as_key, resolve

_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[{}\[\]]|[^\s,:{}\[\]"]+')


class Node:
    """A scalar, a list or a mapping. An alias is the very node that it names."""

    __slots__ = ("children", "end", "fields", "merges", "start", "style", "tag", "text")

    def __init__(self, start: int, end: int, text: str | None = None, style: str = "", tag: str | None = None) -> None:
        self.start = start
        self.end = end
        self.text = text  # a scalar's
        self.style = style  # a scalar's quote or block sign; `{` or `[` for a collection in flow style
        self.tag = tag
        self.merges = False  # whether this is the key `<<`
        self.children: list[Node] = []  # as written: a list's items, or a mapping's keys and values in turn
        self.fields: dict[str, tuple[Node, Node]] | None = None  # a mapping's keys and values, after merges

    @property
    def key(self) -> str:
        return as_key(resolve(self.text or "", not self.style, self.tag))

    def pairs(self) -> Iterator[tuple[Node, Node]]:
        return zip(self.children[::2], self.children[1::2], strict=True)

    def close(self, end: int) -> None:
        self.end = end
        if self.fields is None:
            return
        for key, value in self.pairs():
            if key.merges:
                for merged in [value] if value.fields is not None else reversed(value.children):
                    self.fields.update(merged.fields or {})
            else:
                self.fields[key.key] = (key, value)

    def find(self, path: FieldPath) -> tuple[Node, Node | None]:
        """The node to point at for `path` or its nearest parent, and the value node if the whole path exists."""
        shown = node = self
        for step in path:
            if node.fields is not None and step in node.fields:
                shown, node = node.fields[str(step)]
            elif node.fields is None and isinstance(step, int) and 0 <= step < len(node.children):
                shown = node = node.children[step]
            else:
                return shown, None
        return shown, node

    def walk(self) -> Iterator[tuple[FieldPath, Node]]:
        """Every value from here down, once each, however many aliases it has."""
        seen: set[Node] = set()
        pending: list[Iterator[tuple[FieldPath, Node]]] = [iter([((), self)])]
        while pending:
            for path, node in pending[-1]:
                if node not in seen:
                    seen.add(node)
                    yield path, node
                    if node.children:
                        pending.append(node._below(path))
                        break
            else:
                pending.pop()

    def _below(self, path: FieldPath) -> Iterator[tuple[FieldPath, Node]]:
        """Lazy, since a million long paths would fill gigabytes."""
        if self.fields is None:
            return (((*path, index), item) for index, item in enumerate(self.children))
        return ((path if key.merges else (*path, key.key), value) for key, value in self.pairs())


def yaml_tree(text: str, offset: int) -> Node:
    import yaml

    from crdgate.source.manifests.yaml_values import event_reader, is_merge_key

    next_event = event_reader(text, offset)
    stack = [Node(offset, offset)]
    anchors: dict[str, Node] = {}
    while not isinstance(event := next_event(), yaml.DocumentEndEvent | yaml.StreamEndEvent):
        start, end = offset + event.start_mark.index, offset + event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            stack[-1].children.append(anchors[event.anchor or ""])
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop().close(end)
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            node = Node(start, end)
            stack[-1].children.append(node)
            if event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, yaml.ScalarEvent):
                node.text, node.style, node.tag = event.value, event.style or "", event.tag
                node.merges = is_merge_key(event)
            else:
                node.fields = {} if isinstance(event, yaml.MappingStartEvent) else None
                node.style = ("[" if node.fields is None else "{") if event.flow_style else ""
                stack.append(node)
    return stack[0].children[0] if stack[0].children else stack[0]


def json_tree(text: str, offset: int) -> Node:
    stack = [Node(offset, offset)]
    for match in _JSON_TOKEN.finditer(text):
        token, start, end = match[0], offset + match.start(), offset + match.end()
        if token in "}]":
            stack.pop().close(end)
            continue
        node = Node(start, end)
        stack[-1].children.append(node)
        if token in "{[":
            node.style, node.fields = token, {} if token == "{" else None
            stack.append(node)
        elif token[0] == '"':
            node.style, node.text = '"', token[1:-1]
            if "\\" in token:
                node.text = re.sub("[\ud800-\udfff]", "\ufffd", json.loads(token))
        else:
            node.text = token
    return stack[0].children[0]
