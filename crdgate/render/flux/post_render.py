"""A HelmRelease's `postRenderers`: kustomize patches and images on what the chart rendered."""

from __future__ import annotations

import json
from dataclasses import dataclass

from crdgate.core.fields import dig, mapping
from crdgate.core.findings import FieldPath, Location
from crdgate.render import kustomize
from crdgate.render.flux.kustomization import patches_and_images
from crdgate.render.flux.stops import entry_of, is_unknown
from crdgate.render.model import Context
from crdgate.source.inputs import Input
from crdgate.source.manifests import Document
from crdgate.source.objects import Manifest, Origin
from crdgate.source.trees import MemoryTree


def post_render(manifests: list[Manifest], release: Manifest, index: int, context: Context) -> list[Manifest] | None:
    """The objects after one post-renderer, or None if it cannot be applied."""
    at: FieldPath = ("spec", "postRenderers", index, "kustomize")
    settings = mapping(release.value, *at)
    if is_unknown(release, at) or any(value and key not in ("patches", "images") for key, value in settings.items()):
        return None
    # Helm keeps hooks from post-renderers.
    hooks = [each for each in manifests if dig(each.value, "metadata", "annotations", "helm.sh/hook")]
    inputs = {f"rendered-{number}.yaml": each for number, each in enumerate(manifests) if each not in hooks}
    overlay = patches_and_images(settings)
    if not overlay or not inputs:
        return manifests
    tree = MemoryTree({name: json.dumps(each.value, ensure_ascii=False).encode() for name, each in inputs.items()})
    built = kustomize.build(
        Input(tree),
        "",
        context,
        entry=entry_of(release),
        overlay=overlay,
        overlay_origin=lambda path: release.origin.locate((*at, *path)),
        resources=list(inputs),
        load_restrictions=False,
    )
    if built.findings or any(each.origin.file not in inputs for each in built.manifests):
        return None
    return hooks + [
        Manifest(each.value, _Patched(inputs[each.origin.file].origin, each.origin), each.entry)
        for each in built.manifests
    ]


@dataclass(frozen=True)
class _Patched:
    template: Origin
    built: Origin

    @property
    def file(self) -> str:
        return self.template.file

    def locate(self, path: FieldPath) -> Location:
        location = self.built.locate(path)
        return self.template.locate(path) if location.file == self.built.file else location

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return self.template.trace(path)
