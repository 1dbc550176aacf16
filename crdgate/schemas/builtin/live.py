"""The built-in kinds of a real cluster, with the constraints probed for the nearest bundled Kubernetes version."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from crdgate.core.kube_version import KubeVersion
from crdgate.core.lifecycle import GROUPS, LIFECYCLES, Lifecycle
from crdgate.schemas.builtin import Builtins
from crdgate.schemas.builtin.compact import BuiltinKind, compact, kind_key, published_schemas


def live_schemas(
    discovery: Iterable[Mapping[str, Any]], openapi: Sequence[Mapping[str, Any]], aggregated: Iterable[str]
) -> dict[str, Any]:
    """Returns the compact form, plus the aggregated API groups and each schema's published constraints."""
    schemas = compact(discovery, openapi)
    published = {}
    for name, schema in published_schemas(openapi).items():
        enums = {field: child["enum"] for field, child in schema.get("properties", {}).items() if "enum" in child}
        if name in schemas["definitions"] and (enums or "required" in schema):
            published[name] = {"required": schema.get("required", []), "enums": enums}
    return {**schemas, "published": published, "aggregated": sorted(set(aggregated))}


class LiveBuiltins(Builtins):
    """Serves exactly what the cluster did. `schemas` comes from `live_schemas`."""

    def __init__(self, kube_version: KubeVersion, schemas: dict[str, Any], source: str) -> None:
        super().__init__(kube_version)
        self._schemas, self._kube_version = schemas, kube_version
        self._served = set(map(_split, schemas["kinds"]))
        self.source, self.stand_in, self.is_live = source, None, True
        self.aggregated = frozenset(schemas["aggregated"])
        self._groups = (GROUPS - self.aggregated) | {group for group, _, _ in self._served}

    def has_group(self, group: str) -> bool:
        return group in self._groups

    def lifecycle(self, group: str, version: str, kind: str) -> Lifecycle | None:
        known, minor = LIFECYCLES.get((group, version, kind)), self._kube_version.minor
        if (group, version, kind) not in self._served:
            return known
        if known is None or not known.is_served(minor):
            return Lifecycle(minor, known.deprecated if known else None, None, off_by_default=False)
        return dataclasses.replace(known, off_by_default=False)

    def find(self, group: str, version: str, kind: str) -> BuiltinKind | None:
        key = group, version, kind
        if key not in self._found and key in self._served:
            probed = self._bundled_entry(kind_key(*key)) or {}
            constraints = {
                name: self._applicable_constraints(name, constraint)
                for name, constraint in probed.get("constraints", {}).items()
            }
            entry = probed | self._schemas["kinds"][kind_key(*key)]
            entry |= {"constraints": constraints, "off_by_default": False}
            self._found[key] = BuiltinKind(entry, self._schemas["definitions"].__getitem__)
        return self._found.get(key)

    def _applicable_constraints(self, name: str, probed: dict[str, Any]) -> dict[str, Any]:
        fields = self._schemas["definitions"].get(name, {}).get("properties", {})
        required = [field for field in probed.get("required", ()) if field in fields]
        enums = {field: values for field, values in probed.get("enums", {}).items() if field in fields}
        if self._kube_version.minor != self._minor:
            # Another Kubernetes version may be laxer than the one that was probed, so its own schemas must agree.
            published = self._schemas["published"].get(name, {"required": [], "enums": {}})
            required = [field for field in required if field in published["required"]]
            enums = {
                field: sorted({*enums[field], *published["enums"][field]} - {""})
                for field in enums.keys() & published["enums"].keys()
            }
        return {"required": required, "enums": enums}


def _split(key: str) -> tuple[str, str, str]:
    api_version, kind = key.split()
    group, _, version = api_version.rpartition("/")
    return group, version, kind
