"""Which CRDs a commit takes out of a cluster."""

from __future__ import annotations

from crdgate.engine.gaps import gap_over, new_gaps
from crdgate.engine.state import ClusterState, Elsewhere
from crdgate.render.follow import LOCAL_CLUSTER
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.source.objects import Deployed


def removed_kinds(current: ClusterState, desired: ClusterState) -> set[GroupKind]:
    """The kinds whose CRDs leave the cluster, and not only crdgate's sight."""
    before, after = current.server.catalog.definitions, desired.server.catalog.definitions

    def olds(kind: GroupKind) -> list[Definition]:
        return [crd for crd in current.deployed if (crd.group, crd.kind) == kind] or before(*kind)

    gaps = new_gaps(desired.gaps, current.gaps)
    known = {kind for kind in current.managed_kinds if any(definition.pinned for definition in after(*kind))}
    gone = {kind for kind in known if _is_withdrawn(kind, current, desired)}
    if all(gap.app.failed or not gap.app.entry for gap in gaps):  # or they may have moved to what was not fetched
        gone |= current.managed_kinds - known - desired.crds_by_cluster.get(desired.name, {}).keys()
    entries = {app.entry for app in desired.apps}
    gone = {kind for kind in gone if not any(gap_over(crd.manifest, desired.name, gaps, entries) for crd in olds(kind))}
    # The server refuses a broken CRD, and keeps the one that it has.
    broken = {definition.manifest.name for definition in desired.deployed if gone and definition.crd is None}
    return {kind for kind in gone if broken.isdisjoint(definition.manifest.name for definition in before(*kind))}


def _is_withdrawn(kind: GroupKind, current: ClusterState, desired: ClusterState) -> bool:
    """Whether the target stops deploying a CRD, though the repository or a source still has a copy."""

    def level(state: ClusterState, cluster: str | None) -> int:
        return state.crds_by_cluster.get(cluster, {}).get(kind, Deployed.LEFTOVER)

    def is_pinned(state: ClusterState) -> bool:
        return any((definition.group, definition.kind) == kind for definition in state.pinned)

    def users(state: ClusterState) -> int:
        return max((manifest.deployed for manifest in state.by_kind.get(kind, ())), default=Deployed.LEFTOVER)

    was = level(current, current.name)
    is_split_off = desired.name != current.name and current.name in desired.crds_by_cluster
    is_dropped = level(desired, desired.name) < was or (
        was == Deployed.PRESUMED and _left_overlay(kind, current, desired)
    )
    if not is_dropped or is_split_off or users(desired) < users(current):
        return False
    source = desired.server.catalog.definitions(*kind)[0]
    if isinstance(source.manifest.origin, Elsewhere) or (is_pinned(desired) and not is_pinned(current)):
        return False  # another repository takes it over
    if was <= Deployed.PRESUMED and kind in desired.described_kinds:
        return False  # the file may only have described the cluster, as --crds or the target's `crds` do
    others = (name for name in desired.crds_by_cluster if _may_be_same(name, desired.name))
    return not any(level(current, name) < was <= level(desired, name) for name in others)


def _left_overlay(kind: GroupKind, current: ClusterState, desired: ClusterState) -> bool:
    """Whether an overlay keeps objects of the kind and drops their CRD, which moves to nothing new."""
    before, after = (
        [crd.manifest for crd in state.deployed if (crd.group, crd.kind) == kind] for state in (current, desired)
    )
    held, holders = {crd.entry for crd in before}, {crd.entry for crd in after}
    if not any(user.entry and user.entry in held - holders for user in desired.by_kind.get(kind, ())):
        return False
    old_files = set[str]().union(*(app.inputs for app in current.apps if app.entry in held))
    return {crd.origin.file for crd in after} <= {crd.origin.file for crd in before} and all(
        app.inputs <= old_files for app in desired.apps if app.entry in holders
    )


def _may_be_same(one: str | None, other: str | None) -> bool:
    """Whether two targets may be one cluster. Argo CD knows one by its name and by its URL."""
    return (
        one in (None, LOCAL_CLUSTER) or other in (None, LOCAL_CLUSTER) or ("://" in str(one)) != ("://" in str(other))
    )
