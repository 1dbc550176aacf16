"""Normalizes a schema for comparison: drops descriptions, messages, spacing, order and unenforced formats."""

import json
import re
from typing import Any

from crdgate.core.kube_version import NEWEST_BUNDLED_MINOR
from crdgate.schemas.crd import DOC_KEYWORDS
from crdgate.schemas.formats import format_checker
from crdgate.schemas.model import RawSchema

_AS_IF_ABSENT = {
    "x-kubernetes-list-type": "atomic",
    "x-kubernetes-map-type": "granular",
    **dict.fromkeys(("minLength", "minItems", "minProperties"), 0),
}
_UNORDERED = ("required", "enum", "x-kubernetes-list-map-keys")
_CEL_TOKEN = re.compile(r"""//[^\n]*|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\w+|\S""", re.DOTALL)


def normalized_schema(schema: RawSchema | None) -> dict[str, Any]:
    """Returns a value that is equal for well-formed schemas that validate alike. It is not itself a schema."""
    normal: dict[str, Any] = {}
    for keyword, value in (schema or {}).items():
        if keyword in DOC_KEYWORDS or value is None or _AS_IF_ABSENT.get(keyword) == value:
            continue
        if keyword in ("items", "additionalProperties", "not"):
            normal[keyword] = normalized_schema(value) if type(value) is dict else value
        elif keyword == "default":
            normal[keyword] = value
        elif value is False or value in ("", [], {}):
            continue
        elif keyword == "properties":
            normal[keyword] = {name: normalized_schema(child) for name, child in value.items()}
        elif keyword in ("allOf", "anyOf", "oneOf"):
            normal[keyword] = _sorted_json(map(normalized_schema, value))
        elif keyword == "x-kubernetes-validations":
            normal[keyword] = sorted(set(map(normalized_rule, value)))
        elif keyword in _UNORDERED:
            normal[keyword] = _sorted_json(value)
        elif keyword != "format" or format_checker(value, NEWEST_BUNDLED_MINOR + 1):
            normal[keyword] = value
    return normal


def normalized_rule(rule: dict[str, Any]) -> tuple[tuple[str, ...], bool]:
    """Returns a CEL rule's tokens, and whether it runs without an old value."""
    tokens = (token for token in _CEL_TOKEN.findall(rule.get("rule") or "") if not token.startswith("//"))
    return tuple(map(_double_quoted, tokens)), bool(rule.get("optionalOldSelf"))


def _double_quoted(token: str) -> str:
    return token.replace("'", '"') if token[0] == "'" and '"' not in token and "\\'" not in token else token


def _sorted_json(values: Any) -> list[Any]:
    return sorted(values, key=lambda value: json.dumps(value, sort_keys=True))
