"""One version of a built-in kind, with its schema put together from the compact form."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from crdgate.schemas.model import RawSchema, Schema


class BuiltinKind:
    def __init__(self, entry: dict[str, Any], definition: Callable[[str], RawSchema]) -> None:
        self.plural: str = entry["plural"]
        self.namespaced: bool = entry["namespaced"]
        self.off_by_default: bool = entry.get("off_by_default", False)
        self.name_rule: str = entry.get("names", "path-segment")
        self._entry, self._definition = entry, definition

    @cached_property
    def schema(self) -> Schema:
        return Schema(self._link({"$ref": self._entry["definition"]}, {}))

    def _link(self, schema: RawSchema, linked: dict[str, RawSchema]) -> RawSchema:
        """Replaces each `$ref` with its definition. A definition that holds itself becomes a cycle."""
        if "$ref" in schema:
            own = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
            return self._struct(schema["$ref"], linked) | own
        inner = {key: self._link(schema[key], linked) for key in ("items", "additionalProperties") if key in schema}
        return schema | inner

    def _struct(self, name: str, linked: dict[str, RawSchema]) -> RawSchema:
        if name not in linked:
            definition, constraints = self._definition(name), self._entry.get("constraints", {}).get(name, {})
            fields: dict[str, RawSchema] = {}
            linked[name] = definition | {"properties": fields, "required": constraints.get("required", [])}
            for field, schema in definition.get("properties", {}).items():
                fields[field] = self._link(schema, linked)
            for field, values in constraints.get("enums", {}).items():
                fields[field]["enum"] = values
        return linked[name]
