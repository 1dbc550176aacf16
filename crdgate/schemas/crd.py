"""Loads a CustomResourceDefinition, v1 or v1beta1, and checks that its schema keywords have the right types."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from crdgate.core.findings import FieldPath, format_path
from crdgate.core.syntax.patterns import compile_pattern
from crdgate.schemas.model import RawSchema, Schema

Shape = tuple[str, Callable[[Any], bool]]

_TEXT: Shape = ("a string", lambda value: type(value) is str)
_FLAG: Shape = ("a boolean", lambda value: type(value) is bool)
_COUNT: Shape = ("an integer", lambda value: type(value) is int)
_NUMBER: Shape = ("a number", lambda value: type(value) in (int, float))
_LIST: Shape = ("a list", lambda value: type(value) is list)
_MAP: Shape = ("an object", lambda value: type(value) is dict)
_NAMES: Shape = ("a list of strings", lambda value: type(value) is list and all(type(name) is str for name in value))
DOC_KEYWORDS = ("description", "title", "example", "externalDocs")
_TYPES = ("", "object", "array", "string", "integer", "number", "boolean")

_SHAPES: dict[str, Shape] = {
    "type": ("one of " + ", ".join(_TYPES[1:]), lambda value: value in _TYPES),
    "additionalProperties": ("a schema or a boolean", lambda value: type(value) in (dict, bool)),
    "items": ("one schema", _MAP[1]),
    **dict.fromkeys(("format", "pattern", "description", "x-kubernetes-list-type", "x-kubernetes-map-type"), _TEXT),
    **dict.fromkeys(("nullable", "exclusiveMinimum", "exclusiveMaximum", "uniqueItems"), _FLAG),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _COUNT),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("enum", "allOf", "anyOf", "oneOf", "x-kubernetes-validations"), _LIST),
    **dict.fromkeys(("properties", "not"), _MAP),
    **dict.fromkeys(("required", "x-kubernetes-list-map-keys"), _NAMES),
    "x-kubernetes-preserve-unknown-fields": _FLAG,
    "x-kubernetes-embedded-resource": _FLAG,
    "x-kubernetes-int-or-string": _FLAG,
}
_RULE_SHAPES: dict[str, Shape] = {
    **dict.fromkeys(("rule", "message", "messageExpression", "reason", "fieldPath"), _TEXT),
    "optionalOldSelf": _FLAG,
}

CRD_GROUP, CRD_KIND = "apiextensions.k8s.io", "CustomResourceDefinition"
SCOPE_ASSUMED = "crdgate/scope-assumed"  # the label of a CRD that is made up around a bare schema

_ANYTHING: RawSchema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_TYPE_NAMES = {str: "a string", bool: "a boolean", dict: "an object", list: "a list"}


class UnusableCrd(Exception):
    """The CRD is too broken to validate objects against."""

    def __init__(self, faults: list[tuple[FieldPath, str]]) -> None:
        super().__init__("; ".join(f"{format_path(path)} {complaint}" for path, complaint in faults))
        self.faults = faults


@dataclass(frozen=True, eq=False)
class CrdVersion:
    name: str
    served: bool
    storage: bool
    deprecated: bool
    deprecation_warning: str
    has_status: bool
    scale: dict[str, str]
    raw_schema: RawSchema = field(repr=False)
    schema_path: FieldPath | None  # where the CRD holds it; None when it gives none

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.raw_schema)

    @cached_property
    def embeds_resources(self) -> bool:
        return self._uses("x-kubernetes-embedded-resource")

    @cached_property
    def has_rules(self) -> bool:
        return self._uses("x-kubernetes-validations")

    def _uses(self, keyword: str) -> bool:
        return any(node.get(keyword) for _, node in subschemas(self.raw_schema, ()))


@dataclass(frozen=True, eq=False)
class Crd:
    group: str
    kind: str
    plural: str
    namespaced: bool
    prunes: bool
    converts_by_webhook: bool
    versions: dict[str, CrdVersion]
    raw: dict[str, Any] = field(repr=False)

    @property
    def legacy(self) -> bool:
        return self.raw.get("apiVersion") == f"{CRD_GROUP}/v1beta1"

    @property
    def served(self) -> list[str]:
        return [name for name, version in self.versions.items() if version.served]

    @cached_property
    def admission_key(self) -> tuple[Any, ...]:
        """All that affects admission. It is equal for two copies of a CRD that differ only in their descriptions."""
        return self.admission_key_by(_without_docs)

    def admission_key_by(self, normalize: Callable[[Any], Any]) -> tuple[Any, ...]:
        """`normalize` takes from a schema what is not to count as a difference."""
        versions = {
            name: (
                version.served,
                version.storage,
                version.deprecated,
                version.has_status,
                version.scale,
                normalize(version.raw_schema),
            )
            for name, version in self.versions.items()
        }
        return self.namespaced, self.prunes, self.converts_by_webhook, versions


def load_crd(raw: dict[str, Any]) -> Crd:
    """Loads a CRD's manifest. Raises UnusableCrd with every fault that prevents it."""
    reader = _CrdReader(raw)
    legacy = raw.get("apiVersion") == f"{CRD_GROUP}/v1beta1"
    scope = reader.get(("spec", "scope"), str, required=not legacy)
    if scope not in ("", "Namespaced", "Cluster"):
        reader.faults.append((("spec", "scope"), "must be Namespaced or Cluster"))
    crd = Crd(
        group=reader.get(("spec", "group"), str, required=True),
        kind=reader.get(("spec", "names", "kind"), str, required=True),
        plural=reader.get(("spec", "names", "plural"), str, required=True),
        namespaced=scope != "Cluster",
        prunes=not reader.get(("spec", "preserveUnknownFields"), bool, absent=legacy),
        converts_by_webhook=reader.get(("spec", "conversion", "strategy"), str) == "Webhook",
        versions={version.name: version for version in reader.versions(legacy)},
        raw=raw,
    )
    if reader.faults:
        raise UnusableCrd(list(dict.fromkeys(reader.faults)))
    return crd


