"""What the renderers, and the followers of Flux and Argo CD objects, take and give."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from crdgate.core.findings import Finding, Skip
from crdgate.core.kube_version import Release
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
    release: Release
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
