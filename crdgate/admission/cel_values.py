"""JSON values as a CRD's rules see them. Only what the schema makes differ from plain JSON is converted."""

from __future__ import annotations

import binascii
from collections.abc import Callable
from functools import partial
from typing import Any

from crdgate.admission.cel_collections import MapList, Object, SetList
from crdgate.admission.words import JSON_TYPES, TYPE_NAMES
from crdgate.cel.times import read_timestamp
from crdgate.cel.values import Duration, Timestamp, Unreadable
from crdgate.core.syntax.matching import compiled
from crdgate.core.syntax.times import parse_date, parse_duration
from crdgate.schemas.model import RawSchema, Schema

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
