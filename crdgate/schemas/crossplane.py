"""Makes of a Crossplane CompositeResourceDefinition (XRD) the CRDs that Crossplane's xcrd package would.

What is malformed is passed on at its own path, so that loading the CRD reports it there.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from crdgate.core.fields import dig, mapping, text
from crdgate.core.findings import FieldPath, Finding, Problem
from crdgate.schemas.crd import CRD_GROUP, CRD_KIND
from crdgate.schemas.model import RawSchema
from crdgate.source.objects import Manifest, ValueDependence

XRD_GROUP, XRD_KIND = "apiextensions.crossplane.io", "CompositeResourceDefinition"
LEGACY_SCOPE = "LegacyCluster"

_LONGEST_NAME = 63  # it becomes a label's value
# All that Crossplane takes from the XRD's schema at these levels, apart from the properties of spec and status.
_ROOT_KEYWORDS = ("description", "x-kubernetes-validations")
_STATUS_KEYWORDS = (*_ROOT_KEYWORDS, "required", "oneOf")
_SPEC_KEYWORDS = (*_STATUS_KEYWORDS, "x-kubernetes-preserve-unknown-fields")
_VERSION_FIELDS = ("name", "served", "deprecated", "deprecationWarning", "additionalPrinterColumns")

_TEXT: RawSchema = {"type": "string"}
_TIME: RawSchema = {"type": "string", "format": "date-time"}
_LABELS: RawSchema = {"type": "object", "additionalProperties": _TEXT}


def _object(*required: str, **properties: RawSchema) -> RawSchema:
    """A required field is a string, unless `properties` says otherwise."""
    schema: RawSchema = {"type": "object", "properties": dict.fromkeys(required, _TEXT) | properties}
    return schema | {"required": list(required)} if required else schema


def _list(item: RawSchema, list_type: str) -> RawSchema:
    return {"type": "array", "items": item, "x-kubernetes-list-type": list_type}


_COMPOSITION = {
    **dict.fromkeys(("compositionRef", "compositionRevisionRef"), _object("name")),
    **dict.fromkeys(
        ("compositionSelector", "compositionRevisionSelector"), _object("matchLabels", matchLabels=_LABELS)
    ),
}
_UPDATE_POLICY: RawSchema = {"type": "string", "enum": ["Automatic", "Manual"]}
_DELETE_POLICY: RawSchema = {"type": "string", "enum": ["Background", "Foreground"]}
# Only Crossplane 1 has this field, and a v1 XRD does not say which release will read it.
_PUBLISH = _object(
    "name",
    configRef=_object(name=_TEXT) | {"default": {"name": "default"}},
    metadata=_object(labels=_LABELS, annotations=_LABELS, type=_TEXT),
)
_CONDITION = _object(
    *("lastTransitionTime", "reason", "status", "type"),
    lastTransitionTime=_TIME,
    message=_TEXT,
    observedGeneration={"type": "integer", "format": "int64"},
)
_STATUS = {"conditions": _list(_CONDITION, "map") | {"x-kubernetes-list-map-keys": ["type"]}}
_LEGACY_STATUS = _STATUS | {
    "connectionDetails": _object(lastPublishedTime=_TIME),
    "claimConditionTypes": _list(_TEXT, "set"),
}


class GeneratedCrd(Manifest):
    """A CRD that Crossplane makes. It is deployed as its XRD is, and its findings are the XRD's."""

    __slots__ = ("_names", "xrd")

    def __init__(self, xrd: Manifest, name: str | None, spec: Any, names: str) -> None:
        """`names` is the field of the XRD's spec that names this CRD's kind."""
        metadata = {"name": name, "ownerReferences": [{"kind": XRD_KIND, "name": xrd.name}]}
        value = {"apiVersion": f"{CRD_GROUP}/v1", "kind": CRD_KIND, "metadata": metadata, "spec": spec}
        super().__init__(value, xrd.origin, xrd.entry)
        self.xrd, self.app, self._names = xrd, xrd.app, names

    @property
    def dependence(self) -> ValueDependence:
        return self.xrd.dependence

    def path_in_xrd(self, path: FieldPath) -> FieldPath:
        if path[:2] == ("spec", "names"):
            return ("spec", self._names, *path[2:])
        return (*path[:3], "referenceable") if path[3:] == ("storage",) else path

    def finding(self, problem: Problem, target: str | None = None, schema: str | None = None) -> Finding:
        return self.xrd.finding(replace(problem, path=self.path_in_xrd(problem.path)), target, schema)


def is_xrd(manifest: Manifest) -> bool:
    return manifest.kind == XRD_KIND and manifest.group == XRD_GROUP


def is_generated(crd: Manifest) -> bool:
    return text(crd.value, "metadata", "ownerReferences", 0, "kind") == XRD_KIND


