"""Flux's `commonMetadata`, which is set last, and only on the objects themselves."""

from __future__ import annotations

from dataclasses import dataclass

from crdgate.core.fields import mapping
from crdgate.core.findings import FieldPath, Location
from crdgate.source.manifests import Document
from crdgate.source.objects import Manifest, Origin


def with_common_metadata(manifest: Manifest, owner: Manifest) -> Manifest:
    metadata = dict(mapping(manifest.value, "metadata"))
    added: dict[FieldPath, FieldPath] = {}
    for section in ("labels", "annotations"):
        if common := mapping(owner.value, "spec", "commonMetadata", section):
            metadata[section] = {**mapping(metadata, section), **common}
            added.update({("metadata", section, key): ("spec", "commonMetadata", section, key) for key in common})
    if not added:
        return manifest
    unknown = {path: each for path, each in manifest.unknown.items() if path not in added}
    unknown.update({path: owner.unknown[there] for path, there in added.items() if there in owner.unknown})
    origin = _Added(manifest.origin, owner.origin, added)
    return Manifest({**manifest.value, "metadata": metadata}, origin, manifest.entry, unknown)


@dataclass(frozen=True)
class _Added:
    own: Origin
    owner: Origin
    added: dict[FieldPath, FieldPath]

    @property
    def file(self) -> str:
        return self.own.file

    def locate(self, path: FieldPath) -> Location:
        return self.owner.locate(self.added[path]) if path in self.added else self.own.locate(path)

    def trace(self, path: FieldPath) -> list[tuple[Document, FieldPath]]:
        return (self.owner.trace(self.added[path]) if path in self.added else []) + self.own.trace(path)
