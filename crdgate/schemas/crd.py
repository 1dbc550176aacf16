"""Reads a CustomResourceDefinition, v1 or v1beta1, into what admission needs of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from crdgate.core.findings import FieldPath, format_path
from crdgate.schemas.model import RawSchema, Schema
from crdgate.schemas.shape import malformed_keywords, subschemas, without_prose

CRD_GROUP, CRD_KIND = "apiextensions.k8s.io", "CustomResourceDefinition"

_ANYTHING: RawSchema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_TYPE_NAMES = {str: "a string", bool: "a boolean", dict: "an object", list: "a list"}


class UnusableCrd(Exception):
    """The CRD is too broken to judge objects by."""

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
    def substance(self) -> tuple[Any, ...]:
        """All that bears on admission. Two copies of a CRD that differ only in their prose have the same."""
        versions = {
            name: (
                each.served,
                each.storage,
                each.deprecated,
                each.has_status,
                each.scale,
                without_prose(each.raw_schema),
            )
            for name, each in self.versions.items()
        }
        return self.namespaced, self.prunes, self.converts_by_webhook, versions


def load_crd(raw: dict[str, Any]) -> Crd:
    """Raises UnusableCrd, with every fault that stands in the way."""
    reader = _Reader(raw)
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


class _Reader:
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
        places = [("spec", "versions", index) for index in range(len(listed))]
        return [self._version(at, self.get((*at, "name"), str, required=True), legacy) for at in places]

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
