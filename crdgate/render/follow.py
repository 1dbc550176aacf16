"""Follows Flux and Argo CD objects to what they deploy, and on from there."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from crdgate.core.findings import Problem
from crdgate.core.parallel import map_in_threads
from crdgate.render.model import ByKind, Context, ObjectIndex, Rendered
from crdgate.source.objects import Manifest

FLUX_KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io", "Kustomization")
HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")
FOLLOWERS = {
    FLUX_KUSTOMIZATION: "flux",
    HELM_RELEASE: "flux",
    ("argoproj.io", "Application"): "argo",
    ("argoproj.io", "ApplicationSet"): "argo",
}
_GROUPS = frozenset(group for group, _ in FOLLOWERS)
LOCAL_CLUSTER = "in-cluster"
_DEEPEST = 12


@dataclass
class Root:
    """A kustomization, a chart or a folder of files that nothing refers to, and all that follows from it."""

    folder: str
    files: set[str]  # whoever uses these uses the root
    own: Rendered
    followed: list[Rendered] = field(default_factory=list)
    is_flux: bool = False

    @property
    def claims(self) -> set[str]:
        return set().union(*(rendered.inputs for rendered in self.followed))


def leaders(manifests: Iterable[Manifest]) -> list[Manifest]:
    """Those that lead to other objects."""
    return [each for each in manifests if each.group in _GROUPS and (each.group, each.kind) in FOLLOWERS]


def follow_all(roots: Sequence[Root], context: Context, written: Callable[[], ByKind]) -> None:
    """Fills in `followed`. An object may need one that is rendered later, so a root may take a second pass."""
    roots = [root for root in roots if leaders(root.own.manifests)]
    indexes = [ObjectIndex(written) for _ in roots]
    _follow_in_waves(list(zip(roots, indexes, strict=True)), context)
    again = [
        (root, ObjectIndex(written, index.rendered))
        for root, index in zip(roots, indexes, strict=True)
        if index.is_outdated
    ]
    _follow_in_waves(again, context)


def _follow_in_waves(roots: list[tuple[Root, ObjectIndex]], context: Context) -> None:
    for root, _ in roots:
        root.followed = []
    wave = [(root, index, root.own) for root, index in roots]
    seen: set[tuple[object, ...]] = set()
    for depth in range(_DEEPEST + 1):
        steps = []
        for root, index, parent in wave:
            index.add(parent.manifests)
            for manifest in leaders(parent.manifests):
                # Flux's first Kustomization deploys itself, and so may an app of apps.
                identity = (
                    id(root),
                    parent.destination,
                    manifest.kind,
                    manifest.name,
                    repr(manifest.value.get("spec")),
                )
                if (*identity, manifest.namespace) in seen:
                    continue
                seen.add((*identity, manifest.namespace))
                if depth == _DEEPEST:
                    parent.findings.append(manifest.finding(_TOO_DEEP))
                else:
                    steps.append((root, index, parent, manifest))
        wave = []
        results = map_in_threads(lambda step: _follow(step[3], context, step[1]), steps, context.progress)
        for (root, index, parent, manifest), children in zip(steps, results, strict=True):
            root.is_flux |= parent is root.own and (manifest.group, manifest.kind) == FLUX_KUSTOMIZATION
            for child in children:
                child.manifest, child.parent = manifest, parent if parent.entry else None
                child.destination = child.destination or parent.destination
                child.foreign |= parent.foreign
                child.pinned &= parent.pinned
                root.followed.append(child)
                wave.append((root, index, child))


def _follow(manifest: Manifest, context: Context, index: ObjectIndex) -> list[Rendered]:
    module = importlib.import_module(f"crdgate.render.{FOLLOWERS[manifest.group, manifest.kind]}")
    children: list[Rendered] = module.follow(manifest, context, index)
    return children


_TOO_DEEP = Problem(
    "render.failed",
    ("spec",),
    f"This is the {_DEEPEST + 1}th entry point in a chain where each deploys the next, so it was not followed.",
    "Look for a cycle in which each round changes a name or a value.",
)
