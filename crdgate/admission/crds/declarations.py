"""A schema as the CEL type checker sees it, with the sizes that the server assumes where the schema sets no bound."""

import re
from dataclasses import dataclass

from crdgate.admission.cel_values import escape
from crdgate.admission.crds.places import as_object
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
from crdgate.schemas.model import RawSchema

REQUEST_BYTES = 3 * 1024 * 1024
_ROOM = REQUEST_BYTES - 2  # inside one pair of quotes or brackets
_BYTES_A_CHARACTER = 4
# The type, the largest size, and the fewest bytes of JSON.
_FIXED = {"boolean": (BOOL, 0, 4), "integer": (INT, 0, 1), "number": (DOUBLE, 0, 1)}
_FORMATS = {"duration": (DURATION, 32, 3), "date": (TIMESTAMP, 12, 12), "date-time": (TIMESTAMP, 32, 21)}
_is_escapable = re.compile(r"[A-Za-z_.\-/][A-Za-z0-9_.\-/]*").fullmatch


@dataclass(frozen=True, slots=True)
class Subject:
    """The value that a rule calls `self`."""

    declared: Declared
    least_bytes: int
    fingerprint: int  # equal for subjects on which any rule checks alike


class Declarations:
    def __init__(self) -> None:
        self._known: dict[int, tuple[RawSchema, Subject | None]] = {}

    def of(self, node: RawSchema, *, root: bool = False) -> Subject | None:
        """None for a value that rules cannot see, since it has no type."""
        if id(node) not in self._known:
            resource = root or node.get("x-kubernetes-embedded-resource")
            self._known[id(node)] = node, self._declare(_with_identity(node) if resource else node)
        return self._known[id(node)][1]

    def _declare(self, node: RawSchema) -> Subject | None:
        kind = node.get("type")
        if node.get("x-kubernetes-int-or-string"):
            return _leaf(_bounded(Declared(DYN, _ROOM), node, "maxLength", _BYTES_A_CHARACTER), 1)
        if fixed := _FORMATS.get(node.get("format") or "") if kind == "string" else _FIXED.get(kind or ""):
            return _leaf(Declared(fixed[0], fixed[1]), fixed[2])
        if kind == "string":
            return _leaf(_text(node), 2)
        if kind == "array" or (kind == "object" and type(node.get("additionalProperties")) is dict):
            return self._collection(node)
        return self._object(node) if kind == "object" else None

    def _collection(self, node: RawSchema) -> Subject | None:
        is_list = node["type"] == "array"
        inner = self.of(as_object(node.get("items" if is_list else "additionalProperties")))
        if inner is None:
            return None
        element = inner.declared
        kind = list_of(element.type) if is_list else map_of(STRING, element.type)
        most = _ROOM // (inner.least_bytes + (1 if is_list else 6))
        declared = _bounded(Declared(kind, most, element=element), node, "maxItems" if is_list else "maxProperties")
        return Subject(declared, 2, hash((is_list, declared.max_size, declared.missing_bound, inner.fingerprint)))

    def _object(self, node: RawSchema) -> Subject:
        required, least, fields = node.get("required") or (), 2, {}
        for name, child in (node.get("properties") or {}).items():
            if not child or (field := self.of(child)) is None:
                continue
            if _is_escapable(name):
                fields[escape(name)] = field
            if name in required and child.get("default") is None:
                least += len(name.encode(errors="replace")) + field.least_bytes + 4
        fingerprint = hash(tuple((name, field.fingerprint) for name, field in fields.items()))
        return Subject(Declared.object({name: field.declared for name, field in fields.items()}), least, fingerprint)


def _leaf(declared: Declared, least_bytes: int) -> Subject:
    return Subject(declared, least_bytes, hash((declared.type.name, declared.max_size, declared.missing_bound)))


def _bounded(declared: Declared, node: RawSchema, keyword: str, scale: int = 1) -> Declared:
    if node.get(keyword) is None:
        declared.missing_bound = keyword
    else:
        declared.max_size = max(node[keyword], 0) * scale
    return declared


def _text(node: RawSchema) -> Declared:
    if node.get("format") == "byte":
        return _bounded(Declared(BYTES, _ROOM), node, "maxLength")
    if node.get("maxLength") is None and (choices := node.get("enum")):
        return Declared(STRING, max(len(each.encode(errors="replace")) if type(each) is str else 0 for each in choices))
    return _bounded(Declared(STRING, _ROOM), node, "maxLength", _BYTES_A_CHARACTER)


def _with_identity(node: RawSchema) -> RawSchema:
    """Rules see a resource's kind, apiVersion and names. Unless it declares all four, its bounds on them are lost."""
    fields = as_object(node.get("properties"))
    names = as_object(as_object(fields.get("metadata")).get("properties"))
    given = (fields.get("kind"), fields.get("apiVersion"), names.get("name"), names.get("generateName"))
    if all(as_object(each).get("type") == "string" for each in given):
        return node
    text = {"type": "string"}
    metadata = {"type": "object", "properties": {"name": text, "generateName": text}}
    return {**node, "properties": {**fields, "kind": text, "apiVersion": text, "metadata": metadata}}
