"""The known operators of `operators.yaml`, and which version of one a cluster runs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Any

from crdgate.core.fields import dig, items
from crdgate.schemas.catalog import plural
from crdgate.source.manifests import parse
from crdgate.source.objects import Manifest

_RELEASE = re.compile(
    r"v?([0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}(?:-(?:alpha|beta|rc)[.0-9]*[0-9])?)(?:-distroless|-ubi[0-9]*)?"
)
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet")

VersionedName = tuple[str, Any]  # the name of an image or a chart, and its version as written


@dataclass(frozen=True, eq=False)
class Operator:
    """One entry of `operators.yaml`, whose header explains the fields."""

    name: str
    repository: str
    groups: list[str]
    kinds: list[str] = field(default_factory=list)
    tag: str = "v{version}"
    asset: str = ""
    file: str = ""
    folder: str = ""
    file_patterns: list[str] = field(default_factory=lambda: ["{group}_{plural}.yaml"])
    since: str = "0.0.0"
    images: list[str] = field(default_factory=list)
    charts: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)

    @property
    def git_url(self) -> str:
        return f"https://github.com/{self.repository}"

    def ref(self, version: str) -> str:
        return self.tag.format(version=version)

    def covers(self, version: str) -> bool:
        return release_order(version) >= release_order(self.since)

    def whole_url(self, version: str) -> str | None:
        """Returns the URL of the one file that holds all its CRDs, if there is one."""
        if self.asset:
            return f"{self.git_url}/releases/download/{self.ref(version)}/{self.asset.format(version=version)}"
        return self._raw_url(version, self.file) if self.file else None

    def urls(self, version: str, group: str, kind: str) -> list[str]:
        """Returns the URLs of the files that may hold a kind's CRD."""
        if whole := self.whole_url(version):
            return [whole]
        names = [pattern.format(group=group, plural=plural(kind), kind=kind.lower()) for pattern in self.file_patterns]
        return [self._raw_url(version, f"{self.folder}/{name}") for name in names]

    def _raw_url(self, version: str, path: str) -> str:
        return f"https://raw.githubusercontent.com/{self.repository}/{self.ref(version)}/{path}"


def release_order(version: str) -> list[int]:
    return [int(part) for part in version.partition("-")[0].split(".")]


@cache
def known_operators() -> list[Operator]:
    table = parse("operators.yaml", files("crdgate.schemas.sources").joinpath("operators.yaml").read_bytes())
    return [Operator(**entry) for entry in table.documents[0].value]


def operator_of(group: str, kind: str) -> Operator | None:
    in_group = (operator for operator in known_operators() if group in operator.groups)
    return next((operator for operator in in_group if not operator.kinds or kind in operator.kinds), None)


def version_in_use(operator: Operator, manifests: list[Manifest]) -> str | None:
    """Returns the operator's version, without a `v`. None if nothing shows it, or the best evidence is ambiguous.

    The evidence, best first: images, fields of its own objects, charts, labels. A range, or two versions, is ambiguous.
    """
    own_objects = [manifest for manifest in manifests if manifest.kind in operator.fields]
    for evidence in (
        _named(operator.images, chain.from_iterable(map(_images, manifests))),
        [dig(manifest.value, *operator.fields[manifest.kind].split(".")) for manifest in own_objects],
        _named(operator.charts, filter(_is_upstream, chain.from_iterable(map(_charts, manifests)))),
        [version for manifest in manifests if (version := _version_label(operator, manifest))],
    ):
        if evidence:
            versions = {_release(written) for written in evidence}
            return versions.pop() if len(versions) == 1 else None
    return None


def _release(written: Any) -> str | None:
    match = _RELEASE.fullmatch(written.partition("@")[0]) if type(written) is str else None
    return match[1] if match else None


def _named(names: list[str], candidates: Iterable[VersionedName]) -> list[Any]:
    """Returns the versions of the candidates with one of these names. Suffixes match, so a mirror's copy counts."""
    endings = tuple(f"/{name}" for name in names)
    return [version for name, version in candidates if f"/{name}".endswith(endings)] if names else []


def _images(manifest: Manifest) -> Iterator[VersionedName]:
    if manifest.group == "apps" and manifest.kind in _WORKLOADS:
        for container in items(manifest.value, "spec", "template", "spec", "containers"):
            name, colon, tag = str(dig(container, "image")).partition("@")[0].rpartition(":")
            if colon and "/" not in tag:
                yield name, tag


def _charts(manifest: Manifest) -> Iterator[VersionedName]:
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


def _is_upstream(chart: VersionedName) -> bool:
    """Whether a chart is the operator's own. Repackagers keep the charts' names, but use their own version numbers."""
    return not re.search("bitnami|truecharts", chart[0], re.IGNORECASE)


def _version_label(operator: Operator, manifest: Manifest) -> Any:
    labels = dig(manifest.value, "metadata", "labels")
    if operator.labels and all(dig(labels, key) == value for key, value in operator.labels.items()):
        return dig(labels, "app.kubernetes.io/version")
    return None
