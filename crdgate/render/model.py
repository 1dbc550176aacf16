"""What the renderers, and the followers of Flux and Argo CD objects, take and give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from crdgate.core.findings import Finding, Skip
from crdgate.core.kube_version import KubeVersion
from crdgate.source.inputs import Input, Reader
from crdgate.source.objects import App, Manifest
from crdgate.source.trees import Tree

if TYPE_CHECKING:
    from crdgate.source.downloads import Downloads

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


@dataclass(frozen=True)
class Context:
    """Shared by all rendering for one revision, from several threads."""

    repository: Input
    reader: Reader  # its `limits` hold for rendering too
    kube_version: KubeVersion
    downloads: Downloads
    remotes: tuple[str, ...] = ()  # the URLs by which the repository is known, if any
    progress: Callable[[str], None] = lambda _: None
    checkouts: Mapping[str, Tree] = field(default_factory=dict)  # other repositories that are at hand, by URL


@dataclass(eq=False)
class Rendered(App):
    """An app, with what it sends to a cluster. With an empty `entry`, loose files."""

    manifests: list[Manifest] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    # The repository's files that it used, or would have: none of them is then checked alone.
    inputs: set[str] = field(default_factory=set)

    def deployed(self) -> list[Manifest]:
        """Its objects, each of which knows this app."""
        return [each.deployed_by(self) for each in self.manifests] if self.entry else self.manifests

    def copy(self) -> Rendered:
        manifests, findings, skips = list(self.manifests), list(self.findings), list(self.skips)
        return replace(self, manifests=manifests, findings=findings, skips=skips, inputs=set(self.inputs))


class Lookup(Protocol):
    """The other objects of the cluster, as far as the repository holds them."""

    def find(self, group: str, kind: str, namespace: str | None, name: str) -> Manifest | None: ...

    def every(self, group: str, kind: str) -> list[Manifest]: ...


ByKind = dict[tuple[str, str], list[Manifest]]
_Query = tuple[str, str, str | None, str | None]


def by_kind(manifests: Iterable[Manifest]) -> ByKind:
    index: ByKind = defaultdict(list)
    for manifest in manifests:
        index[manifest.group, manifest.kind].append(manifest)
    return dict(index)


class ObjectIndex:
    """Looks among the objects that one root has rendered so far, then among the repository's files as written."""

    def __init__(self, written: Callable[[], ByKind], earlier: ByKind | None = None) -> None:
        """`earlier` is all that a first pass rendered, which holds what this pass has yet to reach."""
        self.rendered: ByKind = {}
        self._earlier, self._written = earlier or {}, written
        self._answers: list[tuple[_Query, list[Manifest]]] = []

    def add(self, manifests: Iterable[Manifest]) -> None:
        for kind, found in by_kind(manifests).items():
            self.rendered.setdefault(kind, []).extend(found)

    def find(self, group: str, kind: str, namespace: str | None, name: str) -> Manifest | None:
        return next(iter(self._ask((group, kind, namespace, name))), None)

    def every(self, group: str, kind: str) -> list[Manifest]:
        return self._ask((group, kind, None, None))

    @property
    def is_outdated(self) -> bool:
        """Whether something that was asked for has been rendered since."""
        return any(_values(self._answer(query)) != _values(given) for query, given in self._answers)

    def _ask(self, query: _Query) -> list[Manifest]:
        answer = self._answer(query)
        self._answers.append((query, answer))
        return answer

    def _answer(self, query: _Query) -> list[Manifest]:
        return _among(self._earlier, query) or _among(self.rendered, query) or _among(self._written(), query)


def _among(index: ByKind, query: _Query) -> list[Manifest]:
    group, kind, namespace, name = query
    found = index.get((group, kind), [])
    if name is None:
        return list(found)
    named = [each for each in found if each.name == name]
    exact = [each for each in named if each.namespace == namespace]
    matches = exact or [each for each in named if None in (namespace, each.namespace)]
    # Two that differ belong to two clusters, and neither may be taken for this one's.
    return matches[:1] if all(each.value == matches[0].value for each in matches) else []


def _values(manifests: list[Manifest]) -> list[object]:
    return [manifest.value for manifest in manifests]
