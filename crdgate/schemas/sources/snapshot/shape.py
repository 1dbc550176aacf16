"""Refuses a malformed snapshot when it is opened, so that no check stumbles on it later. Unknown keys are allowed."""

import re
from typing import Any

_KIND_KEY = re.compile(r"([a-z0-9.-]+/)?v[0-9]+((alpha|beta)[0-9]+)? \w+")
_NAMES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false"}


def check_shape(content: dict[str, Any]) -> None:
    """Raises ValueError."""
    _need(content, kubernetes=str, taken_at=str, definitions=list, policies=list, schemas=dict)
    for each in content["definitions"] + content["policies"]:
        _need(each, apiVersion=str, kind=str, metadata=dict)
        if (each["apiVersion"], each["kind"]) == ("v1", "Secret"):
            raise ValueError("it holds a Secret")
    schemas = content["schemas"]
    _need(schemas, kinds=dict, definitions=dict, published=dict, aggregated=list)
    if not schemas["kinds"]:
        raise ValueError("it has no built-in kinds")
    _need_texts(schemas["aggregated"])
    for key, kind in schemas["kinds"].items():
        _need(kind, definition=str, plural=str, namespaced=bool)
        if not _KIND_KEY.fullmatch(key):
            raise ValueError(f"{key!r} is not an apiVersion and a kind")
        _check_schema({"$ref": kind["definition"]}, schemas["definitions"])
    for schema in schemas["definitions"].values():
        _check_schema(schema, schemas["definitions"])
    for claims in schemas["published"].values():
        _need(claims, required=list, enums=dict)
        for texts in (claims["required"], *claims["enums"].values()):
            _need_texts(texts)


def _check_schema(schema: Any, definitions: dict[str, Any]) -> None:
    if type(schema) is not dict or type(schema.get("properties", {})) is not dict:
        raise ValueError("a built-in schema is not a mapping")
    if "$ref" in schema and (type(schema["$ref"]) is not str or schema["$ref"] not in definitions):
        raise ValueError(f"the schema {schema['$ref']!r} is missing")
    inner = [schema[keyword] for keyword in ("items", "additionalProperties") if keyword in schema]
    for child in (*inner, *schema.get("properties", {}).values()):
        _check_schema(child, definitions)


def _need(value: Any, **fields: type) -> None:
    for name, expected in fields.items():
        if type(value) is not dict or type(value.get(name)) is not expected:
            raise ValueError(f"`{name}` is missing, or is not {_NAMES[expected]}")


def _need_texts(value: Any) -> None:
    if type(value) is not list or any(type(each) is not str for each in value):
        raise ValueError("a list of names holds something else")
