"""Which controller applies an object, and the options that the object and its app give it."""

from __future__ import annotations

from enum import Enum

from crdgate.core.fields import items, text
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


def controller_of(app: App | None) -> Controller | None:
    """None for a file, an overlay or a chart that something outside the repository applies."""
    return _BY_KIND[app.manifest.kind] if app and app.manifest else None


def annotation(manifest: Manifest, key: str) -> str:
    return text(manifest.value, "metadata", "annotations", key)


def flux_option(manifest: Manifest, name: str) -> str:
    """An object's `kustomize.toolkit.fluxcd.io/NAME`, which may be a label too, in lower case."""
    key = f"kustomize.toolkit.fluxcd.io/{name}"
    return (annotation(manifest, key) or text(manifest.value, "metadata", "labels", key)).lower()


def own_sync_options(manifest: Manifest) -> set[str]:
    """Those of the object's annotation, such as `Prune=false`."""
    return {option.strip() for option in annotation(manifest, "argocd.argoproj.io/sync-options").split(",")} - {""}


def app_sync_options(app: App | None) -> set[str]:
    """Those of an Application's `syncPolicy`."""
    options = items(app.manifest.value, "spec", "syncPolicy", "syncOptions") if app and app.manifest else []
    return {option for option in options if type(option) is str}
