"""What a revision of a repository sends to each of its clusters, and the CRDs there."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from crdgate.admission.api_server import ApiServer
from crdgate.config import Settings
from crdgate.core.findings import Finding, Skip
from crdgate.engine.baseline import inherit_findings
from crdgate.policy.loading import PolicyFiles
from crdgate.render.model import ByKind, Rendered, by_kind
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.source.objects import FileOrigin, Manifest

if TYPE_CHECKING:
    from crdgate.schemas.sources.snapshot.model import Snapshot


class Elsewhere(FileOrigin):
    """The origin of an object whose text is not for this repository's reports, such as another repository's CRD."""


class MemberCommit(NamedTuple):
    repository: str
    commit: str


@dataclass(frozen=True)
class ClusterState:
    """One target."""

    name: str | None
    server: ApiServer
    manifests: list[Manifest]
    apps: Sequence[Rendered] = ()
    paths: tuple[str, ...] = ()
    deployed: Sequence[Definition] = ()  # the CRDs among its own objects
    pinned: Sequence[Definition] = ()  # from its `crds`, but for snapshots
    managed_kinds: frozenset[GroupKind] = frozenset()  # their CRDs come from the repository, which can remove them
    unreached: frozenset[str] = frozenset()  # the repository's apps that could not be rendered whole
    unchecked: Mapping[GroupKind, str] = field(default_factory=dict)  # kinds to skip, each with the reason
    snapshot: Snapshot | None = None
    member: MemberCommit | None = None  # where its objects are, if that is another repository

    @cached_property
    def by_kind(self) -> ByKind:
        return by_kind(self.manifests)


@dataclass(frozen=True)
class RepositoryState:
    """With no clusters, nothing is known to be deployed."""

    settings: Settings = field(default_factory=Settings)
    clusters: Mapping[str | None, ClusterState] = field(default_factory=dict)
    findings: Sequence[Finding] = ()  # about files, not objects
    skips: Sequence[Skip] = ()
    files: int = 0
    app_clusters: tuple[str | None, ...] = ()  # of a requested Application: its own, then those that may be the same
    compared: Sequence[Definition] = ()  # of an upgrade: the new CRDs that have an earlier version
    # Of an earlier revision:
    policies: PolicyFiles = field(default_factory=PolicyFiles)
    notes: tuple[str, ...] = ()
    unreadable: str = ""  # why it could not be built


@dataclass(frozen=True)
class States:
    desired: RepositoryState
    current: RepositoryState  # what the clusters hold
    baseline: RepositoryState  # its findings are inherited
    live: list[Manifest] | None = None  # read from a cluster, in place of `current`

    @property
    def notes(self) -> list[str]:
        no_objects = ["--old holds no object, so every manifest was checked as a creation."] if self.live == [] else []
        return [*self.baseline.notes, *self.current.notes, *no_objects]

    def file_findings(self) -> list[Finding]:
        return inherit_findings(self.desired.findings, self.baseline.findings)
