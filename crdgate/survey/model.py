"""What a survey starts from, and what it finds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from crdgate.admission.cluster import Cluster
from crdgate.config import Settings
from crdgate.downloads import Downloads
from crdgate.findings import Finding, Skip
from crdgate.inputs import Input, Reader
from crdgate.objects import Manifest, Unwritten
from crdgate.render.lookup import ByKind, by_kind
from crdgate.render.model import Context, Rendered
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.schemas.release import Release

if TYPE_CHECKING:
    from crdgate.sources.snapshot import Snapshot


@dataclass(frozen=True)
class Revision:
    """The first input is the repository whose settings hold."""

    inputs: Sequence[Input]
    crds: Sequence[Input] = ()
    arrange: Callable[[list[Draft]], list[Draft]] = list  # may change what discovery found, before CRDs are settled


@dataclass(frozen=True, kw_only=True)
class Means:
    """What a survey may use, besides the files."""

    reader: Reader
    downloads: Downloads
    release: Release | None = None  # outranks each target's own
    catalog: str | None = None
    remotes: tuple[str, ...] = ()
    snapshots: Callable[[str], bytes | None] | None = None
    progress: Callable[[str], None] = lambda _: None
    # Ranks of CRDs from other repositories, for one target among all of them.
    shared: Callable[[str | None, Collection[str | None], Means], list[list[Definition]]] | None = None

    def context(self, source: Input, release: Release) -> Context:
        return Context(source, self.reader, release, self.downloads, self.remotes, self.progress)


class Elsewhere(Unwritten):
    """The origin of a CRD from another repository, whose text is not for this one's reports."""


@dataclass
class Draft:
    """A target before its CRDs are settled."""

    name: str | None
    context: Context
    paths: tuple[str, ...] = ()
    parts: list[Rendered] = field(default_factory=list)
    named: list[Definition] = field(default_factory=list)  # from its `crds`
    snapshot: Snapshot | None = None


@dataclass(frozen=True)
class Target:
    name: str | None
    cluster: Cluster
    manifests: list[Manifest]
    paths: tuple[str, ...] = ()
    entries: dict[str | None, Rendered] = field(default_factory=dict)  # by `Manifest.entry`
    deployed: list[Definition] = field(default_factory=list)  # the CRDs among its own objects
    in_repository: frozenset[GroupKind] = frozenset()  # the kinds whose CRDs the repository itself deploys here
    unreached: frozenset[str] = frozenset()  # the repository's entry points that could not be rendered whole
    snapshot: Snapshot | None = None
    pinned: list[Definition] = field(default_factory=list)  # from its `crds`, but for snapshots

    @cached_property
    def by_kind(self) -> ByKind:
        return by_kind(self.manifests)


@dataclass
class Survey:
    settings: Settings
    targets: dict[str | None, Target] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # about files, not objects
    skips: list[Skip] = field(default_factory=list)
    files: int = 0
