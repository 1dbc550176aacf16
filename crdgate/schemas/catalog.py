"""Which CRD judges which kind."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from crdgate.core.fields import value_at
from crdgate.schemas.crd import CRD_GROUP, CRD_KIND, Crd, UnusableCrd, load_crd
from crdgate.source.objects import Manifest

GroupKind = tuple[str, str]

# Several projects each install some kinds of these groups, so one's CRDs say nothing of the others'.
_SHARED_GROUPS = (
    "argoproj.io",
    ".cluster.x-k8s.io",
    ".upbound.io",
    ".crossplane.io",
    "k8s.cni.cncf.io",
    "tekton.dev",
    "kubeflow.org",
)
# By the identity of its value, which a Crd keeps alive. Each target that has a CRD, and the review of it, share one.
_LOADED: WeakValueDictionary[int, Crd] = WeakValueDictionary()


def is_crd(manifest: Manifest) -> bool:
    return manifest.kind == CRD_KIND and manifest.group == CRD_GROUP


class Definition:
    """A CRD, and where it came from. It is read only if an object needs it."""

    def __init__(self, manifest: Manifest, source: str = "", pinned: bool = True) -> None:
        """A source that is not pinned to the cluster's version is not `exact`: it may be stale, so it only warns."""
        self.manifest, self.pinned = manifest, pinned
        self.source = source or manifest.origin.file
        self.group = _text_at(manifest.value, "spec", "group")
        self.kind = _text_at(manifest.value, "spec", "names", "kind")

    @cached_property
    def loaded(self) -> Crd | UnusableCrd:
        value = self.manifest.value
        try:
            return _LOADED.get(id(value)) or _LOADED.setdefault(id(value), load_crd(value))
        except UnusableCrd as error:
            return error.with_traceback(None)  # which would keep a whole run alive

    @property
    def crd(self) -> Crd | None:
        """None when it is too broken to use."""
        return self.loaded if isinstance(self.loaded, Crd) else None

    def same_as(self, other: Definition) -> bool:
        if self.manifest.value.get("spec") == other.manifest.value.get("spec"):
            return bool(self.manifest.version == other.manifest.version)
        return self.crd is not None and other.crd is not None and self.crd.substance == other.crd.substance


class Catalog:
    def __init__(self, ranks: Iterable[Iterable[Definition]]) -> None:
        """`ranks` holds the sources from the most exact down. The first rank that has a kind decides it."""
        self._by_kind: dict[GroupKind, list[Definition]] = {}
        for rank in ranks:
            offered: dict[GroupKind, list[Definition]] = {}
            for definition in rank:
                if not (definition.group and definition.kind):
                    continue
                rivals = offered.setdefault((definition.group, definition.kind), [])
                if not any(definition.same_as(rival) for rival in rivals):
                    rivals.append(definition)
            self._by_kind = offered | self._by_kind

    def overridden_by(self, definitions: Iterable[Definition], without: Collection[GroupKind] = ()) -> Catalog:
        """This catalog, outranked by other definitions."""
        kept = (each for kind, found in self._by_kind.items() if kind not in without for each in found)
        return Catalog([definitions, kept])

    def kinds(self) -> list[GroupKind]:
        return sorted(self._by_kind)

    def definitions(self, group: str, kind: str) -> list[Definition]:
        """None, one, or several that differ and rank alike."""
        return self._by_kind.get((group, kind), [])

    def crd(self, group: str, kind: str) -> Crd | None:
        definitions = self.definitions(group, kind)
        return definitions[0].crd if len(definitions) == 1 else None

    def kinds_in(self, group: str) -> list[str]:
        """Only an exact source can tell that a group lacks a kind."""
        if group.endswith(_SHARED_GROUPS):
            return []
        return sorted(kind for (known, kind), found in self._by_kind.items() if known == group and found[0].pinned)

    def groups_with(self, kind: str) -> list[str]:
        return sorted(group for group, known in self._by_kind if known == kind)


def _text_at(value: Any, *path: str) -> str:
    text = value_at(value, path)
    return text if type(text) is str else ""


ApiKind = tuple[str, str, str]  # group, version, kind

_LABEL = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_GROUP = re.compile(rf"{_LABEL}(?:\.{_LABEL})+")
_VERSION = re.compile(_LABEL)
_KIND = re.compile("[A-Za-z][-A-Za-z0-9]{0,62}")


def is_well_formed(wanted: ApiKind) -> bool:
    """Whether a CRD could have these names. Such names are also safe as parts of a path."""
    group, version, kind = wanted
    return len(group) <= 253 and all((_GROUP.fullmatch(group), _VERSION.fullmatch(version), _KIND.fullmatch(kind)))


def plural(kind: str) -> str:
    """The resource name that code generators give a kind."""
    name = kind.lower()
    if re.search("[^aeiou]y$", name):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith(("s", "x", "ch", "sh")) else "s")