class _CrdReader:
    """Reads typed values out of a CRD, noting each fault and going on."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw
        self.faults: list[tuple[FieldPath, str]] = []

    def get(self, path: FieldPath, kind: type, *, required: bool = False, absent: Any = None) -> Any:
        value: Any = self.raw
        for depth, step in enumerate(path):
            if isinstance(step, int):
                value = value[step]
            elif type(value) is dict:
                value = value.get(step)
            elif value is not None:
                self.faults.append((path[:depth], "must be an object"))
                return kind()
        if value is not None and type(value) is not kind:
            self.faults.append((path, f"must be {_TYPE_NAMES[kind]}"))
            return kind()
        if required and not value:
            self.faults.append((path, "is required"))
        if value is None:
            return kind() if absent is None else absent
        return value

    def versions(self, legacy: bool) -> list[CrdVersion]:
        only = self.get(("spec", "version"), str) if legacy else ""
        listed = self.get(("spec", "versions"), list, required=not only)
        if only and not listed:
            return [self._version(("spec",), only, legacy, alone=True)]
        paths = [("spec", "versions", index) for index in range(len(listed))]
        return [self._version(at, self.get((*at, "name"), str, required=True), legacy) for at in paths]

    def _version(self, at: FieldPath, name: str, legacy: bool, *, alone: bool = False) -> CrdVersion:
        schema_path: FieldPath = (*at, "schema", "openAPIV3Schema")
        subresources: FieldPath = (*at, "subresources")
        if legacy and not self.get(schema_path, dict):
            schema_path = ("spec", "validation", "openAPIV3Schema")
        if legacy and not self.get(subresources, dict):
            subresources = ("spec", "subresources")
        if legacy:  # an old server falls back on these, even where the version has its own
            shared = ("spec", "validation", "openAPIV3Schema")
            self.faults += malformed_keywords(self.get(shared, dict), shared) if shared != schema_path else ()
            for key in self.get(("spec", "subresources", "scale"), dict):
                self.get(("spec", "subresources", "scale", key), str)
        schema = self.get(schema_path, dict, required=not legacy)
        self.faults += malformed_keywords(schema, schema_path)
        scale = self.get((*subresources, "scale"), dict)
        return CrdVersion(
            name=name,
            served=alone or self.get((*at, "served"), bool),
            storage=alone or self.get((*at, "storage"), bool),
            deprecated=self.get((*at, "deprecated"), bool),
            deprecation_warning=self.get((*at, "deprecationWarning"), str),
            has_status=self.get(subresources, dict).get("status") is not None,
            scale={key: self.get((*subresources, "scale", key), str) for key in scale},
            raw_schema=schema or _ANYTHING,
            schema_path=schema_path if schema else None,
        )


def malformed_keywords(schema: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Yields the path of each keyword that cannot be used, and what is wrong with it."""
    for at, node in subschemas(schema, path):
        yield from _wrong_types(node, at, _SHAPES)
        if type(node) is not dict:
            continue
        if type(pattern := node.get("pattern")) is str:
            try:
                compile_pattern(pattern)
            except ValueError as error:
                yield (*at, "pattern"), f"is not a regular expression that Go can read: {error}"
        if type(rules := node.get("x-kubernetes-validations")) is list:
            for index, rule in enumerate(rules):
                yield from _wrong_types(rule, (*at, "x-kubernetes-validations", index), _RULE_SHAPES)


def subschemas(schema: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yields a raw schema and all those inside it, each with its path in the CRD."""
    pending = [(path, schema)]
    while pending:
        at, node = pending.pop()
        if node is None:
            continue
        yield at, node
        if type(node) is not dict:
            continue
        for keyword, value in node.items():
            if type(value) is dict:
                if keyword == "properties":
                    pending += [((*at, keyword, name), child) for name, child in value.items()]
                elif keyword in ("items", "additionalProperties", "not"):
                    pending.append(((*at, keyword), value))
            elif type(value) is list and keyword in ("allOf", "anyOf", "oneOf"):
                pending += [((*at, keyword, index), child) for index, child in enumerate(value)]


def _without_docs(schema: Any) -> Any:
    """A copy of a well-formed schema with no descriptions, titles or examples."""
    if type(schema) is list:
        return [_without_docs(branch) for branch in schema]
    if type(schema) is not dict:
        return schema
    bare = {keyword: value for keyword, value in schema.items() if keyword not in DOC_KEYWORDS}
    for keyword in bare.keys() & {"items", "additionalProperties", "not", "allOf", "anyOf", "oneOf"}:
        bare[keyword] = _without_docs(bare[keyword])
    if bare.get("properties"):
        bare["properties"] = {name: _without_docs(child) for name, child in bare["properties"].items()}
    return bare


def _wrong_types(node: Any, path: FieldPath, shapes: dict[str, Shape]) -> Iterator[tuple[FieldPath, str]]:
    if type(node) is not dict:
        yield path, "must be an object"
        return
    for keyword, value in node.items():
        shape = shapes.get(keyword)
        if shape and value is not None and not shape[1](value):
            yield (*path, keyword), f"must be {shape[0]}"
