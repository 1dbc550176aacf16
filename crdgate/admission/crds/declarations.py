"""Converts a schema into CEL type declarations, with the sizes that the server assumes where it sets no bound."""

import re
from dataclasses import dataclass

from crdgate.admission.cel_values import escape
from crdgate.cel.typecheck.types import (
    BOOL,
    BYTES,
    DOUBLE,
    DURATION,
    DYN,
    INT,
    STRING,
    TIMESTAMP,
    Declared,
    list_of,
    map_of,
)
from crdgate.core.fields import mapping
from crdgate.schemas.model import RawSchema

REQUEST_BYTES = 3 * 1024 * 1024
_MAX_CONTENT_BYTES = REQUEST_BYTES - 2  # inside one pair of quotes or brackets
_BOUNDED_NAMES_SINCE = 37
_BYTES_PER_CHARACTER = 4
# The type, the largest size, and the fewest bytes of JSON.
_FIXED = {"boolean": (BOOL, 0, 4), "integer": (INT, 0, 1), "number": (DOUBLE, 0, 1)}
_FORMATS = {"duration": (DURATION, 32, 3), "date": (TIMESTAMP, 12, 12), "date-time": (TIMESTAMP, 32, 21)}
_is_escapable = re.compile(r"[A-Za-z_.\-/][A-Za-z0-9_.\-/]*").fullmatch


@dataclass(frozen=True, slots=True)
class SelfType:
    """The type and size of `self` in the rules of one schema node."""

    declared: Declared
    min_bytes: int
    fingerprint: int  # equal for two types against which every rule compiles alike


class Declarations:
    def __init__(self, minor: int) -> None:
        self._minor = minor
        self._cache: dict[int, tuple[RawSchema, SelfType | None]] = {}

    def of(self, node: RawSchema, *, root: bool = False) -> SelfType | None:
        """Returns the declaration of a schema node. None if it has no type, so that rules cannot see it."""
        if id(node) not in self._cache:
            resource = root or node.get("x-kubernetes-embedded-resource")
            self._cache[id(node)] = node, self._declare(_with_identity(node, self._minor) if resource else node)
        return self._cache[id(node)][1]

    def _declare(self, node: RawSchema) -> SelfType | None:
        kind = node.get("type")
        if node.get("x-kubernetes-int-or-string"):
            return _leaf(_bounded(Declared(DYN, _MAX_CONTENT_BYTES), node, "maxLength", _BYTES_PER_CHARACTER), 1)
        if fixed := _FORMATS.get(node.get("format") or "") if kind == "string" else _FIXED.get(kind or ""):
            return _leaf(Declared(fixed[0], fixed[1]), fixed[2])
        if kind == "string":
            return _leaf(_text(node), 2)
        if kind == "array" or (kind == "object" and type(node.get("additionalProperties")) is dict):
            return self._collection(node)
        return self._object(node) if kind == "object" else None

    def _collection(self, node: RawSchema) -> SelfType | None:
        is_list = node["type"] == "array"
        inner = self.of(mapping(node.get("items" if is_list else "additionalProperties")))
        if inner is None:
            return None
        element = inner.declared
        kind = list_of(element.type) if is_list else map_of(STRING, element.type)
        most = _MAX_CONTENT_BYTES // (inner.min_bytes + (1 if is_list else 6))
        declared = _bounded(Declared(kind, most, element=element), node, "maxItems" if is_list else "maxProperties")
        return SelfType(declared, 2, hash((is_list, declared.max_size, declared.missing_bound, inner.fingerprint)))

    def _object(self, node: RawSchema) -> SelfType:
        required, least, fields = node.get("required") or (), 2, {}
        for name, child in (node.get("properties") or {}).items():
            if not child or (field := self.of(child)) is None:
                continue
            if _is_escapable(name):
                fields[escape(name)] = field
            if name in required and child.get("default") is None:
                least += len(name.encode(errors="replace")) + field.min_bytes + 4
        fingerprint = hash(tuple((name, field.fingerprint) for name, field in fields.items()))
        return SelfType(Declared.object({name: field.declared for name, field in fields.items()}), least, fingerprint)


def _leaf(declared: Declared, min_bytes: int) -> SelfType:
    return SelfType(declared, min_bytes, hash((declared.type.name, declared.max_size, declared.missing_bound)))


def _bounded(declared: Declared, node: RawSchema, keyword: str, scale: int = 1) -> Declared:
    if node.get(keyword) is None:
        declared.missing_bound = keyword
    else:
        declared.max_size = max(node[keyword], 0) * scale
    return declared


def _text(node: RawSchema) -> Declared:
    if node.get("format") == "byte":
        return _bounded(Declared(BYTES, _MAX_CONTENT_BYTES), node, "maxLength")
    if node.get("maxLength") is None and (choices := node.get("enum")):
        return Declared(
            STRING, max(len(choice.encode(errors="replace")) if type(choice) is str else 0 for choice in choices)
        )
    return _bounded(Declared(STRING, _MAX_CONTENT_BYTES), node, "maxLength", _BYTES_PER_CHARACTER)


def _with_identity(node: RawSchema, minor: int) -> RawSchema:
    """Adds kind, apiVersion and the metadata names. Until 1.37 they lose their bounds, unless all are declared."""
    fields = mapping(node.get("properties"))
    names = mapping(fields, "metadata", "properties")
    given = (fields.get("kind"), fields.get("apiVersion"), names.get("name"), names.get("generateName"))
    if all(mapping(field).get("type") == "string" for field in given):
        return node
    text = {"type": "string"}
    declared: RawSchema = {"name": text, "generateName": text}
    if minor >= _BOUNDED_NAMES_SINCE:
        for name, most in (("name", 253), ("generateName", 252)):
            declared[name] = {**text, "maxLength": min(most, mapping(names, name).get("maxLength") or most)}
    metadata = {"type": "object", "properties": declared}
    return {**node, "properties": {**fields, "kind": text, "apiVersion": text, "metadata": metadata}}
