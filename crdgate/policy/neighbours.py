"""The target's other objects, as rules ask for them."""

from __future__ import annotations

from typing import Any

from crdgate.policy.showing import holds_secret
from crdgate.policy.subject import Subject, World


class Neighbours:
    def __init__(self, world: World) -> None:
        self._world = world
        self._objects: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self._names: dict[tuple[str, str], dict[str | None, set[str]]] = {}
        self._by_namespace: dict[tuple[str, str], dict[str, list[dict[str, Any]]]] = {}
        self._secret: dict[tuple[str, str], bool] = {}

    def objects(self, group: str, kind: str) -> list[dict[str, Any]]:
        if (group, kind) not in self._objects:
            self._objects[group, kind] = [placed(each, each.object) for each in self._world.every(group, kind)]
        return self._objects[group, kind]

    def objects_in(self, group: str, kind: str, namespace: str) -> list[dict[str, Any]]:
        """With those that may end up there, since their namespace is set at apply time."""
        if (group, kind) not in self._by_namespace:
            index = self._by_namespace[group, kind] = {}
            for each in self.objects(group, kind):
                index.setdefault(str(each["metadata"].get("namespace") or ""), []).append(each)
        index = self._by_namespace[group, kind]
        return (index.get(namespace, []) if namespace else []) + index.get("", [])

    def holds_secret(self, group: str, kind: str) -> bool:
        if (group, kind) not in self._secret:
            self._secret[group, kind] = (group, kind) == ("", "Secret") or holds_secret(self.objects(group, kind))
        return self._secret[group, kind]

    def names(self, group: str, kind: str) -> dict[str | None, set[str]]:
        """By namespace. None holds those that have none, or get it at apply time."""
        if (group, kind) not in self._names:
            names = self._names[group, kind] = {}
            for each in self._world.every(group, kind):
                names.setdefault(each.namespace, set()).add(each.manifest.name or "")
        return self._names[group, kind]

    def has_unknowns(self, group: str, kind: str) -> bool:
        """One of them holds a variable that only the cluster can fill in."""
        return any(any(each.manifest.unknown.values()) for each in self._world.every(group, kind))

    def is_namespaced(self, group: str, kind: str) -> bool:
        """True, too, when that is not known."""
        if crd := self._world.cluster.catalog.crd(group, kind):
            return crd.namespaced
        if found := self._world.every(group, kind):
            return found[0].namespaced
        builtin = self._world.cluster.builtins.find(group, "v1", kind)
        return builtin is None or builtin.namespaced


def placed(subject: Subject, value: dict[str, Any]) -> dict[str, Any]:
    """The object, with `metadata.namespace` only where that is known."""
    metadata = value.get("metadata")
    if type(metadata) is not dict:
        return value | {"metadata": {}}
    if subject.namespace is None and "namespace" in metadata:
        return value | {"metadata": {name: each for name, each in metadata.items() if name != "namespace"}}
    return value
