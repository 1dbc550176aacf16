"""Which controller applies an object, and the options that the object and its app give it."""

from __future__ import annotations

from enum import Enum

from crdgate.core.fields import dig, items, text
from crdgate.core.findings import FieldPath
from crdgate.source.objects import App, Manifest


class Controller(Enum):
    FLUX = "Flux"  # a Kustomization
    HELM = "Helm"  # a HelmRelease
    FLUX_OPERATOR = "the Flux Operator"  # a ResourceSet
    ARGO_CD = "Argo CD"  # an Application, whatever renders it
    APPLICATION_SET = "Argo CD's ApplicationSet controller"


_BY_KIND = {
    "Kustomization": Controller.FLUX,
    "HelmRelease": Controller.HELM,
    "ResourceSet": Controller.FLUX_OPERATOR,
    "Application": Controller.ARGO_CD,
    "ApplicationSet": Controller.APPLICATION_SET,
}
ARGO_HOOK, HELM_HOOK = "argocd.argoproj.io/hook", "helm.sh/hook"
# The field that stops each controller, and the values that do, in lower case.
_SWITCHES: dict[str, tuple[FieldPath, tuple[str, ...]]] = {
    "Kustomization": (("spec", "suspend"), ("true",)),
    "HelmRelease": (("spec", "suspend"), ("true",)),
    "ResourceSet": (("metadata", "annotations", "fluxcd.controlplane.io/reconcile"), ("disabled",)),
    "Application": (("metadata", "annotations", "argocd.argoproj.io/skip-reconcile"), ("true", "t", "1")),
}


def controller_of(app: App | None) -> Controller | None:
    """None for a file, an overlay or a chart that something outside the repository applies."""
    return _BY_KIND[app.manifest.kind] if app and app.manifest else None


def suspension(owner: Manifest | None) -> FieldPath:
    """The field that suspends a Flux or Argo CD object, or nothing."""
    if owner is None or owner.kind not in _SWITCHES:
        return ()
    path, values = _SWITCHES[owner.kind]
    return path if str(dig(owner.value, *path)).lower() in values else ()


def annotation(manifest: Manifest, key: str) -> str:
    return text(manifest.value, "metadata", "annotations", key)


def flux_option(manifest: Manifest, name: str) -> str:
    """An object's `kustomize.toolkit.fluxcd.io/NAME`, which may be a label too, in lower case."""
    key = f"kustomize.toolkit.fluxcd.io/{name}"
    return (annotation(manifest, key) or text(manifest.value, "metadata", "labels", key)).lower()


def listed(manifest: Manifest, key: str) -> set[str]:
    """The values of an annotation that has commas between them."""
    return {value.strip() for value in annotation(manifest, key).split(",")} - {""}


def own_sync_options(manifest: Manifest) -> set[str]:
    """Those of the object's annotation, such as `Prune=false`."""
    return listed(manifest, "argocd.argoproj.io/sync-options")


def app_sync_options(app: App | None) -> set[str]:
    """Those of an Application's `syncPolicy`."""
    options = items(app.manifest.value, "spec", "syncPolicy", "syncOptions") if app and app.manifest else []
    return {option for option in options if type(option) is str}
