"""Bytes to documents with positions, as kubectl reads them."""

from crdgate.source.manifests.document import Document
from crdgate.source.manifests.objects import ManifestFile, is_manifest_name, read_manifests
from crdgate.source.manifests.reader import ParsedFile, parse

__all__ = ["Document", "ManifestFile", "ParsedFile", "is_manifest_name", "parse", "read_manifests"]
