"""A schema without what cannot change an object's fate: prose, messages, spacing, order and unenforced formats."""

import json
import re
from typing import Any

from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR
from crdgate.schemas.formats import format_checker
from crdgate.schemas.model import RawSchema

_PROSE = frozenset(("description", "title", "example", "externalDocs"))
_AS_IF_ABSENT = {
    "x-kubernetes-list-type": "atomic",
    "x-kubernetes-map-type": "granular",
    **dict.fromkeys(("minLength", "minItems", "minProperties"), 0),
}
_UNORDERED = ("required", "enum", "x-kubernetes-list-map-keys")
_CEL_TOKEN = re.compile(r"""//[^\n]*|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\w+|\S""", re.DOTALL)


def normalized_schema(schema: RawSchema | None) -> dict[str, Any]:
    """Equal for two well-formed schemas that say the same. It is for comparing, and is no schema itself."""
    bare: dict[str, Any] = {}
    for keyword, value in (schema or {}).items():
        if keyword in _PROSE or value is None or _AS_IF_ABSENT.get(keyword) == value:
            continue
        if keyword in ("items", "additionalProperties", "not"):
            bare[keyword] = normalized_schema(value) if type(value) is dict else value
        elif keyword == "default":
            bare[keyword] = value
        elif value is False or value in ("", [], {}):
            continue
        elif keyword == "properties":
            bare[keyword] = {name: normalized_schema(child) for name, child in value.items()}
        elif keyword in ("allOf", "anyOf", "oneOf"):
            bare[keyword] = _in_order(map(normalized_schema, value))
        elif keyword == "x-kubernetes-validations":
            bare[keyword] = sorted(set(map(normalized_rule, value)))
        elif keyword in _UNORDERED:
            bare[keyword] = _in_order(value)
        elif keyword != "format" or format_checker(value, NEWEST_BUNDLED_MINOR + 1):
            bare[keyword] = value
    return bare


def normalized_rule(rule: dict[str, Any]) -> tuple[tuple[str, ...], bool]:
    """A rule's tokens, and whether it runs without an old value."""
    tokens = (token for token in _CEL_TOKEN.findall(rule.get("rule") or "") if not token.startswith("//"))
    return tuple(map(_double_quoted, tokens)), bool(rule.get("optionalOldSelf"))


def _double_quoted(token: str) -> str:
    return token.replace("'", '"') if token[0] == "'" and '"' not in token and "\\'" not in token else token


def _in_order(values: Any) -> list[Any]:
    return sorted(values, key=lambda value: json.dumps(value, sort_keys=True))
