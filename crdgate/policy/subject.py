"""What a policy rule sees: one object, and the target around it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from crdgate.admission.api_server import Cluster
from crdgate.render.lookup import by_kind
from crdgate.schemas.model import Schema
from crdgate.source.objects import Manifest


@dataclass(frozen=True, slots=True)
class Subject:
    manifest: Manifest
    object: dict[str, Any]  # pruned and defaulted by its CRD, where one is known. It may be invalid.
    old: dict[str, Any] | None = None  # the stored object, on an update
    schema: Schema | None = None
    namespaced: bool = True
    plural: str | None = None  # None when the kind is not known

    @property
    def namespace(self) -> str | None:
        """None for a cluster-scoped object, and where the namespace is only set at apply time."""
        is_unknown = ("metadata", "namespace") in self.manifest.unknown
        return self.manifest.namespace if self.namespaced and not is_unknown else None


class World:
    def __init__(self, target: str | None, cluster: Cluster, manifests: list[Manifest], knows_cluster: bool = False):
        """`knows_cluster` says that a snapshot lists the cluster's Namespaces and its policies' params."""
        self.target, self.cluster, self.knows_cluster = target, cluster, knows_cluster
        self.by_kind = by_kind(manifests)
        self._subjects: dict[tuple[str, str], list[Subject]] = {}

    def every(self, group: str, kind: str) -> list[Subject]:
        """The target's objects of one kind. The cluster may hold more, from other repositories."""
        if (group, kind) not in self._subjects:
            self._subjects[group, kind] = [self.subject(each) for each in self.by_kind.get((group, kind), ())]
        return self._subjects[group, kind]

    def subject(
        self, manifest: Manifest, admitted: dict[str, Any] | None = None, old: dict[str, Any] | None = None
    ) -> Subject:
        """`admitted` spares the pruning and defaulting, where admission has just done them."""
        value = admitted or self.cluster.store(manifest)
        if crd := self.cluster.catalog.crd(manifest.group, manifest.kind):
            version = crd.versions.get(manifest.version)
            return Subject(manifest, value, old, version.schema if version else None, crd.namespaced, crd.plural)
        if builtin := self.cluster.builtins.find(manifest.group, manifest.version, manifest.kind):
            return Subject(manifest, value, old, builtin.schema, builtin.namespaced, builtin.plural)
        return Subject(manifest, value, old)
