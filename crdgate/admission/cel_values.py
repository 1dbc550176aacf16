"""JSON values as a CRD's rules see them. Only what the schema makes differ from plain JSON is converted."""

from __future__ import annotations

import binascii
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from crdgate.admission.ratchet import same_json
from crdgate.admission.words import JSON_TYPES, TYPE_NAMES
from crdgate.cel.times import read_timestamp
from crdgate.cel.values import CustomList, CustomMap, Duration, Timestamp, Unreadable, equal
from crdgate.schemas.model import RawSchema, Schema
from crdgate.syntax.matching import compiled
from crdgate.syntax.times import parse_date, parse_duration

Converter = Callable[[Any], Any]

_RESERVED = frozenset(
    "true false null in as break const continue else for function if import let loop package namespace return "
    "var void while".split()
)
_ESCAPES = (("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__"))
_STRING = {"type": "string"}
_OPEN_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_METADATA = {**_OPEN_OBJECT, "properties": {"name": _STRING, "generateName": _STRING}}


def escape(name: str) -> str:
    """What a rule calls a field."""
    if name in _RESERVED:
        return f"__{name}__"
    for text, escaped in _ESCAPES:
        name = name.replace(text, escaped)
    return name


def _read_bytes(text: str) -> bytes:
    """The server validates base64 in the standard alphabet, but decodes it here in the URL alphabet."""
    if not compiled(r"[A-Za-z0-9_\r\n=-]*").fullmatch(text):
        raise ValueError("not URL-safe base64")
    return binascii.a2b_base64(text.translate(str.maketrans("-_", "+/", "\r\n")), strict_mode=True)


_FORMATS: dict[str, Converter] = {
    "date-time": read_timestamp,
    "date": lambda text: Timestamp(parse_date(text)),
    "duration": lambda text: Duration(parse_duration(text)),
    "byte": _read_bytes,
}


class _Object(CustomMap):
    """Null and undeclared fields are `hidden`: no rule can read them, but they count in comparisons."""

    __slots__ = ("hidden",)
    hidden: dict[str, Any]

    def __iter__(self) -> Iterator[str]:
        return (name for name in dict.keys(self) if name not in _RESERVED)  # those are here escaped as well

    def __len__(self) -> int:
        return sum(1 for _ in self) + len(self.hidden)

    def equals(self, other: Mapping[Any, Any]) -> bool:
        theirs = other.hidden if isinstance(other, _Object) else {}
        return (
            all(name in other and equal(self[name], other[name]) for name in self)
            and all(same_json(value, theirs[name]) for name, value in self.hidden.items() if name in theirs)
            and not any(escape(name) in other for name in self.hidden)
        )


class _KeyedList(CustomList):
    """A set or map list: order does not count in `==`, and `+` merges."""

    __slots__ = ("names",)
    names: list[str]  # of the keys; a set has none

    def _key(self, item: Any) -> Any:
        is_keyed = self.names and isinstance(item, dict)
        return tuple(_hashable(item.get(name)) for name in self.names) if is_keyed else _hashable(item)

    def equals(self, other: list[Any]) -> bool:
        mine = {self._key(item): item for item in self}
        return all((key := self._key(item)) in mine and equal(mine[key], item) for item in other)

    def concatenate(self, other: list[Any]) -> list[Any]:
        merged = _KeyedList(self)
        merged.names = self.names
        places = {self._key(item): place for place, item in enumerate(self)}
        for item in other:
            if (key := self._key(item)) in places:
                merged[places[key]] = item
                continue
            if not self.names:
                places[key] = len(merged)
            merged.append(item)
        return merged


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else (type(value), value)


def converter(schema: Schema, is_root: bool, checks_types: bool) -> Converter | None:
    """None where plain JSON will do. `checks_types` is for values that may not fit the schema, as on an update."""
    return _converter({**schema.raw, "x-kubernetes-embedded-resource": True} if is_root else schema.raw, checks_types)


def _converter(raw: RawSchema, checks_types: bool) -> Converter | None:
    if not checks_types and _is_plain(raw):
        return None
    kind = raw.get("type")
    if raw.get("x-kubernetes-int-or-string"):
        return partial(_scalar, raw, (int, str))
    if kind == "object":
        return _object_converter(raw, checks_types)
    if kind == "array":
        return _list_converter(raw, checks_types)
    if kind == "string" and raw.get("format") in _FORMATS:
        return partial(_formatted, raw)
    if kind == "number":
        return lambda value: float(value) if type(value) in (int, float) else _misfit(raw, value)
    wanted = {"string": str, "integer": int, "boolean": bool}.get(kind or "")
    return partial(_scalar, raw, (wanted,)) if wanted else None


