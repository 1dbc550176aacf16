"""Two apps that deploy one object to one cluster, and two generated apps of one name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

from crdgate.admission.ratchet import same_json
from crdgate.core.fields import mapping
from crdgate.core.findings import Finding, Problem
from crdgate.core.words import listing
from crdgate.engine.checks.base import Check, Found
from crdgate.engine.diff import ClusterDiff
from crdgate.engine.state import ClusterState, Elsewhere
from crdgate.source.objects import App, Deployed, Manifest
from crdgate.sync.applying import applying
from crdgate.sync.chart_crds import helm_release_of
from crdgate.sync.controllers import Controller, controller_of
from crdgate.sync.installations import Installations, Together, cluster_of

# Labels and annotations that only say which app or chart an object comes from.
_PROVENANCE = ("app.kubernetes.io/", "helm.sh/chart", "meta.helm.sh/", "argocd.argoproj.io/")
_MAYBE_APART = "The two come from different entry points, which may be for different clusters."
_MOST_COPIES = 40  # every pair is compared


def _run_on_cluster(diff: ClusterDiff, found: Found) -> Iterator[Finding]:
    cluster = diff.desired
    if not any(app.manifest for app in cluster.apps):
        return
    copies: defaultdict[Hashable, list[Manifest]] = defaultdict(list)
    for manifest in cluster.manifests:
        if manifest.app and manifest.app.manifest:
            copies[manifest.group, manifest.kind, manifest.name].append(manifest)
    groups = [group for named in copies.values() if len(named) > 1 for group in _same_objects(named, cluster)]
    installations = Installations(cluster.all_apps if groups else ())
    for group in groups:
        yield from (
            manifest.finding(problem, cluster.name) for manifest, problem in _conflict(group, installations, diff)
        )


def _same_objects(named: list[Manifest], cluster: ClusterState) -> list[list[Manifest]]:
    groups: defaultdict[Hashable, list[Manifest]] = defaultdict(list)
    for manifest in filter(_is_owned, named):
        groups[cluster_of(manifest.app), manifest.namespace if cluster.server.is_namespaced(manifest) else None].append(
            manifest
        )
    return [group[:_MOST_COPIES] for group in groups.values() if len(group) > 1]


def _is_owned(manifest: Manifest) -> bool:
    """Whether its app keeps the whole object as it is written, under a name that is known."""
    assert manifest.app
    how = applying(manifest)
    return how.is_updated and not (
        how.is_hook
        or how.may_be_a_patch
        or manifest.generated
        or manifest.app.partial
        or helm_release_of(manifest)
        or manifest.deployed is not Deployed.BY_CONTROLLER
        or (controller_of(manifest.app) is Controller.APPLICATION_SET and manifest.kind != "Application")
        or any(path[:2] in (("metadata", "name"), ("metadata", "namespace")) for path in manifest.unknown)
    )


def _conflict(
    group: list[Manifest], installations: Installations, diff: ClusterDiff
) -> Iterator[tuple[Manifest, Problem]]:
    """The gravest of the pairs, at the copy that the commit changes."""
    pairs = []
    defined = {manifest: _as_defined(manifest.app, diff.desired) for manifest in group if manifest.app}
    for one, other in combinations(group, 2):
        is_one_set = one.app is other.app and controller_of(one.app) is Controller.APPLICATION_SET
        together = installations.together(defined[one], defined[other])
        if is_one_set or (one.entry != other.entry and together is not Together.NO):
            agree = same_json(_content(one), _content(other))
            is_sure = together is Together.YES and _is_known(one) and _is_known(other)
            pairs.append(((not agree and is_sure, not agree, together is Together.YES), one, other))
    if not pairs:
        return
    (is_error, differ, is_together), one, other = max(pairs, key=lambda pair: pair[0])
    if not (differ or is_together):
        return
    name = f"{one.kind} {one.name}"
    if one.app is other.app:
        message = f"{one.entry} generates two Applications named {one.name}. Argo CD creates and updates neither."
        advice = "Put what tells them apart into the template's name."
        yield one, Problem("sync.conflict", ("metadata", "name"), message, advice, "error" if differ else "warning")
        return
    apps = listing(sorted(manifest.place for manifest in (one, other)), "and")
    effect = "Each puts its own version back when it syncs" if differ else "They agree, but either may prune it"
    message = f"{apps} both deploy {name}. {effect}."
    problem = Problem("sync.conflict", ("metadata", "name"), message, "Keep it in one of them, or rename one.")
    if not differ:
        problem = replace(problem, severity="warning")
    elif not is_error:
        problem = problem.uncertain("They may differ otherwise in the cluster." if is_together else _MAYBE_APART)
    yield max((other, one), key=lambda manifest: (diff.scope.takes(manifest), _is_changed(manifest, diff))), problem


def _as_defined(app: App, cluster: ClusterState) -> App:
    """The Application that the gate is asked about belongs where git defines it."""
    if not (app.manifest and isinstance(app.manifest.origin, Elsewhere)):
        return app
    kind, name = (app.manifest.group, app.manifest.kind), app.manifest.name
    defined = (
        App(app.entry, manifest=found, parent=found.app, destination=app.destination)
        for found in cluster.written(kind)
        if found.name == name
    )
    return next(defined, app)


def _content(manifest: Manifest) -> dict[str, Any]:
    marks = {
        section: {key: value for key, value in mapping(manifest.value, "metadata", section).items() if _is_own(key)}
        for section in ("labels", "annotations")
    }
    return {key: value for key, value in manifest.value.items() if value and key != "status"} | {"metadata": marks}


def _is_own(key: str) -> bool:
    return not (key.startswith(_PROVENANCE) or ".toolkit.fluxcd.io/" in key)


def _is_known(manifest: Manifest) -> bool:
    dependence = manifest.dependence
    return bool(manifest.app and manifest.app.pinned) and not (manifest.unknown or dependence.changes(()))


def _is_changed(manifest: Manifest, diff: ClusterDiff) -> bool:
    old = diff.change_of(manifest).old
    return old is None or old.entry != manifest.entry or not same_json(old.value, manifest.value)


CHECK = Check("conflicts", run_on_cluster=_run_on_cluster)
