"""JSON values as a CRD's rules see them. Only what the schema makes differ from plain JSON is converted."""

from __future__ import annotations

import binascii
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from crdgate.admission.messages import JSON_TYPES, TYPE_NAMES
from crdgate.admission.ratchet import same_json
from crdgate.cel.errors import CelError, CelPanic
from crdgate.cel.standard import read_timestamp
from crdgate.cel.values import CustomList, CustomMap, Duration, Timestamp, Unreadable, equal
from crdgate.core.syntax.patterns import compiled
from crdgate.core.syntax.times import parse_date, parse_duration
from crdgate.schemas.model import RawSchema, Schema


class Object(CustomMap):
    """An object that differs from its JSON. No rule can read a null or undeclared field, but it counts in `==`."""

    __slots__ = ("json", "names")
    json: dict[str, Any]
    names: dict[str, str]  # what a rule calls each declared field, at least those in `json`

    def __iter__(self) -> Iterator[str]:
        return (self.names[name] for name in self.json if self.shows(name))

    def __len__(self) -> int:
        return len(self.json)

    def shows(self, name: str) -> bool:
        return name in self.names and self.json.get(name) is not None

    def equals(self, other: Mapping[Any, Any]) -> bool:
        theirs = _json_of(other)
        for name, value in self.json.items():
            if name not in self.names:
                if type(other) is Untyped:
                    raise CelError("no such overload: an optional oldSelf cannot be compared with undeclared fields")
                if name in theirs and not same_json(value, theirs[name]):
                    return False
            elif value is None:
                if _shows(other, name):
                    return False
            elif not _shows(other, name) or not equal(_field(self, name), _field(other, name)):
                return False
        return True


class Untyped(CustomMap):
    """An object that the server reads without its schema."""

    __slots__ = ()

    def equals(self, other: Mapping[Any, Any]) -> bool:
        return all(_shows(other, name) and equal(value, _field(other, name)) for name, value in self.items())


def untyped(value: Any) -> Any:
    if type(value) is dict:
        return Untyped({name: untyped(item) for name, item in value.items()})
    return [untyped(item) for item in value] if type(value) is list else value


def _json_of(value: Any) -> Any:
    return value.json if type(value) is Object else value


def _shows(container: Mapping[Any, Any], name: str) -> bool:
    return container.shows(name) if type(container) is Object else name in container


def _field(container: Mapping[Any, Any], name: str) -> Any:
    return container[container.names[name] if type(container) is Object else name]


def _hashed(value: Any) -> Any:
    """A value as the key of a Go map."""
    if isinstance(value, dict | list | bytes):
        raise CelPanic("the server cannot compare or join sets of objects, lists or bytes: hash of unhashable type")
    return object() if type(value) is Unreadable else (type(value), value)


class SetList(CustomList):
    """The server looks the right side's typed items up in the left side's JSON, so 1.0 does not find `1`."""

    __slots__ = ("json",)
    json: list[Any]

    @staticmethod
    def _sought(item: Any) -> Any:
        return object() if item is None else _hashed(item)  # nor is CEL's null that of JSON

    def equals(self, other: list[Any]) -> bool:
        mine = set(map(_hashed, self.json))
        return all(self._sought(item) in mine for item in other)

    def concatenate(self, other: list[Any]) -> list[Any]:
        merged, seen = SetList(self), set(map(_hashed, self.json))
        merged.json = list(self.json)
        for item in other:
            if (key := self._sought(item)) not in seen:
                seen.add(key)
                merged.json.append(item)
                is_read_twice = type(item) in (Duration, Timestamp)
                merged.append(Unreadable("invalid data, expected a string") if is_read_twice else item)
        return merged


class MapList(CustomList):
    """Items pair by their keys: order does not count in `==`, and `+` merges."""

    __slots__ = ("names",)
    names: list[str]

    def _key(self, item: Any) -> Any:
        if not isinstance(item, dict):
            return object()
        return tuple(_hashed(_json_of(item).get(name)) for name in self.names)

    def equals(self, other: list[Any]) -> bool:
        mine = {self._key(item): item for item in self}
        return all((key := self._key(item)) in mine and equal(mine[key], item) for item in other)

    def concatenate(self, other: list[Any]) -> list[Any]:
        merged = MapList(self)
        merged.names = self.names
        places = {self._key(item): place for place, item in enumerate(self)}
        for item in other:
            if (key := self._key(item)) in places:
                merged[places[key]] = item
            else:
                merged.append(item)
        return merged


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
    if raw.get("format") and kind != "integer":
        return False  # with a format, validation lets any string or list through
    if kind == "array":
        return raw.get("x-kubernetes-list-type") not in ("set", "map") and _is_plain(raw.get("items") or {})
    if kind != "object":
        return kind != "number"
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
    list_type, names = raw.get("x-kubernetes-list-type"), raw.get("x-kubernetes-list-map-keys") or []

    def convert(value: Any) -> Any:
        if type(value) is not list:
            return _misfit(raw, value)
        items = value if convert_item is None else map(convert_item, value)
        if list_type == "set":
            unique = SetList(items)
            unique.json = value
            return unique
        if list_type == "map":
            keyed = MapList(items)
            keyed.names = names
            return keyed
        return list(items)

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
    names: dict[str, str] = {}
    converters: dict[str, Converter | None] = {}

    def convert(value: Any) -> Any:
        if type(value) is not dict:
            return _misfit(raw, value)
        if plain.issuperset(value):
            return value
        result, is_plain = Object(), True
        result.json, result.names = value, names
        for name, item in value.items():
            if name not in converters and name in declared:
                child = declared[name] or {}
                names[name] = escape(name)
                converters[name] = _converter(child, checks_types)
                if names[name] == name and converters[name] is None and not child.get("nullable"):
                    plain.add(name)
            if item is None or name not in declared:
                is_plain = False
                continue
            escaped, convert_field = names[name], converters[name]
            result[escaped] = converted = item if convert_field is None else convert_field(item)
            if name in _RESERVED:
                result[name] = converted
            is_plain = is_plain and converted is item and escaped == name
        return value if is_plain else result

    return convert


def _with_identity(declared: dict[str, RawSchema]) -> dict[str, RawSchema]:
    """A resource shows its type and names, and no other metadata unless its schema declares all of those itself."""
    metadata = (declared.get("metadata") or {}).get("properties") or {}
    if {"apiVersion", "kind"} <= declared.keys() and {"name", "generateName"} <= metadata.keys():
        return {**declared, "metadata": {**declared["metadata"], **_OPEN_OBJECT}}
    return {**declared, "apiVersion": _STRING, "kind": _STRING, "metadata": _METADATA}
