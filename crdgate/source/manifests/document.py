"""One parsed document: its value, and the location of each field."""

from __future__ import annotations

from typing import Any

from crdgate.core.fields import ABSENT, mapping, value_at
from crdgate.core.findings import FieldPath, Location
from crdgate.source.manifests.positions import Node
from crdgate.source.manifests.source import Part, SourceText

Packed = tuple[str, str, list[Part], list[tuple[Any, Part, FieldPath]]] | None


class Document:
    """`value` is what the API server would receive. Never change it: aliases share their values."""

    __slots__ = ("_part", "_prefix", "_source", "value")

    def __init__(self, value: Any, source: SourceText, part: Part, prefix: FieldPath = ()) -> None:
        self.value = value
        self._source = source
        self._part = part
        self._prefix = prefix

    def __repr__(self) -> str:
        return f"<Document in {self.file}>"

    @property
    def file(self) -> str:
        return self._source.file

    @property
    def written(self) -> tuple[SourceText, Part, FieldPath]:
        """The file's text, the part of it that holds this document, and this value's path in that document."""
        return self._source, self._part, self._prefix

    def has(self, path: FieldPath) -> bool:
        return value_at(self.value, path) is not ABSENT

    def child(self, path: FieldPath) -> Document:
        """A view of the value at `path`, which is None where there is no such field."""
        value = value_at(self.value, path)
        return Document(None if value is ABSENT else value, self._source, self._part, (*self._prefix, *path))

    def with_value(self, value: Any) -> Document:
        """Another value whose fields are traced to this document's text."""
        return Document(value, self._source, self._part, self._prefix)

    def locate(self, path: FieldPath = ()) -> Location:
        """The location of the field's key or the list item; if it is missing, of its nearest parent."""
        if span := self._source.key_span(self._part, (*self._prefix, *path)):
            return self._source.locate(*span)
        node, _ = self._find(path)
        if node.text is not None:
            return self._source.locate(node.start, node.end)
        first_key = node.children[0] if node.fields and not node.style else node
        return self._source.locate(node.start, first_key.end if first_key.start == node.start else node.end)

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return [(self, path)] if self.has(path) else []

    def plain_text(self, path: FieldPath) -> str | None:
        """An unquoted scalar as it was written. None for anything else, and for a Secret's values."""
        _, node = self._find(path)
        if node is None or not node.text or node.style or node.tag:
            return None
        return (
            node.text if self._source.shown(node.start, node.end) == self._source.text[node.start : node.end] else None
        )

    def _find(self, path: FieldPath) -> tuple[Node, Node | None]:
        return self._source.tree(self._part).find((*self._prefix, *path))


def pack(documents: list[Document]) -> Packed:
    """One file's documents as plain data, to send to another process."""
    if not documents:
        return None
    source = documents[0]._source
    return (
        source.file,
        source.text,
        source.parts,
        [(document.value, document._part, document._prefix) for document in documents],
    )


def unpack(packed: Packed) -> list[Document]:
    if packed is None:
        return []
    file, text, parts, documents = packed
    source = SourceText(file, text)
    source.parts = parts
    return [Document(value, source, part, prefix) for value, part, prefix in documents]


def identity(value: Any) -> dict[str, Any]:
    """The fields of a Finding that say which object it is about, as far as they are known."""
    fields, metadata = mapping(value), mapping(value, "metadata")
    known = {
        "api_version": fields.get("apiVersion"),
        "kind": fields.get("kind"),
        "name": metadata.get("name") or metadata.get("generateName"),
        "namespace": metadata.get("namespace"),
    }
    return {name: text for name, text in known.items() if text and isinstance(text, str)}