def _is_plain(raw: RawSchema) -> bool:
    kind = raw.get("type")
    if kind == "array":
        return raw.get("x-kubernetes-list-type") not in ("set", "map") and _is_plain(raw.get("items") or {})
    if kind != "object":
        return kind != "number" and raw.get("format") not in _FORMATS
    if raw.get("x-kubernetes-embedded-resource") or raw.get("x-kubernetes-preserve-unknown-fields"):
        return False
    if type(values := raw.get("additionalProperties")) is dict:
        return _is_plain(values)
    fields = (raw.get("properties") or {}).items()
    return all(
        not child or (escape(name) == name and not child.get("nullable") and _is_plain(child)) for name, child in fields
    )


def _misfit(raw: RawSchema, value: Any) -> Any:
    if value is None and raw.get("nullable"):
        return None
    wanted = TYPE_NAMES.get(raw.get("type") or "", "an integer or a string")
    return Unreadable(f"invalid data, expected {wanted}, got {TYPE_NAMES[JSON_TYPES[type(value)]]}")


def _scalar(raw: RawSchema, wanted: tuple[type, ...], value: Any) -> Any:
    return value if type(value) in wanted else _misfit(raw, value)


def _formatted(raw: RawSchema, value: Any) -> Any:
    try:
        return _FORMATS[raw["format"]](value) if type(value) is str else _misfit(raw, value)
    except ValueError as error:
        return Unreadable(f"invalid {raw['format']} formatted string: {error}")


def _list_converter(raw: RawSchema, checks_types: bool) -> Converter:
    convert_item = _converter(raw.get("items") or {}, checks_types)
    is_keyed = raw.get("x-kubernetes-list-type") in ("set", "map")
    names = [escape(name) for name in raw.get("x-kubernetes-list-map-keys") or ()]

    def convert(value: Any) -> Any:
        if type(value) is not list:
            return _misfit(raw, value)
        items = value if convert_item is None else map(convert_item, value)
        if not is_keyed:
            return list(items)
        keyed = _KeyedList(items)
        keyed.names = names
        return keyed

    return convert


def _object_converter(raw: RawSchema, checks_types: bool) -> Converter:
    declared = raw.get("properties") or {}
    if raw.get("x-kubernetes-embedded-resource"):
        declared = _with_identity(declared)
    elif type(raw.get("additionalProperties")) is dict:
        each = _converter(raw["additionalProperties"], checks_types) or (lambda item: item)
        return lambda value: (
            {key: each(item) for key, item in value.items()} if type(value) is dict else _misfit(raw, value)
        )

    # Filled as fields are met, since an object sets few of those that its schema declares.
    plain: set[str] = set()
    fields: dict[str, tuple[str, Converter | None]] = {}

    def convert(value: Any) -> Any:
        if type(value) is not dict:
            return _misfit(raw, value)
        if plain.issuperset(value):
            return value
        result, hidden, is_ordinary = value.copy(), {}, True
        for name, item in value.items():
            if name in plain:
                continue
            if item is None or name not in declared:
                hidden[name], is_ordinary = result.pop(name), False
                continue
            if name not in fields:
                child = declared[name] or {}
                fields[name] = escape(name), _converter(child, checks_types)
                if fields[name] == (name, None) and not child.get("nullable"):
                    plain.add(name)
            escaped, convert_field = fields[name]
            result[name] = result[escaped] = item if convert_field is None else convert_field(item)
            if name in _RESERVED:
                is_ordinary = False
            elif escaped != name:
                del result[name]
        if not is_ordinary:
            result = _Object(result)
            result.hidden = hidden
        return result

    return convert


def _with_identity(declared: dict[str, RawSchema]) -> dict[str, RawSchema]:
    """A resource shows its type and names, and no other metadata unless its schema declares all of those itself."""
    metadata = (declared.get("metadata") or {}).get("properties") or {}
    if {"apiVersion", "kind"} <= declared.keys() and {"name", "generateName"} <= metadata.keys():
        return {**declared, "metadata": {**declared["metadata"], **_OPEN_OBJECT}}
    return {**declared, "apiVersion": _STRING, "kind": _STRING, "metadata": _METADATA}