def scope_of(xrd: Manifest) -> Any:
    return dig(xrd.value, "spec", "scope") or (LEGACY_SCOPE if xrd.version == "v1" else "Namespaced")


def generate_crds(xrd: Manifest) -> list[GeneratedCrd]:
    """The composite resource's CRD, and the claim's if the XRD offers one."""
    spec, scope = xrd.value.get("spec"), scope_of(xrd)
    if type(spec) is not dict:
        return [GeneratedCrd(xrd, xrd.name, spec, "names")]

    def crd(name: str | None, names: str, scope: Any, added: RawSchema, status: RawSchema) -> GeneratedCrd:
        versions = spec.get("versions")
        if type(versions) is list:
            versions = [_version(version, added, status) for version in versions]
        own = {"names": spec.get(names), "scope": scope, "versions": versions}
        return GeneratedCrd(xrd, name, _picked(spec, ("group", "conversion")) | own, names)

    crd_scope, status = ("Cluster", _LEGACY_STATUS) if scope == LEGACY_SCOPE else (scope, _STATUS)
    crds = [crd(xrd.name, "names", crd_scope, _composite_fields(spec, scope), status)]
    claim_kind = text(spec, "claimNames", "kind")
    if spec.get("claimNames") is not None and claim_kind != text(spec, "names", "kind"):
        name = f"{text(spec, 'claimNames', 'plural')}.{text(spec, 'group')}"
        crds.append(crd(name, "claimNames", "Namespaced", _claim_fields(spec), _LEGACY_STATUS))
    return crds


def _composite_fields(spec: dict[str, Any], scope: Any) -> RawSchema:
    namespace = {} if scope == "Namespaced" else {"namespace": _TEXT}
    fields = _COMPOSITION | {
        "compositionUpdatePolicy": _with_default(_UPDATE_POLICY, spec.get("defaultCompositionUpdatePolicy")),
        "resourceRefs": _list(_object("apiVersion", "kind", name=_TEXT, **namespace), "atomic"),
    }
    if scope != LEGACY_SCOPE:
        return {"crossplane": _object(**fields)}
    return fields | {
        "claimRef": _object("apiVersion", "kind", "namespace", "name"),
        "writeConnectionSecretToRef": _object("name", "namespace"),
        "publishConnectionDetailsTo": _PUBLISH,
    }


def _claim_fields(spec: dict[str, Any]) -> RawSchema:
    return _COMPOSITION | {
        "compositionUpdatePolicy": _UPDATE_POLICY,
        "compositeDeletePolicy": _with_default(_DELETE_POLICY, spec.get("defaultCompositeDeletePolicy")),
        "resourceRef": _object("apiVersion", "kind", "name"),
        "writeConnectionSecretToRef": _object("name"),
        "publishConnectionDetailsTo": _PUBLISH,
    }


def _with_default(policy: RawSchema, chosen: Any) -> RawSchema:
    return policy | {"default": chosen if chosen in policy["enum"] else policy["enum"][0]}


def _version(version: Any, spec_fields: RawSchema, status_fields: RawSchema) -> Any:
    if type(version) is not dict:
        return version
    schema = version.get("schema")
    if type(root := dig(schema, "openAPIV3Schema")) is dict:
        schema = {"openAPIV3Schema": _root(root, spec_fields, status_fields)}
    return _picked(version, _VERSION_FIELDS) | {
        "storage": version.get("referenceable"),
        "schema": schema,
        "subresources": {"status": {}} | _picked(mapping(version, "subresources"), ("scale",)),
    }


def _root(given: RawSchema, spec_fields: RawSchema, status_fields: RawSchema) -> Any:
    longest = dig(given, "properties", "metadata", "properties", "name", "maxLength")
    name = _TEXT | {"maxLength": min(longest, _LONGEST_NAME) if type(longest) is int else _LONGEST_NAME}
    if not _is_well_formed(given):
        return given
    spec = _extended(dig(given, "properties", "spec"), _SPEC_KEYWORDS, spec_fields)
    status = _extended(dig(given, "properties", "status"), _STATUS_KEYWORDS, status_fields)
    root = _object("spec", apiVersion=_TEXT, kind=_TEXT, metadata=_object(name=name), spec=spec, status=status)
    return root | _picked(given, _ROOT_KEYWORDS)


def _extended(given: Any, keywords: tuple[str, ...], added: RawSchema) -> Any:
    """Crossplane's own fields replace the XRD's of the same name."""
    if not _is_well_formed(given):
        return given
    return {"type": "object", "properties": mapping(given, "properties") | added} | _picked(mapping(given), keywords)


def _is_well_formed(schema: Any) -> bool:
    return all(part is None or type(part) is dict for part in (schema, dig(schema, "properties")))


def _picked(value: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value[name] for name in names if value.get(name) is not None}
