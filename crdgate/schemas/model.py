"""The one schema type that every admission step shares."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

RawSchema = dict[str, Any]

_VALUE_KEYWORDS = frozenset(
    "enum format pattern minLength maxLength minimum maximum multipleOf "
    "minItems maxItems minProperties maxProperties".split()
)
_PLAIN_TYPES: dict[str, type] = {"string": str, "integer": int, "boolean": bool}
_CACHE_LIMIT = 256
_COMBINATORS = ("allOf", "anyOf", "oneOf", "not")


class Properties(dict[str, "Schema | None"]):
    """The schemas of an object's fields, by name. An undeclared field gives None.

    A field's schema is built on first use, since a manifest touches a small part of a large CRD.
    """

    __slots__ = ("declared",)

    def __init__(self, declared: dict[str, RawSchema]) -> None:
        self.declared = declared

    def __missing__(self, name: str) -> Schema | None:
        if name not in self.declared:
            return None
        schema = self[name] = Schema(self.declared[name] or {})
        return schema


class Schema:
    """One node of an OpenAPI v3 schema. `raw` must have passed `crd.malformed_keywords`."""

    __slots__ = (
        "accepted",
        "additional",
        "branches",
        "constrained",
        "default",
        "defaulted",
        "embedded",
        "int_or_string",
        "is_map",
        "is_special",
        "items",
        "list_keys",
        "list_type",
        "nullable",
        "plain_type",
        "preserves_unknown",
        "properties",
        "raw",
        "required",
        "rules",
        "type",
    )

    def __init__(self, raw: RawSchema) -> None:
        get = raw.get
        self.raw = raw
        self.int_or_string = bool(get("x-kubernetes-int-or-string"))
        self.type: str = "" if self.int_or_string else get("type") or ""
        self.nullable = bool(get("nullable"))
        self.default: Any = get("default")
        self.required: list[str] = get("required") or []
        self.preserves_unknown = bool(get("x-kubernetes-preserve-unknown-fields"))
        self.embedded = bool(get("x-kubernetes-embedded-resource"))
        self.list_type: str = get("x-kubernetes-list-type") or "atomic"
        self.list_keys: list[str] = get("x-kubernetes-list-map-keys") or []
        self.rules: list[dict[str, Any]] = get("x-kubernetes-validations") or []
        self.constrained = not _VALUE_KEYWORDS.isdisjoint(raw)
        # The Python type of a scalar that needs no decoding.
        self.plain_type = None if "format" in raw else _PLAIN_TYPES.get(self.type)

        # Steps after validation look only at these nodes.
        self.is_special = self.embedded or self.list_type != "atomic" or bool(self.rules)
        # A cache of the strings and integers that passed here. Most recur, and a look-up is cheaper than the keywords.
        self.accepted: set[tuple[str | int, int]] = set()

        declared = get("properties") or {}
        self.properties = Properties(declared)
        self.defaulted = [name for name, child in declared.items() if child and child.get("default") is not None]
        additional, items = get("additionalProperties"), get("items")
        self.is_map = additional is not None
        self.additional = Schema(additional) if type(additional) is dict else None
        self.items = Schema(items) if type(items) is dict else None
        self.branches = {
            keyword: [Schema(branch or {}) for branch in ([raw[keyword]] if keyword == "not" else raw[keyword])]
            for keyword in _COMBINATORS
            if get(keyword) not in (None, [])
        }

    def accept(self, value: str | int, minor: int) -> None:
        if not self.is_special and len(self.accepted) < _CACHE_LIMIT and len(str(value)) < _CACHE_LIMIT:
            self.accepted.add((value, minor))

    def child(self, step: str | int) -> Schema | None:
        """The schema of a field, a map value or a list item."""
        return self.items if isinstance(step, int) else self.properties[step] or self.additional

    def fields(self) -> Iterator[tuple[str, Schema]]:
        for name in self.properties.declared:
            schema = self.properties[name]
            assert schema is not None
            yield name, schema
