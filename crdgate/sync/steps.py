"""The steps in which each controller syncs an app: what a step needs in the cluster, and what it then brings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from crdgate.core.fields import dig, items, text
from crdgate.core.findings import FieldPath
from crdgate.render.capabilities import defined_apis
from crdgate.render.follow import app_manifests
from crdgate.render.model import entry_of
from crdgate.schemas.catalog import is_crd
from crdgate.source.objects import Manifest
from crdgate.sync.controllers import ARGO_HOOK, HELM_HOOK, annotation, app_sync_options, listed, own_sync_options

# What an app may need: a served API, the new schema of a kind, a Namespace, an app's object, or that an app is ready.
API, SCHEMA, NAMESPACE, APPLIED, READY = "api", "schema", "namespace", "applied", "ready"
Key = tuple[str, ...]  # one of those, and its name

FLUX_APPS = ("Kustomization", "HelmRelease")
_SKIP_DRY_RUN = "SkipDryRunOnMissingResource=true"
_PHASES = {"PreSync": -1, "Sync": 0, "PostSync": 1}
_HELM_PHASES = {"pre-install": -1, "pre-upgrade": -1, "post-install": 1, "post-upgrade": 1}


class Need(NamedTuple):
    key: Key
    manifest: Manifest  # the object that has the need, and the field
    path: FieldPath
    is_sure: bool = True


class Step(NamedTuple):
    """It follows the step before it. Once all its needs are met, it brings something."""

    needs: Sequence[Need] = ()
    brings: Sequence[Key] = ()


Needs = Callable[[Iterable[Manifest]], list[Need]]  # what objects need that the cluster may lack


def brought_by(manifests: Iterable[Manifest]) -> list[Key]:
    objects = list(manifests)
    apis = sorted(defined_apis(objects))
    return [
        *((API, *api) for api in apis),
        *((SCHEMA, group, kind) for group, _, kind in apis),
        *((NAMESPACE, found.name) for found in objects if _is_namespace(found) and found.name),
        *((APPLIED, entry_of(found)) for found in app_manifests(objects)),
    ]


def dependencies(app: Manifest) -> Iterator[Need]:
    """Of a Kustomization or HelmRelease. A `readyExpr` stands in for the check of readiness."""
    for index, reference in enumerate(items(app.value, "spec", "dependsOn") if app.kind in FLUX_APPS else ()):
        key = APPLIED if text(reference, "readyExpr") else READY, _entry(app.kind, reference, app)
        if text(reference, "name"):
            yield Need(key, app, ("spec", "dependsOn", index, "name"))


def kustomization_steps(app: Manifest, objects: Sequence[Manifest], needs: Needs) -> Iterator[Step]:
    """CRDs and Namespaces go first. The rest is applied only if all of it passes a dry run (ssa's ApplyAllStaged)."""
    yield Step(brings=brought_by(filter(_is_definition, objects)))
    yield Step(needs(objects), brought_by(objects))
    if dig(app.value, "spec", "wait") is True:
        waits = [Need((READY, entry_of(child)), app, ("spec", "wait")) for child in app_manifests(objects)]
    else:
        waits = [
            Need((READY, _entry(text(check, "kind"), check, app)), app, ("spec", "healthChecks", index, "name"))
            for index, check in enumerate(items(app.value, "spec", "healthChecks"))
        ]
    is_itself = (READY, entry_of(app)).__eq__
    yield Step([need for need in waits if need.key[1].startswith(FLUX_APPS) and not is_itself(need.key)])


def release_steps(app: Manifest, objects: Sequence[Manifest], needs: Needs, action: str) -> Iterator[Step]:
    """After `crds/`, Helm looks up the kind of every object before it runs a hook or applies (action/install.go)."""

    def hooks(event: str) -> list[Manifest]:
        return [found for found in objects if event in listed(found, HELM_HOOK)]

    before, after = hooks(f"pre-{action}"), hooks(f"post-{action}")
    plain = [found for found in objects if not (found.in_crds_folder or listed(found, HELM_HOOK))]
    yield Step(brings=brought_by(found for found in objects if found.in_crds_folder))
    created = created_namespace(app)
    yield Step([need for need in needs(plain) if need.key[0] == API], [*created, *brought_by(before)])
    yield Step(_but_schemas(needs(before)), brought_by(plain))
    yield Step(_but_schemas(needs(plain)), brought_by(after))
    yield Step(_but_schemas(needs(after)))


def application_steps(app: Manifest, objects: Sequence[Manifest], needs: Needs) -> Iterator[Step]:
    """Every kind must be known before the first wave, and a wave that fails is applied in part (gitops-engine).

    Argo CD moves a CRD or Namespace up to the wave of the first object that needs it, so its own wave never matters.
    """
    own = brought_by(filter(_is_definition, objects))
    synced = sorted((found for found in objects if _phase(found) is not None), key=_wave)
    tried = [found for found in synced if _SKIP_DRY_RUN not in own_sync_options(found) | app_sync_options(found.app)]
    unknown = [need for need in needs(tried) if need.key[0] == API and need.key not in own]
    yield Step(unknown, [*created_namespace(app), *own])
    for _, members in groupby(synced, _wave):
        wave = list(members)
        yield Step(brings=brought_by(wave))
        yield Step(_but_schemas(needs(wave)))


def created_namespace(app: Manifest) -> list[Key]:
    """The one that a HelmRelease or an Application creates by itself."""
    if dig(app.value, "spec", "install", "createNamespace") is True:
        return [(NAMESPACE, text(app.value, "spec", "targetNamespace"))]
    creates = "CreateNamespace=true" in items(app.value, "spec", "syncPolicy", "syncOptions")
    return [(NAMESPACE, text(app.value, "spec", "destination", "namespace"))] if creates else []


def _entry(kind: str, reference: object, app: Manifest) -> str:
    return f"{kind} " + "/".join(filter(None, (text(reference, "namespace") or app.namespace, text(reference, "name"))))


def _but_schemas(needs: list[Need]) -> list[Need]:
    """A client-side apply drops a field that the CRD does not know yet, and succeeds."""
    return [need for need in needs if need.key[0] != SCHEMA]


def _is_namespace(manifest: Manifest) -> bool:
    return (manifest.group, manifest.kind) == ("", "Namespace")


def _is_definition(manifest: Manifest) -> bool:
    return is_crd(manifest) or _is_namespace(manifest)


def _phase(manifest: Manifest) -> int | None:
    """The first in which Argo CD applies it. None for a hook that no successful sync runs."""
    own, of_helm = listed(manifest, ARGO_HOOK), listed(manifest, HELM_HOOK) - {"crd-install"}
    hooks, phases = (own, _PHASES) if own else (of_helm, _HELM_PHASES)
    return min((phases[hook] for hook in hooks if hook in phases), default=None) if hooks else 0


def _wave(manifest: Manifest) -> tuple[int, int]:
    written = (annotation(manifest, key) for key in ("argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"))
    return _phase(manifest) or 0, next((int(wave) for wave in written if re.fullmatch(r"[-+]?[0-9]{1,18}", wave)), 0)
