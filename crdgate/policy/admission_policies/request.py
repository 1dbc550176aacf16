"""The admission request that applying one object would make."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from crdgate.policy.admission_policies.doubt import Doubt, Doubts, Partial, peek, replaced
from crdgate.policy.admission_policies.view import NO_NAMESPACE, view
from crdgate.policy.subject import Subject, World

_LIVE = {name: Doubt(f"request.{name}, which only the live request has") for name in ("userInfo", "dryRun", "options")}
_AUTHORIZER = Doubt("the authorizer, which only the live request has")


class Request:
    def __init__(self, subject: Subject, world: World, met: Doubts) -> None:
        manifest = subject.manifest
        self.subject, self.met, self._world = subject, met, world
        self.group, self.version, self.kind = manifest.group, manifest.version, manifest.kind
        self.operation = "CREATE" if subject.old is None else "UPDATE"
        self.is_namespace = (self.group, self.kind) == ("", "Namespace")
        self.crd = world.cluster.catalog.crd(self.group, self.kind)

    @cached_property
    def object(self) -> Any:
        return view(self.subject, self.subject.object, self.crd, self.met, is_new=self.subject.old is None)

    @cached_property
    def old(self) -> Any:
        return None if self.subject.old is None else view(self.subject, self.subject.old, self.crd, self.met)

    @property
    def name(self) -> Any:
        return peek(self.object, "metadata", "name")

    @property
    def namespace(self) -> Any:
        """A name, a Doubt, or None. A request for a Namespace is made in that namespace."""
        if self.is_namespace:
            return self.name
        return (self.subject.namespace or NO_NAMESPACE) if self.subject.namespaced else None

    @cached_property
    def other_versions(self) -> list[str]:
        if self.crd:
            versions = list(self.crd.versions)
        else:
            builtins = self._world.cluster.builtins
            served = [each.rpartition("/")[2] for each in builtins.versions_of(self.group, self.kind)]
            kinds = {each: builtins.find(self.group, each, self.kind) for each in served}
            versions = [each for each, kind in kinds.items() if kind and not kind.off_by_default]
        return [each for each in versions if each != self.version]

    def inputs(self, version: str) -> dict[str, Any]:
        """CEL's variables, for a policy that matched the object as `version`."""
        resource = self.subject.plural or Doubt("the name of a resource whose CRD is not known")
        fields = {
            "kind": {"group": self.group, "version": version, "kind": self.kind},
            "requestKind": {"group": self.group, "version": self.version, "kind": self.kind},
            "resource": Partial({"group": self.group, "version": version, "resource": resource}, self.met),
            "requestResource": Partial({"group": self.group, "version": self.version, "resource": resource}, self.met),
            "operation": self.operation,
            "name": self.name,
            **({"namespace": self.namespace} if self.namespace else {}),
            **_LIVE,
        }
        return {
            "object": self._converted(self.object, version),
            "oldObject": None if self.old is None else self._converted(self.old, version),
            "request": Partial(fields, self.met),
            "authorizer": _AUTHORIZER,
        }

    def _converted(self, value: Any, version: str) -> Any:
        api_version = f"{self.group}/{version}".removeprefix("/")
        if peek(value, "apiVersion") == api_version:
            return value
        if self.crd and not self.crd.converts_by_webhook:
            return replaced(value, ("apiVersion",), api_version, self.met)
        fields = {"apiVersion": api_version, "kind": self.kind, "metadata": peek(value, "metadata")}
        return Partial(
            fields, self.met, Doubt(f"the object as {api_version}, to which only the cluster can convert it")
        )
