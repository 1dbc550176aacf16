"""Which version of an operator a cluster runs, as far as its objects tell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from crdgate.core.fields import dig, items
from crdgate.schemas.sources.operators import Operator
from crdgate.source.objects import Manifest

_RELEASE = re.compile(
    r"v?([0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}(?:-(?:alpha|beta|rc)[.0-9]*[0-9])?)(?:-distroless|-ubi[0-9]*)?"
)
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")

Sighting = tuple[str, Any]  # the name of an image or a chart, and its version as written


def version_in_use(operator: Operator, manifests: list[Manifest]) -> str | None:
    """The version, without a `v`. None when nothing tells it, or the most direct evidence is a range or disagrees."""
    for evidence in (
        _named(operator.images, (image for each in manifests for image in _images(each))),
        [dig(each.value, *operator.fields[each.kind].split(".")) for each in manifests if each.kind in operator.fields],
        _named(operator.charts, (chart for each in manifests for chart in _charts(each) if _is_own(chart))),
        [version for each in manifests if (version := _labelled(operator, each))],
    ):
        if evidence:
            versions = {_release(each) for each in evidence}
            return versions.pop() if len(versions) == 1 else None
    return None


def _release(written: Any) -> str | None:
    match = _RELEASE.fullmatch(written.partition("@")[0]) if type(written) is str else None
    return match[1] if match else None


def _named(names: list[str], sightings: Iterable[Sighting]) -> list[Any]:
    """Names match at the end, so that a copy in another registry counts."""
    endings = tuple(f"/{name}" for name in names)
    return [version for name, version in sightings if f"/{name}".endswith(endings)] if names else []


def _images(manifest: Manifest) -> Iterator[Sighting]:
    if manifest.group == "apps" and manifest.kind in _WORKLOADS:
        for container in items(manifest.value, "spec", "template", "spec", "containers"):
            name, colon, tag = str(dig(container, "image")).partition("@")[0].rpartition(":")
            if colon and "/" not in tag:
                yield name, tag


def _charts(manifest: Manifest) -> Iterator[Sighting]:
    spec = manifest.value.get("spec")
    match manifest.group, manifest.kind:
        case "helm.toolkit.fluxcd.io", "HelmRelease":
            chart = dig(spec, "chart", "spec")
            yield f"{dig(chart, 'sourceRef', 'name')}/{dig(chart, 'chart')}", dig(chart, "version")
        case "source.toolkit.fluxcd.io" | "helm.cattle.io", "HelmChart":
            yield f"{dig(spec, 'repo') or dig(spec, 'sourceRef', 'name')}/{dig(spec, 'chart')}", dig(spec, "version")
        case "source.toolkit.fluxcd.io", "OCIRepository":  # Flux prefers a range to a tag
            yield str(dig(spec, "url")).rstrip("/"), dig(spec, "ref", "semver") or dig(spec, "ref", "tag")
        case "argoproj.io", "Application":
            for source in items(spec, "sources") or [dig(spec, "source")]:
                url = str(dig(source, "repoURL")).rstrip("/")
                if chart := dig(source, "chart"):
                    yield f"{url}/{chart}", dig(source, "targetRevision")
                elif url.startswith("oci://"):
                    yield url, dig(source, "targetRevision")


def _is_own(chart: Sighting) -> bool:
    """Those who repackage operators keep the charts' names, but number them in their own way."""
    return not re.search("bitnami|truecharts", chart[0], re.IGNORECASE)


def _labelled(operator: Operator, manifest: Manifest) -> Any:
    labels = dig(manifest.value, "metadata", "labels")
    if operator.labels and all(dig(labels, key) == value for key, value in operator.labels.items()):
        return dig(labels, "app.kubernetes.io/version")
    return None
