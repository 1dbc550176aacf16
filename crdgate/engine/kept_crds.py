"""Puts the CRD that a cluster keeps in the place of one that its controller does not apply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from crdgate.admission.api_server import ApiServer
from crdgate.core.fields import text
from crdgate.engine.diff import counterpart
from crdgate.engine.gaps import new_gaps
from crdgate.engine.state import ClusterState, RepositoryState, deployment_levels
from crdgate.render.follow import HELM_RELEASE
from crdgate.schemas.catalog import Definition, GroupKind
from crdgate.source.objects import Deployed, Manifest
from crdgate.sync.chart_crds import Applied, helm_release_of, is_server_side
from crdgate.sync.pruning import never_prunes, opts_out
from crdgate.sync.updates import Rollout

_NOT_UPGRADED = " (not upgraded)"


def with_kept_crds(state: RepositoryState, current: RepositoryState | None = None) -> RepositoryState:
    """The state with the CRDs that its clusters have once it is synced. `current` is what they hold before."""
    olds = {name: _earlier(cluster, state, current) for name, cluster in state.clusters.items()}
    instead: dict[Definition, Definition] = {}
    staying: dict[str | None, dict[Definition, Definition]] = {}
    for name, cluster in state.clusters.items():
        old = olds[name]
        if cluster.deployed or (old and old.deployed):
            rollout = Rollout(old.apps if old else None)
            instead |= _left_behind(cluster, old, rollout)
            staying[name] = dict(_staying(cluster, old, rollout)) if old else {}
    every_staying = {old: kept for own in staying.values() for old, kept in own.items()}
    if not (instead or every_staying):
        return state

    deployed = {
        name: [*(instead.get(crd, crd) for crd in cluster.deployed), *staying.get(name, {}).values()]
        for name, cluster in state.clusters.items()
    }
    levels = {name: deployment_levels(own) for name, own in deployed.items()}
    clusters = {}
    for name, cluster in state.clusters.items():
        # A target may use the CRDs of another, so it is its catalog that tells which of them concern it.
        catalog, old = cluster.server.catalog, olds[name]
        kept = [
            instead.get(crd, crd)
            for kind in sorted(set(map(_kind, instead)))
            if not instead.keys().isdisjoint(catalog.definitions(*kind))
            for crd in catalog.definitions(*kind)
        ]
        kept += [
            stays
            for crd, stays in every_staying.items()
            if old and crd in old.server.catalog.definitions(*_kind(crd)) and _kind(crd) not in cluster.described_kinds
            if name is None or crd in staying.get(name, ()) or not catalog.definitions(*_kind(crd))
        ]
        server = ApiServer(catalog.overridden_by(kept), cluster.server.kube_version, cluster.snapshot)
        clusters[name] = replace(cluster, server=server, deployed=deployed[name], crds_by_cluster=levels)
    return replace(state, clusters=clusters)


def may_be_applied(crd: Manifest, cluster: ClusterState) -> bool:
    """Whether a Flux that applies releases server-side may overwrite it, though its policy is only to create it."""
    release = helm_release_of(crd)
    if release is None or is_server_side(release, "upgrade") is False:
        return False
    if text(release.value, "spec", "upgrade", "crds") == "Skip":
        return False
    flux = next((found.crd for found in cluster.server.catalog.definitions(*HELM_RELEASE) if found.pinned), None)
    schema = flux.versions[release.version].schema if flux and release.version in flux.versions else None
    for step in ("spec", "upgrade"):
        schema = schema and schema.child(step)
    return bool(schema and "serverSideApply" in schema.properties.declared)


def _earlier(cluster: ClusterState, state: RepositoryState, current: RepositoryState | None) -> ClusterState | None:
    if current is None or not current.clusters:
        return None
    if state.app_clusters and cluster.name != state.app_clusters[0]:
        return current.clusters.get(cluster.name)
    return counterpart(cluster, state, current)


def _left_behind(cluster: ClusterState, old: ClusterState | None, rollout: Rollout) -> dict[Definition, Definition]:
    """For each deployed CRD that is not applied over the one in the cluster, that one, if it is known."""
    held = [crd for crd in cluster.deployed if rollout.applies(crd.manifest) is not Applied.ALWAYS]
    if not held:
        return {}
    others = set(cluster.deployed) - set(held)
    applied = _by_kind(crd for crd in cluster.deployed if crd in others and crd.manifest.deployed)
    described, was_described = _by_kind(cluster.described), _by_kind(old.described if old else ())
    earlier = _by_kind(old.deployed if old else ())
    instead = {}
    for crd in held:
        kind = _kind(crd)
        # Another app's CRD goes with that app, unless Helm had it in `crds/`.
        before = [found for found in earlier.get(kind, ()) if found.manifest.entry == crd.manifest.entry]
        before += [found for found in earlier.get(kind, ()) if helm_release_of(found.manifest)]
        stated = described.get(kind, [])[:1]
        if before and stated and any(map(stated[0].same_as, was_described.get(kind, ()))):
            stated = []  # it says nothing that the earlier state has not taken into account
        if (found := next(iter([*applied.get(kind, ()), *stated, *before]), None)) is None:
            continue
        if found.same_as(crd) and found.pinned == crd.pinned:
            continue
        is_earlier = found in before
        is_sure = not (is_earlier and may_be_applied(crd.manifest, cluster) and not rollout.is_frozen(crd.manifest.app))
        instead[crd] = _kept(found, crd.manifest, is_earlier, is_sure)
    return instead


def _staying(cluster: ClusterState, old: ClusterState, rollout: Rollout) -> Iterator[tuple[Definition, Definition]]:
    """The CRDs that leave git and not the cluster: those of `crds/`, of an app that does not prune, or that opt out."""
    levels = deployment_levels(cluster.deployed)
    gone = [crd for crd in old.deployed if levels.get(_kind(crd), Deployed.LEFTOVER) < crd.manifest.deployed]
    if not gone or any(gap.app.entry for gap in new_gaps(cluster.gaps, old.gaps)):  # they may have moved there
        return
    keeping = {app.entry for app in cluster.apps if rollout.is_suspended(app) or never_prunes(app)}
    for crd in gone:
        if helm_release_of(crd.manifest) or crd.manifest.entry in keeping or opts_out(crd.manifest):
            yield crd, _kept(crd, crd.manifest)


def _kept(crd: Definition, deployed: Manifest, is_earlier: bool = True, is_sure: bool = True) -> Definition:
    """The CRD, as the one that the app of `deployed` stands for."""
    assert deployed.app
    source = crd.source.removesuffix(_NOT_UPGRADED) + _NOT_UPGRADED if is_earlier else crd.source
    return Definition(crd.manifest.deployed_by(deployed.app), source, crd.pinned and is_sure)


def _kind(crd: Definition) -> GroupKind:
    return crd.group, crd.kind


def _by_kind(crds: Iterable[Definition]) -> dict[GroupKind, list[Definition]]:
    index: dict[GroupKind, list[Definition]] = {}
    for crd in crds:
        index.setdefault(_kind(crd), []).append(crd)
    return index
