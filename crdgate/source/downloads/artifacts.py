"""OCI artifacts. Flux's source-controller and Argo CD differ in the tag and the layer that they take."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from crdgate.core.errors import NotFetched, NotFound, Unavailable
from crdgate.core.fields import text
from crdgate.source.downloads.access import DownloadLimits
from crdgate.source.downloads.archives import untar
from crdgate.source.downloads.client import DownloadCache
from crdgate.source.downloads.registry import CHART_LAYER, ImageManifest, Layer, Registry, is_tag
from crdgate.source.downloads.versions import is_exact, is_range, newest
from crdgate.source.downloads.web import HttpClient
from crdgate.source.trees import MemoryTree, Tree

_CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_MAX_ARGO_LAYERS = 10


class FetchedArtifact(NamedTuple):
    tree: Tree
    is_chart: bool = False


@dataclass(frozen=True)
class FluxArtifact:
    """What the `ref` and `layerSelector` of an OCIRepository select."""

    revision: str
    is_range: bool = False
    tag_filter: str = ""
    media_type: str = ""

    @classmethod
    def of(cls, spec: object) -> FluxArtifact:
        digest, semver, tag = (text(spec, "ref", key) for key in ("digest", "semver", "tag"))
        media_type = text(spec, "layerSelector", "mediaType")
        if semver and not digest:
            return cls(semver, True, text(spec, "ref", "semverFilter"), media_type)
        return cls(digest or tag or "latest", media_type=media_type)

    def __str__(self) -> str:
        narrowed = ", ".join(filter(None, (self.tag_filter, self.media_type)))
        return f"{self.revision} ({narrowed})" if narrowed else self.revision

    def manifest(self, registry: Registry) -> ImageManifest:
        if not self.is_range:
            return registry.manifest(self.revision)
        # Flux takes only full versions, and reads _ as + only for a chart.
        plus = "+" if self.media_type == CHART_LAYER else "_"
        tags = {tag.replace("_", plus): tag for tag in _matching(self.tag_filter, registry.tags())}
        return registry.manifest(_newest(registry, {name: tags[name] for name in filter(is_exact, tags)}, self))

    def layer(self, manifest: ImageManifest) -> Layer:
        for layer in manifest.layers:
            if self.media_type in ("", layer.media_type):
                return layer
        raise Unavailable(f"{manifest.what} has no layer {self.media_type}".rstrip())

    def unpack(self, what: str, media_type: str, data: bytes, limits: DownloadLimits) -> FetchedArtifact:
        return FetchedArtifact(MemoryTree(untar(what, data, limits).files))


@dataclass(frozen=True)
class ArgoArtifact:
    """What the `targetRevision` of an `oci://` source selects."""

    revision: str

    @property
    def is_range(self) -> bool:
        return bool(self.revision) and is_range(self.revision)

    def __str__(self) -> str:
        return self.revision

    def manifest(self, registry: Registry) -> ImageManifest:
        if not self.is_range:
            return registry.manifest(self.revision)
        if is_tag(self.revision):
            with suppress(NotFound):
                return registry.manifest(self.revision)
        return registry.manifest(_newest(registry, {tag.replace("_", "+"): tag for tag in registry.tags()}, self))

    def layer(self, manifest: ImageManifest) -> Layer:
        if len(manifest.layers) > _MAX_ARGO_LAYERS:
            raise Unavailable(f"{manifest.what} has more than the {_MAX_ARGO_LAYERS} layers that Argo CD takes")
        suffixes = (CHART_LAYER,) if manifest.config_type == _CHART_CONFIG else ("tar+gzip", "tar.gzip", "tar")
        layers = [layer for layer in manifest.layers if layer.media_type.endswith(suffixes)]
        if len(layers) != 1:
            raise Unavailable(f"{manifest.what} has {len(layers)} tar layers, and Argo CD needs exactly one")
        return layers[0]

    def unpack(self, what: str, media_type: str, data: bytes, limits: DownloadLimits) -> FetchedArtifact:
        is_chart = media_type == CHART_LAYER
        files, symlinks = untar(what, data, limits, strip=int(is_chart), gzipped=media_type.endswith("gzip"))
        return FetchedArtifact(MemoryTree(files, symlinks), is_chart)


ArtifactRequest = FluxArtifact | ArgoArtifact


def pull_artifact(url: str, wanted: ArtifactRequest, http: HttpClient, cache: DownloadCache) -> FetchedArtifact:
    registry, what = Registry(url, http), f"{url} {wanted}"
    http.hosts.check(registry.base)
    unpacked: list[FetchedArtifact] = []

    def download() -> tuple[bytes, bool]:
        manifest = wanted.manifest(registry)
        if manifest.children:  # the controller may well take it, so it is no fault of the commit
            raise NotFetched(f"{what} is an index of several artifacts. Name one of them by its digest")
        layer = wanted.layer(manifest)
        data = registry.blob(manifest, layer)
        unpacked.append(wanted.unpack(what, layer.media_type, data, http.limits))  # so that no bad one is cached
        header = layer.media_type.encode("unicode_escape")
        return b"%b\n%b" % (header, data), is_exact(wanted.revision) or wanted.revision.startswith("sha256:")

    media_type, _, data = cache.get(what, cache.key("artifact", registry.base, repr(wanted)), download).partition(b"\n")
    return unpacked[0] if unpacked else wanted.unpack(what, media_type.decode(), data, http.limits)


def _newest(registry: Registry, tags: dict[str, str], wanted: ArtifactRequest) -> str:
    """`tags` are by version."""
    if version := newest(tags, wanted.revision):
        return tags[version]
    raise NotFound(f"{registry.url} has no version {wanted}")


def _matching(pattern: str, tags: list[str]) -> list[str]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), options)
    except re2.error:
        raise Unavailable(f"the semverFilter `{pattern}` is not a regular expression") from None
    return [tag for tag in tags if compiled.search(tag.encode(errors="replace"))]
