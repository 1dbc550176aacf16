"""What the renderers, and the followers of Flux and Argo CD objects, take and give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from crdgate.findings import Finding, Skip
from crdgate.inputs import Input, Reader
from crdgate.objects import Manifest
from crdgate.schemas.release import Release

if TYPE_CHECKING:
    from crdgate.downloads import Downloads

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


@dataclass
class Rendered:
    """What one entry point sends to a cluster."""

    entry: str  # as the user knows it, and the same in every commit: `apps/prod`, `HelmRelease shop/cache`
    manifests: list[Manifest] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skips: list[Skip] = field(default_factory=list)
    # The repository's files that it used, or would have: none of them is then checked alone.
    inputs: set[str] = field(default_factory=set)
    destination: str | None = None  # the cluster, where it is not the one that holds the entry point
    foreign: bool = False  # it comes from a chart or a repository that is not this one
    pinned: bool = True  # False when it was fetched by a range or a branch, so that the cluster may run another
    recreates: bool = False  # a change to an immutable field makes the tool recreate the object
    is_root: bool = False  # nothing in the repository deploys it, so some other tool may still fill in its variables
    partial: bool = False  # it may be a patch, so what it lacks is no fault

    def copy(self) -> Rendered:
        manifests, findings, skips = list(self.manifests), list(self.findings), list(self.skips)
        return replace(self, manifests=manifests, findings=findings, skips=skips, inputs=set(self.inputs))


class Lookup(Protocol):
    """The other objects of the cluster, as far as the repository holds them."""

    def find(self, group: str, kind: str, namespace: str | None, name: str) -> Manifest | None: ...

    def every(self, group: str, kind: str) -> list[Manifest]: ...
