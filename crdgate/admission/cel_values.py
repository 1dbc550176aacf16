"""Converts JSON into the CEL values that a CRD's rules see. Values that CEL reads as plain JSON are not converted.

The server compares objects, sets and map lists partly by their JSON, so the converted values keep it.
"""

import binascii
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from crdgate.admission.messages import JSON_TYPES, TYPE_NAMES
from crdgate.admission.ratchet import same_json
from crdgate.cel.errors import CelError, CelPanic
from crdgate.cel.standard import read_timestamp
from crdgate.cel.values import RESERVED, CustomList, CustomMap, Duration, InvalidValue, Timestamp, equal
from crdgate.core.syntax.patterns import compiled
from crdgate.core.syntax.times import parse_date, parse_duration
from crdgate.schemas.model import RawSchema, Schema

Converter = Callable[[Any], Any]

_ESCAPES = (("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__"))
_STRING = {"type": "string"}
_OPEN_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_METADATA = {**_OPEN_OBJECT, "properties": {"name": _STRING, "generateName": _STRING}}


class SchemaObject(CustomMap):
    """An object whose CEL view differs from its JSON. Rules cannot read null or undeclared fields, but `==` does."""

    __slots__ = ("json", "names")
    json: dict[str, Any]
    names: dict[str, str]  # the escaped name of each declared field, at least of those in `json`

    def __iter__(self) -> Iterator[str]:
        return (self.names[name] for name in self.json if self.is_visible(name))

    def __len__(self) -> int:
        return len(self.json)

    def is_visible(self, name: str) -> bool:
        return name in self.names and self.json.get(name) is not None

    def equals(self, other: Mapping[Any, Any]) -> bool:
        theirs = _json_of(other)
        for name, value in self.json.items():
            if name not in self.names:
                if type(other) is UntypedObject:
                    raise CelError("no such overload: an optional oldSelf cannot be compared with undeclared fields")
                if name in theirs and not same_json(value, theirs[name]):
                    return False
            elif value is None:
                if _is_visible(other, name):
                    return False
            elif not _is_visible(other, name) or not equal(_field(self, name), _field(other, name)):
                return False
        return True


class UntypedObject(CustomMap):
    """An object that the server reads without its schema."""

    __slots__ = ()

    def equals(self, other: Mapping[Any, Any]) -> bool:
        return all(_is_visible(other, name) and equal(value, _field(other, name)) for name, value in self.items())


def untyped(value: Any) -> Any:
    if type(value) is dict:
        return UntypedObject({name: untyped(item) for name, item in value.items()})
    return [untyped(item) for item in value] if type(value) is list else value


def _json_of(value: Any) -> Any:
    return value.json if type(value) is SchemaObject else value


def _is_visible(container: Mapping[Any, Any], name: str) -> bool:
    return container.is_visible(name) if type(container) is SchemaObject else name in container


def _field(container: Mapping[Any, Any], name: str) -> Any:
    return container[container.names[name] if type(container) is SchemaObject else name]


def _hashed(value: Any) -> Any:
    """Returns the value as a key of a Go map. Raises CelPanic for a type that Go cannot hash."""
    if isinstance(value, dict | list | bytes):
        raise CelPanic("the server cannot compare or join sets of objects, lists or bytes: hash of unhashable type")
    return object() if type(value) is InvalidValue else (type(value), value)


class SetList(CustomList):
    """A list of type set. The server looks the right side's CEL values up in the left's JSON, so 1.0 misses `1`."""

    __slots__ = ("json",)
    json: list[Any]

    @staticmethod
    def _lookup_key(item: Any) -> Any:
        return object() if item is None else _hashed(item)  # CEL's null does not find JSON's either

    def equals(self, other: list[Any]) -> bool:
        mine = set(map(_hashed, self.json))
        return all(self._lookup_key(item) in mine for item in other)

    def concatenate(self, other: list[Any]) -> list[Any]:
        merged, seen = SetList(self), set(map(_hashed, self.json))
        merged.json = list(self.json)
        for item in other:
            if (key := self._lookup_key(item)) not in seen:
                seen.add(key)
                merged.json.append(item)
                is_read_twice = type(item) in (Duration, Timestamp)
                merged.append(InvalidValue("invalid data, expected a string") if is_read_twice else item)
        return merged


class MapList(CustomList):
    """A list of type map. Items pair by their keys: order does not count in `==`, and `+` merges."""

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
        indexes = {self._key(item): index for index, item in enumerate(self)}
        for item in other:
            if (key := self._key(item)) in indexes:
                merged[indexes[key]] = item
            else:
                merged.append(item)
        return merged


def escape(name: str) -> str:
    """Returns the name by which a rule refers to a field."""
    if name in RESERVED:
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
    """Returns a function from JSON to a CEL value, or None if plain JSON will do.

    `checks_types` is for values that may not fit the schema, as on an update.
    """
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
        return lambda value: float(value) if type(value) in (int, float) else _wrong_type(raw, value)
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


def _wrong_type(raw: RawSchema, value: Any) -> Any:
    if value is None and raw.get("nullable"):
        return None
    wanted = TYPE_NAMES.get(raw.get("type") or "", "an integer or a string")
    return InvalidValue(f"invalid data, expected {wanted}, got {TYPE_NAMES[JSON_TYPES[type(value)]]}")


def _scalar(raw: RawSchema, wanted: tuple[type, ...], value: Any) -> Any:
    return value if type(value) in wanted else _wrong_type(raw, value)


def _formatted(raw: RawSchema, value: Any) -> Any:
    try:
        return _FORMATS[raw["format"]](value) if type(value) is str else _wrong_type(raw, value)
    except ValueError as error:
        return InvalidValue(f"invalid {raw['format']} formatted string: {error}")


def _list_converter(raw: RawSchema, checks_types: bool) -> Converter:
    convert_item = _converter(raw.get("items") or {}, checks_types)
    list_type, names = raw.get("x-kubernetes-list-type"), raw.get("x-kubernetes-list-map-keys") or []

    def convert(value: Any) -> Any:
        if type(value) is not list:
            return _wrong_type(raw, value)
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
        convert_value = _converter(raw["additionalProperties"], checks_types) or (lambda item: item)
        return lambda value: (
            {key: convert_value(item) for key, item in value.items()}
            if type(value) is dict
            else _wrong_type(raw, value)
        )

    # Filled as fields are met, since an object sets few of those that its schema declares.
    plain: set[str] = set()
    names: dict[str, str] = {}
    converters: dict[str, Converter | None] = {}

    def convert(value: Any) -> Any:
        if type(value) is not dict:
            return _wrong_type(raw, value)
        if plain.issuperset(value):
            return value
        result, is_plain = SchemaObject(), True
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
            if name in RESERVED:
                result[name] = converted
            is_plain = is_plain and converted is item and escaped == name
        return value if is_plain else result

    return convert


def _with_identity(declared: dict[str, RawSchema]) -> dict[str, RawSchema]:
    """Adds the fields that rules see on any resource: apiVersion, kind, metadata.name and metadata.generateName.

    Other metadata is visible only if the schema declares all four itself.
    """
    metadata = (declared.get("metadata") or {}).get("properties") or {}
    if {"apiVersion", "kind"} <= declared.keys() and {"name", "generateName"} <= metadata.keys():
        return {**declared, "metadata": {**declared["metadata"], **_OPEN_OBJECT}}
    return {**declared, "apiVersion": _STRING, "kind": _STRING, "metadata": _METADATA}
