"""A server's discovery and /openapi/v3 documents, cut down to what admission needs.

The compact form is JSON:

    kinds:        "apps/v1 Deployment" -> {definition, plural, namespaced}
    definitions:  "apps.v1.Deployment" -> a schema, whose `$ref`s name other definitions

It leaves out `required` and `enum`, which the server does not enforce as it publishes them.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from crdgate.schemas.model import RawSchema, Schema

Compact = dict[str, dict[str, Any]]

_KEPT = ("type", "format", "default", "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-map-type")
_PACKAGES = (
    "io.k8s.api.",
    "io.k8s.apimachinery.pkg.apis.",
    "io.k8s.apimachinery.pkg.",
    "io.k8s.apiextensions-apiserver.pkg.apis.",
    "io.k8s.kube-aggregator.pkg.apis.",
)
_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
# Go types that decode themselves, in ways that their published schemas do not tell.
_SELF_DECODING: dict[str, RawSchema] = {
    "api.resource.Quantity": {"x-kubernetes-int-or-string": True, "format": "quantity"},
    "util.intstr.IntOrString": {"x-kubernetes-int-or-string": True},
    "meta.v1.Time": {"type": "string", "format": "date-time"},
    "meta.v1.MicroTime": {"type": "string", "format": "micro-time"},
    "meta.v1.FieldsV1": _ANYTHING,
    "runtime.RawExtension": _ANYTHING,
}


def compact(discovery: Iterable[Mapping[str, Any]], openapi: Iterable[Mapping[str, Any]]) -> Compact:
    """Takes APIResourceLists, as from /apis/apps/v1, and OpenAPI documents, as from /openapi/v3/apis/apps/v1.

    Custom resources and aggregated APIs among them are skipped.
    """
    published = published_schemas(openapi)
    roots = {
        kind_key(gvk["group"], gvk["version"], gvk["kind"]): name
        for name, schema in published.items()
        for gvk in schema.get("x-kubernetes-group-version-kind", ())
    }
    kinds = {}
    for resources in discovery:
        for resource in resources.get("resources") or ():
            key = f"{resources['groupVersion']} {resource['kind']}"
            if "/" not in resource["name"] and key in roots:
                kinds[key] = {
                    "definition": roots[key],
                    "plural": resource["name"],
                    "namespaced": resource["namespaced"],
                }
    definitions: dict[str, RawSchema] = {}
    wanted = [kind["definition"] for kind in kinds.values()]
    while wanted:
        if (name := wanted.pop()) not in definitions:
            definitions[name] = _trim(published[name], wanted) or dict(_ANYTHING)
    return {"kinds": kinds, "definitions": definitions}


def published_schemas(openapi: Iterable[Mapping[str, Any]]) -> dict[str, RawSchema]:
    """Returns the full published schemas of Kubernetes' own types, by their short names."""
    return {
        _short_name(name): schema
        for document in openapi
        for name, schema in document.get("components", {}).get("schemas", {}).items()
        if name.startswith(_PACKAGES)
    }


def kind_key(group: str, version: str, kind: str) -> str:
    return f"{group}/{version} {kind}" if group else f"{version} {kind}"


def _short_name(reference: str) -> str:
    name = reference.rpartition("/")[2]
    return next((name.removeprefix(package) for package in _PACKAGES if name.startswith(package)), name)


def _trim(schema: RawSchema, referred: list[str]) -> RawSchema:
    trimmed = {keyword: schema[keyword] for keyword in _KEPT if keyword in schema}
    if reference := (schema.get("allOf") or [schema])[0].get("$ref"):
        name = _short_name(reference)
        if name in _SELF_DECODING:
            return dict(_SELF_DECODING[name])
        referred.append(name)
        return {**trimmed, "$ref": name}
    for keyword in ("items", "additionalProperties"):
        if type(schema.get(keyword)) is dict:
            trimmed[keyword] = _trim(schema[keyword], referred)
            trimmed[keyword].pop("default", None)
    if "properties" in schema:
        trimmed["properties"] = {name: _trim(child, referred) for name, child in schema["properties"].items()}
    return trimmed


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
            linked[name] = definition | {
                "title": name,
                "properties": fields,
                "required": constraints.get("required", []),
            }
            for field, schema in definition.get("properties", {}).items():
                fields[field] = self._link(schema, linked)
            for field, values in constraints.get("enums", {}).items():
                fields[field]["enum"] = values
        return linked[name]
