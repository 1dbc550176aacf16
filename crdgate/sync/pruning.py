"""Whether a controller deletes an object that leaves its app, or whose app is deleted.

The options on an object are those of the stored one: an opt-out must reach the cluster before the object leaves.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from crdgate.core.fields import dig, items, mapping, text
from crdgate.render.model import Rendered
from crdgate.source.objects import App, Manifest
from crdgate.sync.applying import applying
from crdgate.sync.controllers import (
    HELM_HOOK,
    Controller,
    annotation,
    controller_of,
    flux_option,
    own_sync_options,
    suspension,
)

CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
_FINALIZERS = [f"resources-finalizer.argocd.argoproj.io{policy}" for policy in ("", "/foreground", "/background")]
_RESOURCE_POLICY = "helm.sh/resource-policy"
_OPERATOR_PRUNE = "fluxcd.controlplane.io/prune"
_KEEP = {
    Controller.FLUX: "kustomize.toolkit.fluxcd.io/prune: disabled",
    Controller.HELM: f"{_RESOURCE_POLICY}: keep",
    Controller.FLUX_OPERATOR: f"{_OPERATOR_PRUNE}: disabled",
    Controller.ARGO_CD: "argocd.argoproj.io/sync-options: Prune=false,Delete=false",
}
_KEEP_ALL = {
    Controller.FLUX: "give its Kustomization `deletionPolicy: Orphan`",
    Controller.HELM: "suspend its HelmRelease",
    Controller.FLUX_OPERATOR: "disable the reconciliation of its ResourceSet",
    Controller.ARGO_CD: "take the finalizer off its Application (in a set, `preserveResourcesOnDeletion: true`)",
}
_SYNC_OPTIONS = ("spec", "syncPolicy", "syncOptions")


class Deletion(NamedTuple):
    how: str  # a clause: "Flux prunes it from Kustomization flux-system/apps"
    doubt: str = ""  # a sentence on why it may not happen
    keeps_dependents: bool = False  # the propagation policy is `orphan`


def how_to_keep(old: Manifest, with_app: bool) -> str:
    """What stops its controller from deleting an object, as a clause."""
    if (controller := _controller(old)) is None or controller not in _KEEP:
        return "opt it out of pruning"
    return f"annotate it with `{_KEEP[controller]}`" + (f", or {_KEEP_ALL[controller]}," if with_app else "")


def deletes_objects(owner: Manifest) -> bool:
    """Whether a stored Flux or Argo CD object takes what it deployed with it."""
    spec = mapping(owner.value, "spec")
    if owner.kind == "Kustomization":
        policy = text(spec, "deletionPolicy") or "MirrorPrune"
        deletes = spec.get("prune") is True if policy == "MirrorPrune" else policy != "Orphan"
    elif owner.kind == "ApplicationSet":
        deletes = _set_deletes_with_itself(owner) and _has_finalizer(_application(owner))
    else:
        deletes = owner.kind != "Application" or _has_finalizer(owner.value)
    return deletes and not suspension(owner)


def is_in_release(manifest: Manifest) -> bool:
    """Helm installs hooks and `crds/`, but keeps no record of them."""
    return not (manifest.in_crds_folder or annotation(manifest, HELM_HOOK))


def opts_out(old: Manifest) -> bool:
    """Whether the object itself tells its controller not to prune it."""
    match _controller(old):
        case Controller.FLUX:
            return flux_option(old, "prune") == "disabled" or not applying(old).is_applied
        case Controller.FLUX_OPERATOR:
            options = (text(old.value, "metadata", at, _OPERATOR_PRUNE) for at in ("annotations", "labels"))
            return "disabled" in map(str.lower, options)
        case Controller.HELM:
            return annotation(old, _RESOURCE_POLICY) == "keep"
        case Controller.ARGO_CD:
            return _sync_option(old, None, "Prune") in ("false", "confirm")
    return False


def on_leaving(old: Manifest, sources: Sequence[Rendered], named: str) -> Deletion | None:
    """When its app stays and no longer has the object. `sources` are that app in the new commit."""
    app, controller = sources[0], _controller(old)
    assert app.manifest
    assert controller
    spec = mapping(app.manifest.value, "spec")
    pruned = Deletion(f"{controller.value} prunes {named} from {app.entry}")
    if suspension(app.manifest) or opts_out(old):
        return None
    match controller:
        case Controller.FLUX:
            return pruned if spec.get("prune") is True else None
        case Controller.FLUX_OPERATOR:
            return pruned
        case Controller.HELM:
            return Deletion(f"Helm deletes {named} as it upgrades {app.entry}") if is_in_release(old) else None
        case Controller.APPLICATION_SET:
            return Deletion(f"{app.entry} no longer generates {named}, and deletes it") if _set_deletes(spec) else None
    return _argo_prunes(old, sources, pruned)


def on_deletion(old: Manifest, owner: Manifest) -> Deletion | None:
    """When `owner`, the stored Flux or Argo CD object of its app, is deleted."""
    assert old.app
    entry, controller = old.app.entry, _controller(old)
    if controller is Controller.APPLICATION_SET:
        return Deletion(f"the Applications of {entry} go with it") if _set_deletes_with_itself(owner) else None
    if not deletes_objects(owner):
        return None
    match controller:
        case Controller.FLUX:
            return None if opts_out(old) else Deletion(f"Flux deletes all that {entry} holds")
        case Controller.FLUX_OPERATOR:
            return None if opts_out(old) else Deletion(f"the Flux Operator deletes all that {entry} holds")
        case Controller.HELM:
            return on_uninstall(old, owner, f"Helm uninstalls {entry}")
    if (old.group, old.kind) == CRD or annotation(old, _RESOURCE_POLICY) == "keep":
        return None
    if _sync_option(old, _application(owner), "Delete") in ("false", "confirm"):
        return None
    return Deletion(f"the resources finalizer of {entry} deletes all that it holds")


def on_uninstall(old: Manifest, owner: Manifest, how: str) -> Deletion | None:
    # Unlike an upgrade, an uninstall spares an object whatever its policy says.
    if not is_in_release(old) or _RESOURCE_POLICY in mapping(old.value, "metadata", "annotations"):
        return None
    return Deletion(how, keeps_dependents=text(owner.value, "spec", "uninstall", "deletionPropagation") == "orphan")


def reinstalled_for(old: Rendered, new: Rendered) -> str:
    """What changed, if it makes helm-controller uninstall the release and install it anew."""
    if not (old.manifest and new.manifest) or controller_of(old) is not Controller.HELM or suspension(new.manifest):
        return ""
    before, after = _release_target(old.manifest), _release_target(new.manifest)
    is_in_place = text(new.manifest.value, "spec", "upgrade", "chartNameChangeStrategy") == "InPlaceUpdate"
    if old.chart and new.chart and not is_in_place:
        before["chart name"], after["chart name"] = old.chart, new.chart
    return next((what for what in before if before[what] != after[what]), "")


def is_reinstalled(old: Manifest, new: Manifest) -> bool:
    """Whether the object is deleted with its release, and then installed again."""
    if not (isinstance(old.app, Rendered) and isinstance(new.app, Rendered) and old.entry == new.entry):
        return False
    return bool(new.app.manifest and reinstalled_for(old.app, new.app) and on_uninstall(old, new.app.manifest, ""))


def never_prunes(app: App) -> bool:
    """Unlike an Application, which can be pruned by hand."""
    return controller_of(app) is Controller.FLUX and dig(app.manifest and app.manifest.value, "spec", "prune") is False


def prunes_automatically(application: object) -> bool:
    automated = mapping(application, "spec", "syncPolicy", "automated")
    return automated.get("prune") is True and automated.get("enabled") is not False


def _argo_prunes(old: Manifest, sources: Sequence[Rendered], pruned: Deletion) -> Deletion | None:
    assert sources[0].manifest
    application = _application(sources[0].manifest)
    # Argo CD puts no tracking annotation on a CRD, so it never finds one to prune.
    is_hook = applying(old).is_hook
    if (old.group, old.kind) == CRD or is_hook or _sync_option(old, application, "Prune") in ("false", "confirm"):
        return None
    pruned = pruned._replace(keeps_dependents="PrunePropagationPolicy=orphan" in items(application, *_SYNC_OPTIONS))
    if type(sync := dig(application, "operation", "sync")) is dict:  # the gate's
        if "prune" not in sync:
            return pruned._replace(doubt="The request does not say whether this sync prunes.")
        return pruned if sync["prune"] else None
    allows_empty = dig(application, "spec", "syncPolicy", "automated", "allowEmpty") is True
    is_empty = not any(source.manifests for source in sources)
    return pruned if prunes_automatically(application) and (allows_empty or not is_empty) else None


def _sync_option(manifest: Manifest, application: object, key: str) -> str:
    """The object's own outranks the Application's."""
    options = (*sorted(own_sync_options(manifest)), *map(str, items(application, *_SYNC_OPTIONS)))
    return next((option.partition("=")[2] for option in options if option.startswith(f"{key}=")), "")


def _controller(manifest: Manifest) -> Controller | None:
    """A set whose Applications only the cluster can generate stands in for them."""
    controller = controller_of(manifest.app)
    is_generated = controller is Controller.APPLICATION_SET and manifest.kind != "Application"
    return Controller.ARGO_CD if is_generated else controller


def _application(owner: Manifest) -> object:
    """An Application, or what a set's template says of all that it generates."""
    if owner.kind != "ApplicationSet":
        return owner.value
    template = mapping(owner.value, "spec", "template")
    preserves = dig(owner.value, "spec", "syncPolicy", "preserveResourcesOnDeletion") is True
    finalizers = items(template, "metadata", "finalizers") or ([] if preserves else _FINALIZERS)
    return template | {"metadata": {"finalizers": finalizers}}


def _has_finalizer(application: object) -> bool:
    return any(finalizer in _FINALIZERS for finalizer in items(application, "metadata", "finalizers"))


def _set_deletes_with_itself(owner: Manifest) -> bool:
    # Only a finalizer gives the controller the time to disown its Applications.
    return _set_deletes(owner.value.get("spec")) or not items(owner.value, "metadata", "finalizers")


def _set_deletes(spec: object) -> bool:
    return text(spec, "syncPolicy", "applicationsSync") not in ("create-only", "create-update")


def _release_target(release: Manifest) -> dict[str, str | None]:
    spec = mapping(release.value, "spec")
    target = text(spec, "targetNamespace")
    return {
        "storage namespace": text(spec, "storageNamespace") or release.namespace,
        "target namespace": target or release.namespace,
        "release name": text(spec, "releaseName") or "-".join(filter(None, (target, release.name))),
    }
